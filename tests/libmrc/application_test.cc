// mrc.h, with no controller.
#include <fcntl.h>
#include <poll.h>

#include "tests/libmrc/rig.h"

namespace spraynic::testing {
namespace {

using Application = MrcRig;

bool Readable(int fd, int timeout_ms) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  return poll(&wanted, 1, timeout_ms) == 1;
}

TEST_F(Application, SpraysWritesAndRefusesSendsWhateverTheDevicesTransport) {
  ConnectBoth({}, {});
  EXPECT_TRUE(Write());
  std::array<spraynic_plane, 8> planes{};
  size_t count = 0;
  ASSERT_EQ(spraynic_query_planes(device_, planes.data(), planes.size(), &count), 0);
  for (const spraynic_plane& plane : planes) EXPECT_GE(plane.tx_bytes, kSize / planes.size());
  EXPECT_NE(Post(IBV_WR_SEND), 0);
  EXPECT_TRUE(Write());
}

TEST_F(Application, TellsItsOwnDeviceFromAnother) {
  mrc_device_attr attributes{};
  int supported = 0;
  ASSERT_EQ(mrc_query_device(device_, &attributes, &supported), 0);
  EXPECT_TRUE(supported);
  EXPECT_EQ(attributes.mpr_attr.max_mpr, 32);
  ibv_context foreign{};
  ASSERT_EQ(mrc_query_device(&foreign, &attributes, &supported), 0);
  EXPECT_FALSE(supported);
  EXPECT_EQ(mrc_create_context(&foreign, nullptr), nullptr);
}

TEST_F(Application, IgnoresTheVerbsAttributesThatMrcLacks) {
  const ibv_qp_attr wild{.max_rd_atomic = 255, .port_num = 9, .timeout = 99, .retry_cnt = 14};
  EXPECT_EQ(MoveTo(sender_, IBV_QPS_INIT, {}, wild,
                   IBV_QP_PORT | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                       IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_ALT_PATH),
            0);
}

TEST_F(Application, TheMprAndTheHintReachTheTransport) {
  mrc_qp_hint_init_attr crowded{{.num_qps_per_peer = 2, .num_send_peers = 2}};
  mrc_qp_hint* hint = Made(mrc_create_qp_hint(mrc_, &crowded));
  ConnectBoth({{.qp_hint = hint}, MRC_QP_HINT}, {{.mpr = {.mpr = 2}}, MRC_QP_MPR});
  spraynic_qp_status alone{};
  ASSERT_EQ(spraynic_query_qp(spraynic_mrc_verbs_qp(receiver_), &alone), 0);
  EXPECT_EQ(SenderStatus().congestion_window, alone.congestion_window / 4);
  EXPECT_TRUE(Write());
  EXPECT_EQ(SenderStatus().window_packets, 256);
  EXPECT_EQ(ErrorOf(mrc_destroy_qp_hint(hint)), EBUSY);
  ASSERT_EQ(MoveTo(sender_, IBV_QPS_RESET, {}), 0);
  EXPECT_EQ(mrc_destroy_qp_hint(hint), 0);
}

TEST_F(Application, DynamicMprLetsTheResponderSetTheWindow) {
  const Settings dynamic{{.mpr = {.mpr = 8, .mpr_dest = 3}, .cap = MRC_QP_CAP_DYNAMIC_MPR},
                         MRC_QP_MPR | MRC_QP_MPR_DEST | MRC_QP_CAP};
  Connect(sender_, receiver_, dynamic, {});
  Connect(receiver_, sender_, dynamic, {});
  EXPECT_TRUE(Write());
  EXPECT_EQ(SenderStatus().window_packets, 3 * 128);
}

TEST_F(Application, ABadAttributeChangesNothing) {
  for (const Settings& bad :
       {Settings{{.mpr = {.mpr_dest = 33}}, MRC_QP_MPR_DEST},
        Settings{{.timeout = 200}, MRC_QP_TIMEOUT}, Settings{{.retry = {8, 0}}, MRC_QP_RETRY_CNT},
        Settings{{.profile = {kId, 0}}, MRC_QP_EV_PROFILE_ID}, Settings{{.cap = 8}, MRC_QP_CAP},
        Settings{{}, 1 << 20}}) {
    EXPECT_EQ(MoveTo(sender_, IBV_QPS_INIT, bad), EINVAL) << bad.mask;
  }
  EXPECT_EQ(MoveTo(sender_, IBV_QPS_RTS, {{.timeout = 3}, MRC_QP_TIMEOUT}), EINVAL);
  ibv_qp_attr verbs{};
  mrc_qp_attr attributes{};
  ASSERT_EQ(mrc_query_qp(sender_, &verbs, -1, &attributes, -1, nullptr), 0);
  EXPECT_EQ(verbs.qp_state, IBV_QPS_RESET);
  EXPECT_EQ(attributes.timeout, 19);
  ConnectBoth({}, {});
  EXPECT_EQ(MoveTo(sender_, IBV_QPS_RTS, {{.mpr = {.mpr = 1}}, MRC_QP_MPR}), EINVAL);
}

TEST_F(Application, GivesUpAfterItsCountOfRetries) {
  Connect(sender_, receiver_, {},
          {{.timeout = 8, .retry = {2, 3}}, MRC_QP_TIMEOUT | MRC_QP_RETRY_CNT});
  ASSERT_EQ(Post(), 0);
  EXPECT_EQ(Completion().status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(Count("timeouts"), 1 + 2 + 3);
}

TEST_F(Application, AnImmediateWakesTheChannel) {
  ConnectBoth({}, {});
  ibv_recv_wr receive{.wr_id = 5}, *refused = nullptr;
  ASSERT_EQ(mrc_post_recv(receiver_, &receive, &refused), 0);
  ASSERT_EQ(mrc_req_notify_cq(cq_, 0), 0);
  int fd = -1;
  ASSERT_EQ(mrc_get_comp_channel_fd(channel_, &fd), 0);
  EXPECT_FALSE(Readable(fd, 0));
  ASSERT_EQ(Post(IBV_WR_RDMA_WRITE_WITH_IMM), 0);
  ASSERT_TRUE(Readable(fd, kPatience / kMillisecond));
  mrc_cq* cq = nullptr;
  void* context = nullptr;
  ASSERT_EQ(mrc_get_cq_event(channel_, &cq, &context), 0);
  EXPECT_EQ(cq, cq_);
  EXPECT_EQ(context, static_cast<MrcRig*>(this));
  mrc_ack_cq_events(cq, 1);
  EXPECT_EQ(Completion().wr_id, 5);
}

TEST_F(Application, AsyncEventsComeToTheMrcContextAlone) {
  ConnectBoth({}, {});
  fcntl(device_->async_fd, F_SETFL, O_NONBLOCK);
  mrc_async_event event{};
  EXPECT_EQ(ErrorOf(mrc_get_async_event(mrc_, &event)), EAGAIN);
  ++mr_->rkey;
  ASSERT_EQ(Post(), 0);
  --mr_->rkey;
  EXPECT_EQ(Completion().status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(Readable(spraynic_mrc_async_fd(mrc_), 0));
  EXPECT_FALSE(Readable(device_->async_fd, 0));
  ASSERT_EQ(mrc_get_async_event(mrc_, &event), 0);
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
  EXPECT_EQ(event.element.qp, receiver_);
  mrc_ack_async_event(&event);
  EXPECT_EQ(mrc_destroy_qp(receiver_), 0);
}

TEST_F(Application, AContextTakesItsObjectsWithIt) {
  EXPECT_EQ(mrc_destroy_cq(cq_), EBUSY);
  EXPECT_EQ(mrc_destroy_comp_channel(channel_), EBUSY);
  ASSERT_EQ(ibv_dereg_mr(mr_), 0);
  EXPECT_EQ(ibv_dealloc_pd(pd_), EBUSY);
  ASSERT_EQ(mrc_destroy_context(mrc_), 0);
  EXPECT_EQ(ibv_dealloc_pd(pd_), 0);
}

}  // namespace
}  // namespace spraynic::testing
