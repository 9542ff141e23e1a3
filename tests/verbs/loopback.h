// Two connected QPs of one process, made through the verbs API.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <spraynic/spraynic.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "drivers/local/local_fabric.h"
#include "lib/base/clock.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace spraynic::testing {

inline constexpr int kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
inline constexpr int kAllAccess = kWritable | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr uint32_t kQkey = 0x1234;
inline constexpr uint32_t kMtu = 4096;
inline constexpr uint32_t kDepth = 16;

class Verbs : public ::testing::Test {
 protected:
  ~Verbs() override {
    unsetenv("SPRAYNIC_FABRIC");
    unsetenv("SPRAYNIC_TRANSPORT");
  }

  static void UseReorderingFabric() {
    FabricConfig config = LocalFabricDefaults();
    config.impairments.reorder = 0.2;
    Must(LocalFabric::Create("shuffled", config));
    setenv("SPRAYNIC_FABRIC", "shuffled", 1);
  }

  TemporaryDirectory directory_;
};

template <typename T>
T* Made(T* object) {
  if (object == nullptr) throw std::runtime_error("errno " + std::to_string(errno));
  return object;
}

// The errno value of a call that made nothing, or 0.
inline int ErrorOf(const void* object) { return object == nullptr ? errno : 0; }

inline bool Readable(int fd, Nanos timeout = 0) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return poll(&watched, 1, timeout / kMillisecond) == 1;
}

inline ibv_context* OpenDevice() {
  ibv_device** list = Made(ibv_get_device_list(nullptr));
  ibv_context* context = ibv_open_device(list[0]);
  ibv_free_device_list(list);
  return context;
}

inline ibv_gid GidOf(ibv_context* context, int index = 0) {
  ibv_gid gid{};
  EXPECT_EQ(ibv_query_gid(context, 1, index, &gid), 0);
  return gid;
}

inline int MoveTo(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr attributes = {}, int mask = 0) {
  attributes.qp_state = state;
  return ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
}

inline ibv_qp_attr AttributesOf(ibv_qp* qp) {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr request;
  EXPECT_EQ(ibv_query_qp(qp, &attributes, 0, &request), 0);
  return attributes;
}

inline ibv_qp_attr Towards(const ibv_gid& peer, uint32_t peer_qpn) {
  return {.path_mtu = IBV_MTU_4096,
          .qkey = kQkey,
          .dest_qp_num = peer_qpn,
          .qp_access_flags = kAllAccess,
          .ah_attr = {.grh = {.dgid = peer}, .is_global = 1, .port_num = 1},
          .max_rd_atomic = 4,
          .max_dest_rd_atomic = 4,
          .min_rnr_timer = 12,
          .port_num = 1,
          .timeout = 18,
          .retry_cnt = 7,
          .rnr_retry = 7};
}

// Takes a QP of any type from any state to `last`.
inline void Connect(ibv_qp* qp, const ibv_qp_attr& attributes, ibv_qp_state last = IBV_QPS_RTS) {
  const int connected = qp->qp_type == IBV_QPT_UD ? 0 : ~0;
  const int reliable = qp->qp_type == IBV_QPT_UC ? 0 : connected;
  const std::array<int, 4> masks = {
      0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | (connected != 0 ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY),
      (connected & (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)) |
          (reliable & (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)),
      IBV_QP_SQ_PSN | (reliable & (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                   IBV_QP_MAX_QP_RD_ATOMIC))};
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (state <= last) {
      EXPECT_EQ(MoveTo(qp, state, attributes, masks[state]), 0);
    }
  }
}

inline void Join(ibv_qp* one, ibv_qp* other) {
  Connect(one, Towards(GidOf(other->context), other->qp_num));
  Connect(other, Towards(GidOf(one->context), one->qp_num));
}

// Takes and acknowledges it.
inline ibv_async_event NextEvent(ibv_context* context) {
  ibv_async_event event{};
  if (!Readable(context->async_fd, kPatience) || ibv_get_async_event(context, &event) != 0) {
    throw std::runtime_error("no event came");
  }
  ibv_ack_async_event(&event);
  return event;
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
  explicit End(size_t size, ibv_qp_type type = IBV_QPT_RC) : memory(size) {
    qp = Made(Create(QpRequest(type)));
  }
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() { ibv_close_device(context); }

  uint64_t address() const { return reinterpret_cast<uintptr_t>(memory.data()); }

  ibv_qp_init_attr_ex QpRequest(ibv_qp_type type = IBV_QPT_RC) const {
    return {.send_cq = cq,
            .recv_cq = cq,
            .cap = {kDepth, kDepth, 3, 3, 64},
            .qp_type = type,
            .sq_sig_all = 1,
            .comp_mask = IBV_QP_INIT_ATTR_PD,
            .pd = pd};
  }
  ibv_qp* Create(ibv_qp_init_attr_ex request) const { return ibv_create_qp_ex(context, &request); }

  // Into the whole of `memory`, through `srq` if there is one.
  int PostReceive(uint64_t id = 0, ibv_srq* srq = nullptr) const {
    ibv_sge segment{address(), static_cast<uint32_t>(memory.size()), mr->lkey};
    ibv_recv_wr receive{.wr_id = id, .sg_list = &segment, .num_sge = 1};
    return srq != nullptr ? ibv_post_srq_recv(srq, &receive, nullptr)
                          : ibv_post_recv(qp, &receive, nullptr);
  }

  bool Idle() const {
    ibv_wc completion;
    return ibv_poll_cq(cq, 1, &completion) == 0;
  }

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
  ibv_mr* mr = Made(ibv_reg_mr(pd, memory.data(), memory.size(), kAllAccess | IBV_ACCESS_MW_BIND));
  ibv_comp_channel* channel = Made(ibv_create_comp_channel(context));
  ibv_cq* cq = Made(ibv_create_cq(context, 2 * kDepth, this, channel, 0));
  ibv_qp* qp = nullptr;
};

// `request` writes the whole of the sender's memory, none of which is zero, to the receiver's.
struct Loopback {
  explicit Loopback(uint32_t size = 2 * kMtu, ibv_qp_type type = IBV_QPT_RC)
      : sender(size, type), receiver(size, type) {
    uint32_t index = 0;
    for (uint8_t& byte : sender.memory) byte = 1 + index++ % 251;
    Join(sender.qp, receiver.qp);
    segment = {sender.address(), size, sender.mr->lkey};
    request.wr.rdma = {receiver.address(), receiver.mr->rkey};
  }

  int Post() { return ibv_post_send(sender.qp, &request, &refused); }
  ibv_wc_status Write() {
    return Post() == 0 ? NextCompletion(sender.cq).status : IBV_WC_GENERAL_ERR;
  }
  ibv_wc_status Run(ibv_wr_opcode opcode) {
    request.opcode = opcode;
    return Write();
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
