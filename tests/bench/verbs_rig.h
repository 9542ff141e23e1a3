// QPs made through verbs or libmrc, for `streams` and `setup_calls`. Any failure ends the process.
#pragma once

#include <infiniband/verbs.h>
#include <mrc.h>

#include <cstdint>

#include "tests/bench/team.h"

namespace spraynic::bench {

struct Device {
  Device() {
    Need(ibv_query_gid(context, 1, 0, &gid) == 0, "ibv_query_gid");
    Need(ibv_query_port(context, 1, &port) == 0, "ibv_query_port");
  }

  ibv_device** list = Need(ibv_get_device_list(nullptr), "ibv_get_device_list");
  ibv_context* context = Need(ibv_open_device(Need(list[0], "no device")), "ibv_open_device");
  ibv_pd* pd = Need(ibv_alloc_pd(context), "ibv_alloc_pd");
  ibv_gid gid{};
  ibv_port_attr port{};
};

inline constexpr int kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

// One CQ and its QPs. `Libmrc` has the same calls.
class Verbs {
 public:
  using Qp = ibv_qp;
  static constexpr int kAccess = kWritable | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

  Verbs(const Device& device, int entries)
      : pd_(device.pd),
        channel_(Need(ibv_create_comp_channel(device.context), "ibv_create_comp_channel")),
        cq_(Need(ibv_create_cq(device.context, entries, nullptr, channel_, 0), "ibv_create_cq")) {}

  Qp* Create(uint32_t depth, uint32_t receive_depth = 0) const {
    ibv_qp_init_attr request{.send_cq = cq_,
                             .recv_cq = cq_,
                             .cap = {depth, receive_depth, 1, 1, 0},
                             .qp_type = IBV_QPT_RC};
    return Need(ibv_create_qp(pd_, &request), "ibv_create_qp");
  }
  static int Destroy(Qp* qp) { return ibv_destroy_qp(qp); }
  static uint32_t NumberOf(Qp* qp) { return qp->qp_num; }
  static int Modify(Qp* qp, ibv_qp_attr* to, int mask) { return ibv_modify_qp(qp, to, mask); }
  static int Post(Qp* qp, ibv_send_wr* request) { return ibv_post_send(qp, request, &request); }
  static int Post(Qp* qp, ibv_recv_wr* request) { return ibv_post_recv(qp, request, &request); }
  int Poll(int most, ibv_wc* completions) const { return ibv_poll_cq(cq_, most, completions); }
  void Arm() const { Need(ibv_req_notify_cq(cq_, 0) == 0, "ibv_req_notify_cq"); }
  int descriptor() const { return channel_->fd; }
  void TakeEvent() const {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    Need(ibv_get_cq_event(channel_, &cq, &context) == 0, "ibv_get_cq_event");
    ibv_ack_cq_events(cq, 1);
  }

 private:
  ibv_pd* pd_;
  ibv_comp_channel* channel_;
  ibv_cq* cq_;
};

class Libmrc {
 public:
  using Qp = mrc_qp;
  static constexpr int kAccess = kWritable;

  Libmrc(const Device& device, int entries)
      : pd_(device.pd),
        context_(Need(mrc_create_context(device.context, nullptr), "mrc_create_context")) {
    Need(mrc_create_comp_channel(context_, &channel_) == 0, "mrc_create_comp_channel");
    cq_ = Need(mrc_create_cq(context_, entries, nullptr, channel_, 0), "mrc_create_cq");
  }

  Qp* Create(uint32_t depth, uint32_t receive_depth = 0) const {
    mrc_qp_init_attr request{
        .send_cq = cq_, .recv_cq = cq_, .cap = {depth, receive_depth, 1, 1, 0}, .pd = pd_};
    return Need(mrc_create_qp(context_, &request), "mrc_create_qp");
  }
  static int Destroy(Qp* qp) { return mrc_destroy_qp(qp); }
  static uint32_t NumberOf(Qp* qp) {
    uint32_t number = 0;
    Need(mrc_get_qpn(qp, &number) == 0, "mrc_get_qpn");
    return number;
  }
  static int Modify(Qp* qp, ibv_qp_attr* to, int mask) {
    return mrc_modify_qp(qp, to, mask, nullptr, 0);
  }
  static int Post(Qp* qp, ibv_send_wr* request) { return mrc_post_send(qp, request, &request); }
  static int Post(Qp* qp, ibv_recv_wr* request) { return mrc_post_recv(qp, request, &request); }
  int Poll(int most, ibv_wc* completions) const { return mrc_poll_cq(cq_, most, completions); }
  void Arm() const { Need(mrc_req_notify_cq(cq_, 0) == 0, "mrc_req_notify_cq"); }
  int descriptor() const {
    int fd = -1;
    Need(mrc_get_comp_channel_fd(channel_, &fd) == 0, "mrc_get_comp_channel_fd");
    return fd;
  }
  void TakeEvent() const {
    mrc_cq* cq = nullptr;
    void* context = nullptr;
    Need(mrc_get_cq_event(channel_, &cq, &context) == 0, "mrc_get_cq_event");
    mrc_ack_cq_events(cq, 1);
  }

 private:
  ibv_pd* pd_;
  mrc_context* context_;
  mrc_comp_channel* channel_ = nullptr;
  mrc_cq* cq_ = nullptr;
};

// From RESET to RTS, with perftest's timers.
template <typename Api>
void Connect(const Device& device, typename Api::Qp* qp, const ibv_gid& peer, uint32_t peer_qp) {
  ibv_qp_attr to{.path_mtu = device.port.active_mtu,
                 .dest_qp_num = peer_qp,
                 .qp_access_flags = Api::kAccess,
                 .ah_attr = {.grh = {.dgid = peer, .hop_limit = 64}, .is_global = 1, .port_num = 1},
                 .max_rd_atomic = 16,
                 .max_dest_rd_atomic = 16,
                 .min_rnr_timer = 12,
                 .port_num = 1,
                 .timeout = 14,
                 .retry_cnt = 7,
                 .rnr_retry = 7};
  const auto move = [&](ibv_qp_state state, int mask) {
    to.qp_state = state;
    Need(Api::Modify(qp, &to, IBV_QP_STATE | mask) == 0, "modify_qp");
  };
  move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC);
}

}  // namespace spraynic::bench
