/* The controller API of OCP Multipath Reliable Connection, version 1.0.1.
 *
 * A controller sets up profiles, which QPs of any process then name by number. An entropy value
 * (EV) is what steers a packet along one path. Ports are numbered from 1, one for each plane.
 * Profiles and port states remain when the controller has gone.
 *
 * Unless it says otherwise, a call gives 0, or -1 and sets errno. */
#ifndef SPRAYNIC_MRC_CTL_H_
#define SPRAYNIC_MRC_CTL_H_

#include <infiniband/verbs.h>
#include <mrc.h>
#include <mrc_ctl_api_ver.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MRC_CTL_MAX_VENDOR_CFG_SIZE 128
#define MRC_CTL_EV_MAX_BYTES 32

/* A profile moves one step at a time. Every unused number names a profile in INIT, so going back
 * there deletes one. */
enum mrc_ctl_profile_state {
  MRC_CTL_PROFILE_INIT,
  MRC_CTL_PROFILE_OFFLINE, /* Open to changes. */
  MRC_CTL_PROFILE_ONLINE,  /* Open to users. While it has any, leaving gives EBUSY. */
};

/* ---- The device ---- */

enum mrc_ctl_protocol_version {
  MRC_CTL_PROTOCOL_VERSION_0 = 0,
  MRC_CTL_PROTOCOL_VERSION_1 = 1 << 0,
};

enum mrc_ctl_attr_opt {
  MRC_CTL_OPT_CAP_EV_PROFILE_MODIFY_ONLINE = 1 << 0,
  MRC_CTL_OPT_CAP_CC_PROFILE_MODIFY_ONLINE = 1 << 1,
  MRC_CTL_OPT_CAP_EV_EVENT = 1 << 2,
  MRC_CTL_OPT_CAP_EV_EXPLICIT_RANGE = 1 << 3, /* A restriction to consecutive values. */
  MRC_CTL_OPT_CAP_EV_EVENT_PRECISE_DROP_CNT = 1 << 4,
  MRC_CTL_OPT_CAP_EP_OP_EV_PROBE = 1 << 5,
};

struct mrc_ctl_device_attr {
  uint32_t mrc_ctl_protocol_version; /* A set of enum mrc_ctl_protocol_version. */
  struct {
    uint32_t ev_max_fmt_profiles;
    uint32_t ev_max_profiles;
    uint32_t ev_max_count; /* In all profiles together, as is the next. */
    uint32_t ev_free_count;
    uint32_t ev_max_count_profile;
    uint32_t ev_count_align;
    uint32_t ev_max_width;      /* Bits. */
    uint32_t ev_fmt_mode_mask;  /* A set of enum mrc_ctl_ev_fmt_mode. */
    uint32_t ev_mode_mask;      /* A set of enum mrc_ctl_ev_mode. */
    uint32_t ev_op_max_entries; /* 0 if there is no limit. */
  } ev;
  struct {
    uint32_t cc_max_profiles;
    const char** algorithms; /* Ends with NULL, and belongs to the library. */
  } cc;
  uint32_t phy_port_mask; /* Port n is bit n, so bit 0 is clear. */
  uint32_t opt_attr;      /* A set of enum mrc_ctl_attr_opt. */
};

void mrc_ctl_query_version(uint32_t* current_version, uint32_t* last_supported_version,
                           uint32_t* vendor_version, uint32_t* last_supported_vendor_version);

int mrc_ctl_query_device(struct ibv_context* context, struct mrc_ctl_device_attr* ctl_attr);
#if MRC_CTL_API_VER_USED >= MRC_CTL_API_VER(1, 0, 1)
int mrc_ctl_query_device_ex(struct ibv_context* context, struct mrc_context* mcontext,
                            struct mrc_ctl_device_attr* ctl_attr, int* supported);
#endif

/* ---- Ports ---- */

enum mrc_ctl_port_admin_state {
  MRC_CTL_PORT_ADMIN_DISABLED = 0,
  MRC_CTL_PORT_ADMIN_ENABLED = 1,
};

enum mrc_ctl_port_attr_mask {
  MRC_CTL_PORT_ADMIN_STATE = 1 << 0,
};

struct mrc_ctl_port_attr {
  enum mrc_ctl_port_admin_state port_admin_state;
};

