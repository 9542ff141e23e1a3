// Two MRC QPs of one process and a controller, all made through the public API.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <mrc_ctl.h>
#include <spraynic/mrc_extensions.h>
#include <spraynic/spraynic.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "tests/verbs/loopback.h"

namespace spraynic::testing {

// The errno of a call that fails with -1, and 0 if it succeeds.
inline int ErrorOf(int result) { return result == -1 ? errno : -result; }

inline mrc_ctl_ev NumberedEv(uint8_t port, uint32_t value) {
  mrc_ctl_ev ev{.port = port};
  std::memcpy(ev.val, &value, sizeof value);
  return ev;
}

class MrcRig : public ::testing::Test {
 protected:
  static constexpr uint32_t kSize = 64 * kMtu;
  static constexpr uint64_t kId = 7;

  struct Settings {
    mrc_qp_attr attributes{};
    int mask = 0;
  };

  ~MrcRig() override { ibv_close_device(device_); }

  mrc_qp* MakeQp() {
    mrc_qp_init_attr request{
        .send_cq = cq_, .recv_cq = cq_, .cap = {4, 4, 1, 1, 0}, .sq_sig_all = 1, .pd = pd_};
    return Made(mrc_create_qp(mrc_, &request));
  }

  static int MoveTo(mrc_qp* qp, ibv_qp_state state, Settings settings, ibv_qp_attr verbs = {},
                    int verbs_mask = 0) {
    verbs.qp_state = state;
    return mrc_modify_qp(qp, &verbs, IBV_QP_STATE | verbs_mask, &settings.attributes,
                         settings.mask);
  }

  void Connect(mrc_qp* qp, mrc_qp* peer, const Settings& at_init, const Settings& at_rts) {
    ibv_qp_attr verbs{.path_mtu = IBV_MTU_4096,
                      .ah_attr = {.grh = {GidOf(device_)}, .is_global = 1}};
    ASSERT_EQ(mrc_get_qpn(peer, &verbs.dest_qp_num), 0);
    ASSERT_EQ(MoveTo(qp, IBV_QPS_INIT, at_init), 0);
    ASSERT_EQ(MoveTo(qp, IBV_QPS_RTR, {}, verbs,
                     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN),
              0);
    ASSERT_EQ(MoveTo(qp, IBV_QPS_RTS, at_rts, verbs, IBV_QP_SQ_PSN), 0);
  }

  // The settings are the sender's.
  void ConnectBoth(const Settings& at_init, const Settings& at_rts) {
    Connect(sender_, receiver_, at_init, at_rts);
    Connect(receiver_, sender_, {}, {});
  }

  int Post(ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE) {
    const auto address = reinterpret_cast<uintptr_t>(memory_.data());
    std::ranges::fill(std::span(memory_).first(kSize), ++fill_);
    ibv_sge segment{address, kSize, mr_->lkey};
    ibv_send_wr request{.sg_list = &segment, .num_sge = 1, .opcode = opcode};
    request.wr.rdma = {address + kSize, mr_->rkey};
    ibv_send_wr* refused = nullptr;
    return mrc_post_send(sender_, &request, &refused);
  }

  ibv_wc Completion() {
    ibv_wc completion{};
    EXPECT_TRUE(Eventually([&] { return mrc_poll_cq(cq_, 1, &completion) == 1; }));
    return completion;
  }

  // True if it completes, and every byte is there.
  bool Write() {
    return Post() == 0 && Completion().status == IBV_WC_SUCCESS &&
           std::ranges::count(memory_, fill_) == std::ssize(memory_);
  }

  spraynic_qp_status SenderStatus() {
    spraynic_qp_status status{};
    EXPECT_EQ(spraynic_query_qp(spraynic_mrc_verbs_qp(sender_), &status), 0);
    return status;
  }

  // Counters belong to the process's one device, whichever context asks.
  static uint64_t Count(const std::string& name) { return End(1).Count(name); }

  const TemporaryDirectory directory_;
  std::vector<uint8_t> memory_ = std::vector<uint8_t>(2 * kSize);
  uint8_t fill_ = 0;
  ibv_context* device_ = Made(OpenDevice());
  ibv_pd* pd_ = Made(ibv_alloc_pd(device_));
  ibv_mr* mr_ = Made(ibv_reg_mr(pd_, memory_.data(), memory_.size(), kWritable));
  mrc_context* mrc_ = Made(mrc_create_context(device_, nullptr));
  mrc_comp_channel* channel_ = [this] {
    mrc_comp_channel* channel = nullptr;
    mrc_create_comp_channel(mrc_, &channel);
    return Made(channel);
  }();
  mrc_cq* cq_ = Made(mrc_create_cq(mrc_, 16, this, channel_, 0));
  mrc_qp* sender_ = MakeQp();
  mrc_qp* receiver_ = MakeQp();
};

}  // namespace spraynic::testing
