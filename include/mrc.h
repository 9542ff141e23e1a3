/* The application API of OCP Multipath Reliable Connection, version 1.0.1.
 *
 * Devices, GIDs, protection domains and memory regions come from verbs. CQs and QPs come from here,
 * and carry RDMA Write and Write-with-Immediate only. Packets are placed in the order in which they
 * arrive, so a receiver learns that data is whole from an immediate, never by watching memory.
 *
 * A call that returns a pointer gives NULL and sets errno when it fails. A call named after a verb
 * fails as that verb does. Any other gives 0, or -1 and sets errno. */
#ifndef SPRAYNIC_MRC_H_
#define SPRAYNIC_MRC_H_

#include <infiniband/verbs.h>
#include <mrc_api_ver.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MRC_MAX_VENDOR_CFG_SIZE 128

struct mrc_context;
struct mrc_comp_channel;
struct mrc_cq;
struct mrc_qp;
struct mrc_qp_hint;

/* ---- Devices and contexts ---- */

enum mrc_protocol_version {
  MRC_PROTOCOL_VERSION_0 = 0, /* Leaves the choice to the library. */
  MRC_PROTOCOL_VERSION_1 = 1 << 0,
};

enum mrc_device_cap {
  MRC_DEVICE_CAP_TRIM_NACK = 1 << 0,
  MRC_DEVICE_CAP_DYNAMIC_MPR = 1 << 1,
  MRC_DEVICE_CAP_SVC_TIME = 1 << 2,
};

/* A WIMM is a Write-with-Immediate. The MPR, or maximum PSN range, counts blocks of 128 packets. */
struct mrc_device_attr {
  uint32_t mrc_protocol_version; /* A set of enum mrc_protocol_version. */
  struct {
    uint16_t max_wimm;
    uint16_t max_wimm_dest;
  } wimm_attr;
  struct {
    uint8_t max_mpr;
    uint8_t mpr_resolution;
  } mpr_attr;
  struct {
    uint32_t max_qp_hint;
  } qp_attr;
  uint32_t cap; /* A set of enum mrc_device_cap. */
};

/* Values of MRC_API_VER. 0 means the newest. */
struct mrc_context_attr {
  uint32_t mrc_api_version_used;
  uint32_t mrc_vendor_api_version_used;
};

void mrc_query_version(uint32_t* current_version, uint32_t* last_supported_version,
                       uint32_t* vendor_version, uint32_t* last_supported_vendor_version);

/* For a device of another library these succeed, and set `*supported` to 0. */
int mrc_query_device(struct ibv_context* context, struct mrc_device_attr* attr, int* supported);
#if MRC_API_VER_USED >= MRC_API_VER(1, 0, 1)
int mrc_query_device_ex(struct ibv_context* context, struct mrc_context* mcontext,
                        struct mrc_device_attr* attr, int* supported);
#endif

/* `context_attr` may be NULL. */
struct mrc_context* mrc_create_context(struct ibv_context* vcontext,
                                       struct mrc_context_attr* context_attr);
/* Takes with it whatever was made on it. Call it before ibv_close_device. */
int mrc_destroy_context(struct mrc_context* mrc_ctx);

/* ---- Completions ---- */

int mrc_create_comp_channel(struct mrc_context* mrc_ctx, struct mrc_comp_channel** channel);
int mrc_get_comp_channel_fd(struct mrc_comp_channel* channel, int* fd);
int mrc_destroy_comp_channel(struct mrc_comp_channel* channel);

struct mrc_cq* mrc_create_cq(struct mrc_context* mrc_ctx, int cqe, void* cq_context,
                             struct mrc_comp_channel* channel, int comp_vector);
/* Waits until the CQ's events have been acknowledged. */
int mrc_destroy_cq(struct mrc_cq* cq);

/* The number of completions written, or -1. */
int mrc_poll_cq(struct mrc_cq* cq, int num_entries, struct ibv_wc* wc);

int mrc_req_notify_cq(struct mrc_cq* cq, int solicited_only);
int mrc_get_cq_event(struct mrc_comp_channel* channel, struct mrc_cq** cq, void** cq_context);
void mrc_ack_cq_events(struct mrc_cq* cq, unsigned int nevents);

/* ---- Hints: how much competition a group of QPs should expect ---- */

struct mrc_qp_hint_attr {
  int num_qps_per_peer;      /* Of this group, sending to one address at once. */
  int num_send_peers;        /* Addresses that the group sends to at once. */
  int num_remote_recv_peers; /* Senders that converge on each of those addresses. */
  uint8_t vendor_cfg[MRC_MAX_VENDOR_CFG_SIZE];
};

enum mrc_qp_hint_attr_mask {
  MRC_QP_HINT_NUM_QPS_PER_PEER = 1 << 0,
  MRC_QP_HINT_NUM_SEND_PEERS = 1 << 1,
  MRC_QP_HINT_NUM_REMOTE_RECV_PEERS = 1 << 2,
  MRC_QP_HINT_VENDOR_CFG = 1 << 31,
};

struct mrc_qp_hint_init_attr {
  struct mrc_qp_hint_attr attr;
};