int mrc_ctl_modify_port(struct mrc_context* context, uint8_t port_num,
                        struct mrc_ctl_port_attr* attr, int attr_mask);
int mrc_ctl_query_port(struct mrc_context* context, uint8_t port_num,
                       struct mrc_ctl_port_attr* attr, int attr_mask);

/* ---- EV formats: which header fields hold an EV, and how it divides into fields ---- */

enum mrc_ctl_ev_fmt_mode {
  MRC_CTL_EV_FMT_MODE_STEV = 1 << 0, /* 16 bits of flow label, then the UDP source port. */
  MRC_CTL_EV_FMT_MODE_SRV6 = 1 << 1, /* The outer destination; past 128 bits, an SRH too. */
  MRC_CTL_EV_FMT_MODE_UDP = 1 << 2,  /* The UDP source port. */
};

enum mrc_ctl_ev_fmt_op {
  MRC_CTL_EV_FMT_OP_MODIFY_FIELDS,
  MRC_CTL_EV_FMT_OP_QUERY_FIELDS,
};

enum mrc_ctl_ev_fmt_profile_attr_mask {
  MRC_CTL_EV_FMT_PROFILE_STATE = 1 << 0,
  MRC_CTL_EV_FMT_PROFILE_CUR_STATE = 1 << 1,
  MRC_CTL_EV_FMT_PROFILE_MODE = 1 << 2,
  MRC_CTL_EV_FMT_PROFILE_OP = 1 << 3,
  MRC_CTL_EV_FMT_VENDOR_CFG = 1 << 31,
};

struct mrc_ctl_ev_fmt_field {
  uint8_t width; /* Bits. */
};

struct mrc_ctl_ev_fmt_profile_attr {
  enum mrc_ctl_profile_state profile_state;     /* The one to move to. */
  enum mrc_ctl_profile_state cur_profile_state; /* A change is refused in any other. */
  enum mrc_ctl_ev_fmt_mode ev_fmt_mode;
  struct {
    enum mrc_ctl_ev_fmt_op op;
    struct mrc_ctl_ev_fmt_field* fmt_fields;
    int fmt_field_count;
  } ev_fmt_op;
  uint8_t vendor_cfg[MRC_CTL_MAX_VENDOR_CFG_SIZE];
};

/* OFFLINE needs the mode, and ONLINE the fields. E2BIG if they are wider than the mode allows. */
int mrc_ctl_modify_ev_fmt_profile(struct mrc_context* mrc_ctx, uint64_t ev_fmt_profile_id,
                                  struct mrc_ctl_ev_fmt_profile_attr* attr, int attr_mask);
/* Every query that fills an array sets its count to the number of items, and gives E2BIG if they
 * did not fit. */
int mrc_ctl_query_ev_fmt_profile(struct mrc_context* mrc_ctx, uint64_t ev_fmt_profile_id,
                                 struct mrc_ctl_ev_fmt_profile_attr* attr, int attr_mask);

/* ---- EVs ---- */

/* In a profile with EV fields, the bits for their masks, from the top of the first byte on.
 * Otherwise, and in a probe, the value itself: a uint32_t, or under SRv6 one or two addresses. */
typedef uint8_t mrc_ctl_ev_t[MRC_CTL_EV_MAX_BYTES];

struct mrc_ctl_ev {
  mrc_ctl_ev_t val;
  uint8_t port;
};

/* What an explicit profile is full of at first. */
#define MRC_CTL_EV_UNPOPULATED ((struct mrc_ctl_ev){.val = {0}, .port = 0})

enum mrc_ctl_ev_state {
  MRC_CTL_EV_GOOD = 1 << 0,
  MRC_CTL_EV_ASSUMED_BAD = 1 << 1,
  MRC_CTL_EV_DENIED = 1 << 2,
  MRC_CTL_EV_UNKNOWN = 1 << 31,
};

/* ---- EV profiles: the set of paths over which a QP sprays ---- */

enum mrc_ctl_ev_mode {
  MRC_CTL_EV_MODE_AUTO = 1 << 0, /* The NIC's own paths. */
  MRC_CTL_EV_MODE_EXP = 1 << 1,  /* Listed by the controller. */
  MRC_CTL_EV_MODE_GEN = 1 << 2,  /* Drawn from the ranges of the fields. */
};

