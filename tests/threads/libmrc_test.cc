// libmrc from many threads, with a controller among them.
#include <atomic>

#include "tests/libmrc/rig.h"
#include "tests/threads/together.h"

namespace spraynic::testing {
namespace {

class ThreadedMrc : public MrcRig {
 protected:
  static constexpr int kEvs = 16;

  ThreadedMrc() {
    mrc_ctl_ev_profile_attr profile{MRC_CTL_PROFILE_OFFLINE,
                                    {},
                                    MRC_CTL_EV_MODE_AUTO,
                                    kId,
                                    kEvs,
                                    0,
                                    MRC_CTL_EV_GOOD | MRC_CTL_EV_ASSUMED_BAD};
    EXPECT_EQ(
        mrc_ctl_modify_ev_profile(mrc_, kId, &profile,
                                  MRC_CTL_EV_PROFILE_STATE | MRC_CTL_EV_PROFILE_MODE |
                                      MRC_CTL_EV_PROFILE_COUNT | MRC_CTL_EV_PROFILE_EVENT_MASK),
        0);
    profile = {MRC_CTL_PROFILE_ONLINE};
    EXPECT_EQ(mrc_ctl_modify_ev_profile(mrc_, kId, &profile, MRC_CTL_EV_PROFILE_STATE), 0);
  }

  // Makes two QPs that use the profile, writes part `thread` of the memory, and destroys them.
  void WritePart(int thread, mrc_qp_hint* hint, uint8_t fill) {
    constexpr uint32_t kPart = kSize / kThreads;
    const std::span source = std::span(memory_).subspan(thread * kPart, kPart);
    const std::span target = std::span(memory_).subspan(kSize + thread * kPart, kPart);
    std::ranges::fill(source, fill);
    mrc_qp *from = MakeQp(), *to = MakeQp();
    Connect(from, to, {{.profile = {kId, 0}, .qp_hint = hint}, MRC_QP_EV_PROFILE_ID | MRC_QP_HINT},
            {});
    Connect(to, from, {}, {});
    ibv_sge segment{reinterpret_cast<uintptr_t>(source.data()), kPart, mr_->lkey};
    std::atomic<bool> done = false;
    ibv_send_wr request{.wr_id = reinterpret_cast<uintptr_t>(&done),
                        .sg_list = &segment,
                        .num_sge = 1,
                        .opcode = IBV_WR_RDMA_WRITE};
    request.wr.rdma = {reinterpret_cast<uintptr_t>(target.data()), mr_->rkey};
    ASSERT_EQ(mrc_post_send(from, &request, nullptr), 0);
    for (ibv_wc completion{}; !done;) {
      if (mrc_poll_cq(cq_, 1, &completion) != 1) continue;
      EXPECT_EQ(completion.status, IBV_WC_SUCCESS);
      *reinterpret_cast<std::atomic<bool>*>(completion.wr_id) = true;
    }
    EXPECT_TRUE(std::ranges::equal(source, target));
    EXPECT_EQ(mrc_destroy_qp(from), 0);
    EXPECT_EQ(mrc_destroy_qp(to), 0);
  }

  void SetPort(mrc_ctl_port_admin_state state) {
    mrc_ctl_port_attr change{state};
    EXPECT_EQ(mrc_ctl_modify_port(mrc_, 1, &change, MRC_CTL_PORT_ADMIN_STATE), 0);
  }
};

TEST_F(ThreadedMrc, WriteWhileAControllerChangesPortsAndReadsEvents) {
  // The planes lose every frame, which their ports do not show, so EVs are given up.
  const std::vector<std::string> planes = {"plane:3", "plane:4"};
  const auto fabric = Must(LocalFabric::Open(kDefaultFabric));
  Must(fabric->Degrade(planes, {.loss = 1}));
  mrc_qp_hint_init_attr sharing{{.num_qps_per_peer = 2}};
  mrc_qp_hint* hint = Made(mrc_create_qp_hint(mrc_, &sharing));
  mrc_cq* events = Made(mrc_ctl_create_ev_event_cq(mrc_, 16, nullptr, channel_, 0));
  std::atomic<int> bad = 0;
  const auto take_events = [&] {
    EXPECT_EQ(mrc_req_notify_cq(events, 0), 0);
    for (mrc_ctl_ev_event event{}; mrc_ctl_poll_ev_event(events, 1, &event) == 1;) {
      EXPECT_EQ(event.profile_id, kId);
      if (event.state == MRC_CTL_EV_ASSUMED_BAD) ++bad;
    }
  };
  const std::array others = {
      Meanwhile(take_events), Meanwhile(take_events), Meanwhile([&] {
        SetPort(MRC_CTL_PORT_ADMIN_DISABLED);
        EXPECT_EQ(mrc_modify_qp_hint(hint, &sharing.attr, MRC_QP_HINT_NUM_QPS_PER_PEER), 0);
        mrc_ctl_ev_profile_attr found{};
        EXPECT_EQ(mrc_ctl_query_ev_profile(mrc_, kId, &found, MRC_CTL_EV_PROFILE_COUNT), 0);
        SetPort(MRC_CTL_PORT_ADMIN_ENABLED);
      })};
  Together(kThreads, [&](int thread) {
    for (uint8_t fill = 1; fill <= 6; ++fill) WritePart(thread, hint, fill);
  });
  EXPECT_TRUE(Eventually([&] { return bad > 0; }));
  EXPECT_OK(fabric->SetUp(planes, true));
}

}  // namespace
}  // namespace spraynic::testing