struct mrc_qp_hint* mrc_create_qp_hint(struct mrc_context* mrc_ctx,
                                       struct mrc_qp_hint_init_attr* init_attr);
int mrc_query_qp_hint(struct mrc_qp_hint* qp_hint, struct mrc_qp_hint_attr* qp_hint_attr,
                      int qp_hint_attr_mask);
int mrc_modify_qp_hint(struct mrc_qp_hint* qp_hint, struct mrc_qp_hint_attr* qp_hint_attr,
                       int qp_hint_attr_mask);
/* EBUSY while a QP has the hint. */
int mrc_destroy_qp_hint(struct mrc_qp_hint* qp_hint);

/* ---- Queue pairs ---- */

struct mrc_qp_init_attr {
  void* qp_context;
  struct mrc_cq* send_cq;
  struct mrc_cq* recv_cq;
  struct ibv_qp_cap cap;
  int sq_sig_all;
  struct ibv_pd* pd;
  uint64_t send_ops_flags; /* A set of enum ibv_qp_create_send_ops_flags. */
  enum mrc_protocol_version protocol_version;
};

/* An attribute can be given up to the move into the state named beside it. */
enum mrc_qp_attr_mask {
  MRC_QP_MAX_WIMM = 1 << 0,      /* RTS */
  MRC_QP_MAX_WIMM_DEST = 1 << 1, /* RTR */
  MRC_QP_MPR = 1 << 2,           /* RTS */
  MRC_QP_MPR_DEST = 1 << 3,      /* RTR */
  MRC_QP_TIMEOUT = 1 << 4,       /* RTS */
  MRC_QP_EV_PROFILE_ID = 1 << 5, /* RTR */
  MRC_QP_CC_PROFILE_ID = 1 << 6, /* RTR */
  MRC_QP_HINT = 1 << 7,          /* RTS */
  MRC_QP_RETRY_CNT = 1 << 8,     /* RTS */
  MRC_QP_CAP = 1 << 9,           /* RTS */
  MRC_QP_VENDOR_CFG = 1 << 31,
};

enum mrc_qp_cap {
  MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED = 1 << 0,
  MRC_QP_CAP_DYNAMIC_MPR = 1 << 1, /* Needed at both ends. */
  MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED = 1 << 2,
};

/* A `_dest` value is what this QP accepts. The other bounds what it sends, and so must not be more
 * than its peer's `_dest` value. */
struct mrc_qp_attr {
  struct {
    uint8_t mpr;
    uint8_t mpr_dest;
  } mpr;
  struct {
    uint16_t max_wimm;
    uint16_t max_wimm_dest;
  } wimm;
  uint8_t timeout; /* 0 to 24, for 1024 << timeout nanoseconds. */
  struct {
    uint64_t ev_profile_id;
    uint64_t cc_profile_id;
  } profile; /* As a controller numbered them; see mrc_ctl.h. */
  struct {
    uint8_t linear_cnt; /* 0 to 7 retries, one timeout apart. */
    uint8_t exp_cnt;    /* Then 0 to 24 at doubling intervals, or with 25 for ever. */
  } retry;
  struct mrc_qp_hint* qp_hint; /* May be NULL. */
  uint32_t cap;                /* A set of enum mrc_qp_cap. */
  uint8_t vendor_cfg[MRC_MAX_VENDOR_CFG_SIZE];
};

struct mrc_qp* mrc_create_qp(struct mrc_context* mrc_ctx, struct mrc_qp_init_attr* mrc_qp_attr);
int mrc_destroy_qp(struct mrc_qp* qp);
int mrc_get_qpn(struct mrc_qp* qp, uint32_t* qpn);

/* The state, the peer and the PSNs are verbs attributes. Those for the port, RC's timer and
 * retries, RNR, Reads and the alternate path have no meaning in MRC, and are ignored. */
int mrc_modify_qp(struct mrc_qp* qp, struct ibv_qp_attr* vattr, int vattr_mask,
                  struct mrc_qp_attr* mrc_attr, int mrc_attr_mask);
/* Fills each structure that is not NULL, whatever the masks say. */
int mrc_query_qp(struct mrc_qp* qp, struct ibv_qp_attr* vattr, int vattr_mask,
                 struct mrc_qp_attr* mrc_attr, int mrc_attr_mask,
                 struct mrc_qp_init_attr* init_attr);

int mrc_post_send(struct mrc_qp* qp, struct ibv_send_wr* wr, struct ibv_send_wr** bad_wr);
/* There is no RNR retry: an immediate that finds no receive ends the connection. Fails with -1. */
int mrc_post_recv(struct mrc_qp* qp, struct ibv_recv_wr* wr, struct ibv_recv_wr** bad_wr);

/* ---- Asynchronous events ---- */

struct mrc_async_event {
  union {
    struct mrc_cq* cq;
    struct mrc_qp* qp;
    int port_num;
  } element;
  enum ibv_event_type event_type;
};

/* Blocks, unless the async_fd of the verbs context has O_NONBLOCK. */
int mrc_get_async_event(struct mrc_context* mrc_ctx, struct mrc_async_event* event);
void mrc_ack_async_event(struct mrc_async_event* event);

#ifdef __cplusplus
}
#endif

#endif /* SPRAYNIC_MRC_H_ */
