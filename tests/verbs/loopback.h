// Two connected QPs of one process, made through the verbs API.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <infiniband/verbs.h>
#include <spraynic/spraynic.h>

#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "tests/support/process.h"

namespace spraynic::testing {

inline constexpr int kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
inline constexpr uint32_t kMtu = 4096;
inline constexpr uint32_t kDepth = 16;

template <typename T>
T* Made(T* object) {
  if (object == nullptr) throw std::runtime_error("errno " + std::to_string(errno));
  return object;
}

inline ibv_context* OpenDevice() {
  ibv_device** list = Made(ibv_get_device_list(nullptr));
  ibv_context* context = ibv_open_device(list[0]);
  ibv_free_device_list(list);
  return context;
}

inline ibv_gid GidOf(ibv_context* context) {
  ibv_gid gid{};
  EXPECT_EQ(ibv_query_gid(context, 1, 0, &gid), 0);
  return gid;
}

inline void Connect(ibv_qp* qp, const ibv_gid& peer, uint32_t peer_qpn, uint8_t timeout = 18) {
  ibv_qp_attr attributes{.path_mtu = IBV_MTU_4096,
                         .dest_qp_num = peer_qpn,
                         .qp_access_flags = kWritable,
                         .ah_attr = {.grh = {.dgid = peer}, .is_global = 1, .port_num = 1},
                         .port_num = 1,
                         .timeout = timeout,
                         .retry_cnt = 7};
  const auto step = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    EXPECT_EQ(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), 0);
  };
  step(IBV_QPS_RESET, 0);
  step(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  step(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  step(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC);
}

inline ibv_wc NextCompletion(ibv_cq* cq) {
  ibv_wc completion{};
  for (const Nanos start = MonotonicNow(); ibv_poll_cq(cq, 1, &completion) != 1;) {
    if (MonotonicNow() - start > kPatience) throw std::runtime_error("no completion came");
  }
  return completion;
}

// Leaves its objects for ibv_close_device to destroy.
struct End {
  explicit End(size_t size) : memory(size) {
    ibv_qp_init_attr request{.send_cq = cq,
                             .recv_cq = cq,
                             .cap = {kDepth, kDepth, 1, 1, 0},
                             .qp_type = IBV_QPT_RC,
                             .sq_sig_all = 1};
    qp = Made(ibv_create_qp(pd, &request));
  }
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() { ibv_close_device(context); }

  uint64_t address() const { return reinterpret_cast<uintptr_t>(memory.data()); }

  uint64_t Count(const std::string& name) const {
    std::array<spraynic_counter, 256> counters;
    size_t count = 0;
    EXPECT_EQ(spraynic_query_counters(context, counters.data(), counters.size(), &count), 0);
    for (const spraynic_counter& counter : std::span(counters).first(count)) {
      if (name == counter.name) return counter.value;
    }
    throw std::runtime_error("no counter " + name);
  }

  std::vector<uint8_t> memory;
  ibv_context* context = Made(OpenDevice());
  ibv_pd* pd = Made(ibv_alloc_pd(context));
  ibv_mr* mr = Made(ibv_reg_mr(pd, memory.data(), memory.size(), kWritable));
  ibv_comp_channel* channel = Made(ibv_create_comp_channel(context));
  ibv_cq* cq = Made(ibv_create_cq(context, 2 * kDepth, this, channel, 0));
  ibv_qp* qp = nullptr;
};

// `request` writes the whole of the sender's memory, none of which is zero, to the receiver's.
struct Loopback {
  explicit Loopback(uint32_t size = 2 * kMtu) : sender(size), receiver(size) {
    uint32_t index = 0;
    for (uint8_t& byte : sender.memory) byte = 1 + index++ % 251;
    Connect(sender.qp, GidOf(receiver.context), receiver.qp->qp_num);
    Connect(receiver.qp, GidOf(sender.context), sender.qp->qp_num);
    segment = {sender.address(), size, sender.mr->lkey};
    request.wr.rdma = {receiver.address(), receiver.mr->rkey};
  }

  int Post() { return ibv_post_send(sender.qp, &request, &refused); }
  ibv_wc_status Write() {
    return Post() == 0 ? NextCompletion(sender.cq).status : IBV_WC_GENERAL_ERR;
  }
  bool Delivered() const { return receiver.memory == sender.memory; }
  bool Untouched() const { return receiver.memory == std::vector<uint8_t>(receiver.memory.size()); }

  End sender;
  End receiver;
  ibv_sge segment{};
  ibv_send_wr request{.sg_list = &segment, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
  ibv_send_wr* refused = nullptr;
};

}  // namespace spraynic::testing