/* The field is `init_val`, with the bits of `mask` taken from the EV. A generated EV gives those
 * bits a number from `min_val` to `max_val`, or any number if both are 0. */
struct mrc_ctl_ev_field {
  uint32_t width;
  uint32_t init_val;
  uint32_t min_val;
  uint32_t max_val;
  uint32_t mask;
};

enum mrc_ctl_ev_fields_op {
  MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS,
  MRC_CTL_EV_FIELDS_OP_QUERY_FIELDS,
};

enum mrc_ctl_ev_op {
  MRC_CTL_EV_OP_REPLACE_EV,      /* `ev` becomes `ev_new`, in `state`. */
  MRC_CTL_EV_OP_MODIFY_EV_STATE, /* Every copy of `ev` becomes GOOD or DENIED. */
  MRC_CTL_EV_OP_QUERY_EV_STATE,  /* Fills in the `state` of `ev`. */
  MRC_CTL_EV_OP_QUERY_EV_ARRAY,  /* Fills in both, for the whole profile. */
};

enum mrc_ctl_ev_op_flags {
  MRC_CTL_EV_OP_F_ALL_COPIES = 1 << 0, /* Replace more than the first match. */
};

struct mrc_ctl_ev_op_entry {
  struct mrc_ctl_ev ev;
  struct mrc_ctl_ev ev_new;
  enum mrc_ctl_ev_state state;
  uint32_t flags; /* A set of enum mrc_ctl_ev_op_flags. */
};

enum mrc_ctl_ev_profile_attr_mask {
  MRC_CTL_EV_PROFILE_STATE = 1 << 0,
  MRC_CTL_EV_PROFILE_CUR_STATE = 1 << 1,
  MRC_CTL_EV_PROFILE_MODE = 1 << 2,
  MRC_CTL_EV_PROFILE_FMT_ID = 1 << 3,
  MRC_CTL_EV_PROFILE_COUNT = 1 << 4,
  MRC_CTL_EV_PROFILE_MIN_ACTIVE = 1 << 5,
  MRC_CTL_EV_PROFILE_EVENT_MASK = 1 << 6,
  MRC_CTL_EV_PROFILE_EV_OP = 1 << 7, /* Not together with the next. */
  MRC_CTL_EV_PROFILE_EV_FIELDS_OP = 1 << 8,
  MRC_CTL_EV_PROFILE_VENDOR_CFG = 1 << 31,
};

struct mrc_ctl_ev_profile_attr {
  enum mrc_ctl_profile_state profile_state;
  enum mrc_ctl_profile_state cur_profile_state;
  enum mrc_ctl_ev_mode ev_mode;
  uint64_t ev_fmt_profile_id;
  uint32_t ev_count;
  uint32_t ev_min_active; /* A QP keeps this many in use, however they behave. */
  int ev_event_mask;      /* The states to report: GOOD, ASSUMED_BAD or both. */
  struct {
    enum mrc_ctl_ev_op op;
    struct mrc_ctl_ev_op_entry* entries;
    int entry_count;
  } ev_op;
  struct {
    enum mrc_ctl_ev_fields_op op;
    struct mrc_ctl_ev_field* fields;
    int field_count;
  } ev_fields_op;
  uint8_t vendor_cfg[MRC_CTL_MAX_VENDOR_CFG_SIZE];
};

/* While ONLINE, only the event mask, the fields and the EVs can change. ENOENT if an entry names an
 * EV that the profile lacks. A call that fails changes nothing. */
int mrc_ctl_modify_ev_profile(struct mrc_context* mrc_ctx, uint64_t ev_profile_id,
                              struct mrc_ctl_ev_profile_attr* attr, int attr_mask);
int mrc_ctl_query_ev_profile(struct mrc_context* mrc_ctx, uint64_t ev_profile_id,
                             struct mrc_ctl_ev_profile_attr* attr, int attr_mask);

/* ---- Congestion control profiles ---- */

/* For the algorithm "uet-1.0-nscc". Sizes are bytes and times nanoseconds. A member that is 0 has
 * the value that the NIC would derive from its link. */
