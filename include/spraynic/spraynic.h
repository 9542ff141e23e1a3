/* What a spraynic device offers beyond the verbs API: its counters, and a view inside its QPs.
 *
 * These functions are in spraynic's libibverbs. Each returns 0 or an errno value, and is safe to
 * call from any thread. Those that fill an array write at most `capacity` entries and set `*count`
 * to the number that exist, so a call with a capacity of 0 asks for the size. */
#ifndef SPRAYNIC_SPRAYNIC_H_
#define SPRAYNIC_SPRAYNIC_H_

#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct spraynic_counter {
  const char* name; /* As `spraynic stat` prints it. Never freed. */
  uint64_t value;
};

int spraynic_query_counters(struct ibv_context* context, struct spraynic_counter* counters,
                            size_t capacity, size_t* count);

/* Verbs sees one port. Behind it the NIC has one on each plane. */
struct spraynic_plane {
  uint64_t tx_frames;
  uint64_t tx_bytes;
  uint64_t rx_frames;
  uint64_t rx_bytes;
  int link_up;
};

int spraynic_query_planes(struct ibv_context* context, struct spraynic_plane* planes,
                          size_t capacity, size_t* count);

/* A field is 0 where the QP's transport has no such thing.
 *
 * UET: `retransmits` is the QP's own. The rest is of the PDC that it last sent on and of that PDC's
 * congestion context, which other QPs share, and is 0 once the PDC has closed. PSNs have 32 bits,
 * and there is no `expected_psn`. RoCEv2: there is no `congestion_window`, and `inflight` takes
 * every packet to be full. */
struct spraynic_qp_status {
  uint32_t next_psn;          /* Of the next new packet to send. */
  uint32_t acked_psn;         /* The peer has this packet and all before it. */
  uint32_t expected_psn;      /* The first packet not yet received. */
  uint32_t window_packets;    /* The peer's maximum PSN range. */
  uint64_t congestion_window; /* Bytes. */
  uint64_t inflight;          /* Bytes. */
  uint64_t rtt_ns;            /* Smoothed, with the time spent in both hosts. */
  uint64_t retransmits;
  uint64_t state_bytes; /* Memory held by the transport's parts for this QP. */
};

/* EINVAL for a QP that has no peer yet. */
int spraynic_query_qp(struct ibv_qp* qp, struct spraynic_qp_status* status);

/* How many completions of the QP with that number are yet to be polled. EINVAL if there is none. */
int spraynic_count_completions(struct ibv_context* context, uint32_t qp_num, size_t* count);

enum spraynic_ev_state {
  SPRAYNIC_EV_GOOD,
  SPRAYNIC_EV_SKIP,
  SPRAYNIC_EV_ASSUMED_BAD,
  SPRAYNIC_EV_DENIED,
};

/* One entropy value, and so one path. */
struct spraynic_ev {
  uint32_t entropy; /* The low 16 bits of the flow label, then the UDP source port. */
  uint32_t plane;
  enum spraynic_ev_state state;
  uint8_t usids[16];   /* The outer IPv6 destination; zero without SRv6. */
  uint8_t segment[16]; /* The segment in the SRH; zero without one. */
};

/* EINVAL for a QP that has no peer yet. One that cannot send, or is on RoCEv2, has no EVs. The UET
 * QPs to one peer have the same. */
int spraynic_query_evs(struct ibv_qp* qp, struct spraynic_ev* evs, size_t capacity, size_t* count);

/* Takes EV number `index` of that list out of use, or with `denied` 0 puts it back. EINVAL if there
 * is no such EV, or if it is the last one allowed. On UET this holds for all traffic to the peer,
 * until every QP that has made one of these three calls for that peer has gone. */
int spraynic_deny_ev(struct ibv_qp* qp, size_t index, int denied);

/* Sends one EV probe to the QP's peer along EV number `index`, and waits for the answer. Gives the
 * round trip without the time spent in the peer, or ETIMEDOUT. On UET a probe needs a PDC, so if
 * none is open an empty message goes first. */
int spraynic_probe_ev(struct ibv_qp* qp, size_t index, uint64_t timeout_ns, uint64_t* rtt_ns);

#ifdef __cplusplus
}
#endif

#endif /* SPRAYNIC_SPRAYNIC_H_ */