struct mrc_ctl_cc_nscc_cfg {
  uint8_t disable_qa; /* QA is quick adapt. */
  uint32_t adjust_bytes_threshold;
  uint32_t adjust_period_threshold;
  uint32_t base_rtt;
  float eta;
  float fi;
  float fi_scale;
  float gamma;
  float max_md_jump;
  uint32_t max_cwnd;
  uint8_t qa_gate;
  uint32_t qa_threshold;
  uint32_t target_delay;
};

enum mrc_ctl_cc_profile_attr_mask {
  MRC_CTL_CC_PROFILE_STATE = 1 << 0,
  MRC_CTL_CC_PROFILE_CUR_STATE = 1 << 1,
  MRC_CTL_CC_PROFILE_ALGORITHM = 1 << 2,
  MRC_CTL_CC_PROFILE_CONFIG = 1 << 3,
  MRC_CTL_CC_PROFILE_VENDOR_CFG = 1 << 31,
};

struct mrc_ctl_cc_profile_attr {
  enum mrc_ctl_profile_state profile_state;
  enum mrc_ctl_profile_state cur_profile_state;
  const char* algorithm; /* NULL for no congestion control. */
  const void* cc_config; /* A query points it at a copy, good until the thread's next query. */
  uint8_t vendor_cfg[MRC_CTL_MAX_VENDOR_CFG_SIZE];
};

/* OFFLINE needs the algorithm. The configuration can change while ONLINE too. */
int mrc_ctl_modify_cc_profile(struct mrc_context* mrc_ctx, uint64_t cc_profile_id,
                              struct mrc_ctl_cc_profile_attr* attr, int attr_mask);
int mrc_ctl_query_cc_profile(struct mrc_context* mrc_ctx, uint64_t cc_profile_id,
                             struct mrc_ctl_cc_profile_attr* attr, int attr_mask);

/* ---- EV events ---- */

struct mrc_ctl_ev_event {
  uint64_t profile_id;
  struct mrc_ctl_ev ev;
  uint32_t drop_count; /* Events lost just before this one. */
#if MRC_CTL_API_VER_USED >= MRC_CTL_API_VER(1, 0, 1)
  enum mrc_ctl_ev_state state;
#endif
};

/* Receives the events raised from now on, and cannot overrun. It is armed and destroyed like any
 * other CQ. NULL on failure. */
struct mrc_cq* mrc_ctl_create_ev_event_cq(struct mrc_context* mrc_ctx, int cqe, void* cq_context,
                                          struct mrc_comp_channel* channel, int comp_vector);
/* The number of events written, or an errno value negated. */
int mrc_ctl_poll_ev_event(struct mrc_cq* ev_cq, int num_entries, struct mrc_ctl_ev_event* ev_event);

/* ---- Endpoint operations, which need no QP ---- */

enum mrc_ctl_ep_op_type {
  MRC_CTL_EP_OP_EV_PROBE,
  MRC_CTL_EP_OP_PORT_STATUS_UPDATE,
};

struct mrc_ctl_ep_req {
  uint16_t req_id;    /* Comes back in the response. */
  union ibv_gid sgid; /* One of the device's own, or all zeros. */
  union ibv_gid dgid;
  enum mrc_ctl_ev_fmt_mode ev_fmt_mode;
  struct mrc_ctl_ev req_ev;
  union {
    struct {
      uint32_t port_status; /* Bit n is set if port n works. */
    } port_status_update;
  } op;
};

struct mrc_ctl_ep_rsp {
  uint16_t req_id;
  uint8_t port;         /* On which the response came. */
  unsigned int rtt;     /* Nanoseconds. */
  uint8_t adj_svc_time; /* Whether that leaves out the time spent in the peer. */
};

/* Sends each request once, with DSCP `req_tc`, and waits up to `rsp_timeout` nanoseconds. `rsp` has
 * room for `num_req`, and is filled in order of arrival, also when the call gives ETIMEDOUT. */
int mrc_ctl_ep_batch_send_wait(struct mrc_context* mrc_ctx, uint8_t req_tc,
                               enum mrc_ctl_ep_op_type op_type, struct mrc_ctl_ep_req* req,
                               int num_req, uint32_t rsp_timeout, struct mrc_ctl_ep_rsp* rsp,
                               int* num_rsp);

#ifdef __cplusplus
}
#endif

#endif /* SPRAYNIC_MRC_CTL_H_ */
