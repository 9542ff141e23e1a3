// The services and operations that UET and RoCEv2 add to Writes, and the rules of their objects.
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>
#include <thread>

#include "tests/verbs/loopback.h"

namespace spraynic::testing {
namespace {

constexpr uint32_t kRouteHeader = 40;

uint64_t WordOf(const End& end) { return LoadRaw<uint64_t>(end.memory.data()); }

class Operations : public Verbs, public ::testing::WithParamInterface<const char*> {
 protected:
  Operations() { setenv("SPRAYNIC_TRANSPORT", GetParam(), 1); }
};

INSTANTIATE_TEST_SUITE_P(, Operations, ::testing::Values("uet", "roce"),
                         [](const auto& test) { return test.param; });

TEST_P(Operations, ASendWaitsForItsReceiveAndArrivesOnce) {
  Loopback link;
  link.request.opcode = IBV_WR_SEND;
  ASSERT_EQ(link.Post(), 0);
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  ASSERT_TRUE(Eventually([&] { return link.sender.Count("rx_rnr_naks") > 8; }));
  ASSERT_EQ(link.receiver.PostReceive(1), 0);
  ASSERT_EQ(link.receiver.PostReceive(2), 0);
  EXPECT_EQ(NextCompletion(link.sender.cq).status, IBV_WC_SUCCESS);
  EXPECT_EQ(NextCompletion(link.receiver.cq).wr_id, 1);
  EXPECT_TRUE(link.Delivered());
  EXPECT_TRUE(link.receiver.Idle());
}

TEST_P(Operations, WithNoRnrRetriesASendThatFindsNoReceiveFails) {
  Loopback link;
  ibv_qp_attr attributes = AttributesOf(link.sender.qp);
  attributes.rnr_retry = 0;
  Connect(link.sender.qp, attributes);
  EXPECT_EQ(link.Run(IBV_WR_SEND), IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_EQ(AttributesOf(link.sender.qp).qp_state, IBV_QPS_ERR);
}

TEST_P(Operations, ASendIsGatheredAndScatteredAcrossPackets) {
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC}) {
    Loopback link(3 * kMtu, type);
    const auto cut = [](const End& end, uint32_t first, uint32_t second) {
      return std::array<ibv_sge, 3>{{{end.address(), first, end.mr->lkey},
                                     {end.address() + first, second - first, end.mr->lkey},
                                     {end.address() + second, 3 * kMtu - second, end.mr->lkey}}};
    };
    std::array from = cut(link.sender, 1, kMtu + 7);
    std::array to = cut(link.receiver, kMtu - 1, 2 * kMtu + 1);
    ibv_recv_wr receive{.sg_list = to.data(), .num_sge = 3};
    ASSERT_EQ(ibv_post_recv(link.receiver.qp, &receive, nullptr), 0);
    link.request.sg_list = from.data();
    link.request.num_sge = 3;
    ASSERT_EQ(link.Run(IBV_WR_SEND), IBV_WC_SUCCESS);
    EXPECT_EQ(NextCompletion(link.receiver.cq).byte_len, 3 * kMtu);
    EXPECT_TRUE(link.Delivered());
  }
}

TEST_P(Operations, ASendLongerThanItsReceiveFailsAtBothEnds) {
  Loopback link;
  ibv_recv_wr empty{};
  ASSERT_EQ(ibv_post_recv(link.receiver.qp, &empty, nullptr), 0);
  EXPECT_EQ(link.Run(IBV_WR_SEND), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(NextCompletion(link.receiver.cq).status, IBV_WC_LOC_LEN_ERR);
}

// The Write's source is what the Read fetches.
TEST_P(Operations, AFencedRequestWaitsForTheReadBeforeIt) {
  Loopback link;
  std::memset(link.receiver.memory.data(), 0xab, kMtu);
  link.segment.length = kMtu;
  ibv_send_wr write = link.request;
  write.send_flags = IBV_SEND_FENCE;
  write.wr.rdma.remote_addr += kMtu;
  link.request.next = &write;
  ASSERT_EQ(link.Run(IBV_WR_RDMA_READ), IBV_WC_SUCCESS);
  ASSERT_EQ(NextCompletion(link.sender.cq).status, IBV_WC_SUCCESS);
  EXPECT_THAT(link.receiver.memory, ::testing::Each(0xab));
}

TEST_P(Operations, OnlySignalledRequestsComplete) {
  Loopback link;
  ibv_qp_init_attr_ex request = link.sender.QpRequest();
  request.sq_sig_all = 0;
  link.sender.qp = Made(link.sender.Create(request));
  Join(link.sender.qp, link.receiver.qp);
  ASSERT_EQ(link.Post(), 0);
  link.request.wr_id = 2;
  link.request.send_flags = IBV_SEND_SIGNALED;
  ASSERT_EQ(link.Post(), 0);
  EXPECT_EQ(NextCompletion(link.sender.cq).wr_id, 2);
}

TEST_P(Operations, ADeregisteredRegionCannotBeReadOrAddedTo) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
    Loopback link(8);
    if (opcode != IBV_WR_RDMA_READ) {
      link.request.wr.atomic = {link.receiver.address(), 1, 0, link.receiver.mr->rkey};
    }
    EXPECT_EQ(link.Run(opcode), IBV_WC_SUCCESS);
    ASSERT_EQ(ibv_dereg_mr(link.receiver.mr), 0);
    EXPECT_EQ(link.Run(opcode), IBV_WC_REM_ACCESS_ERR);
  }
}

TEST_P(Operations, ThreadsShareAQpAndACq) {
  constexpr int kThreads = 4, kRounds = 200;
  Loopback link(8);
  link.request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
  link.request.wr.atomic = {link.receiver.address(), 1, 0, link.receiver.mr->rkey};
  std::array<std::thread, kThreads> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int round = 0; round < kRounds; ++round) ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(WordOf(link.receiver), kThreads * kRounds);
}

TEST_P(Operations, ADrainedQueueSaysSoAndHoldsNewRequests) {
  Loopback link;
  ibv_qp* qp = link.sender.qp;
  link.request.opcode = IBV_WR_SEND;
  ASSERT_EQ(link.Post(), 0);
  ASSERT_EQ(MoveTo(qp, IBV_QPS_SQD, {.en_sqd_async_notify = 1}, IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
  ASSERT_EQ(link.Post(), 0);
  EXPECT_EQ(AttributesOf(qp).sq_draining, 1);
  EXPECT_FALSE(Readable(qp->context->async_fd));

  for (int id = 0; id < 2; ++id) ASSERT_EQ(link.receiver.PostReceive(), 0);
  EXPECT_EQ(NextEvent(qp->context).event_type, IBV_EVENT_SQ_DRAINED);
  EXPECT_EQ(NextCompletion(link.sender.cq).status, IBV_WC_SUCCESS);
  EXPECT_FALSE(Eventually([&] { return !link.sender.Idle(); }, 20 * kMillisecond));
  ASSERT_EQ(MoveTo(qp, IBV_QPS_RTS), 0);
  EXPECT_EQ(NextCompletion(link.sender.cq).status, IBV_WC_SUCCESS);
}

TEST_P(Operations, AnUnreliableQpRecoversFromASendError) {
  Loopback link(8, IBV_QPT_UC);
  ++link.segment.lkey;
  EXPECT_EQ(link.Run(IBV_WR_SEND), IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(AttributesOf(link.sender.qp).qp_state, IBV_QPS_SQE);
  --link.segment.lkey;
  EXPECT_EQ(link.Run(IBV_WR_SEND), IBV_WC_WR_FLUSH_ERR);
  ASSERT_EQ(MoveTo(link.sender.qp, IBV_QPS_RTS), 0);
  ASSERT_EQ(link.receiver.PostReceive(), 0);
  EXPECT_EQ(link.Run(IBV_WR_SEND), IBV_WC_SUCCESS);
  EXPECT_EQ(NextCompletion(link.receiver.cq).byte_len, 8);
}

TEST_P(Operations, TheFirstPacketInRtrEstablishesCommunication) {
  Loopback link;
  Connect(link.receiver.qp, AttributesOf(link.receiver.qp), IBV_QPS_RTR);
  for (int round = 0; round < 2; ++round) ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
  EXPECT_EQ(NextEvent(link.receiver.context).event_type, IBV_EVENT_COMM_EST);
  EXPECT_FALSE(Readable(link.receiver.context->async_fd));
}

TEST_P(Operations, AnInvalidChangeChangesNothing) {
  Loopback link;
  ibv_qp* qp = link.sender.qp;
  EXPECT_EQ(MoveTo(qp, IBV_QPS_RTR), EINVAL);
  EXPECT_EQ(MoveTo(qp, IBV_QPS_RTS, {}, IBV_QP_DEST_QPN), EINVAL);
  EXPECT_EQ(
      MoveTo(qp, IBV_QPS_RTS, {.min_rnr_timer = 32}, IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER),
      EINVAL);
  EXPECT_EQ(AttributesOf(qp).qp_access_flags, kAllAccess);
  EXPECT_EQ(link.Write(), IBV_WC_SUCCESS);
}

TEST_P(Operations, AQpIsMadeUpToTheLimitsAndNoFurther) {
  const End end(1), stranger(1);
  ibv_device_attr device;
  ASSERT_EQ(ibv_query_device(end.context, &device), 0);
  ibv_qp_init_attr_ex request = end.QpRequest();
  request.cap.max_send_wr = device.max_qp_wr;
  request.cap.max_recv_sge = device.max_sge;
  EXPECT_EQ(ErrorOf(end.Create(request)), 0);
  ++request.cap.max_send_wr;
  EXPECT_EQ(ErrorOf(end.Create(request)), EINVAL);
  for (ibv_cq* cq : {stranger.cq, static_cast<ibv_cq*>(nullptr)}) {
    request = end.QpRequest();
    request.recv_cq = cq;
    EXPECT_EQ(ErrorOf(end.Create(request)), EINVAL);
  }
}

TEST_P(Operations, AQpCanNameItsPeerByLidButAnAddressHandleCannot) {
  Loopback link;
  ibv_port_attr port;
  ASSERT_EQ(ibv_query_port(link.receiver.context, 1, &port), 0);
  ibv_qp_attr attributes = AttributesOf(link.sender.qp);
  attributes.ah_attr = {.dlid = port.lid, .port_num = 1};
  Connect(link.sender.qp, attributes);
  EXPECT_EQ(link.Write(), IBV_WC_SUCCESS);
  EXPECT_EQ(ErrorOf(ibv_create_ah(link.sender.pd, &attributes.ah_attr)), EINVAL);
}

TEST_P(Operations, AResizedCqKeepsItsCompletions) {
  Loopback link;
  for (uint64_t id = 0; id < 3; ++id) ASSERT_EQ(link.receiver.PostReceive(id), 0);
  ASSERT_EQ(MoveTo(link.receiver.qp, IBV_QPS_ERR), 0);
  EXPECT_EQ(ibv_resize_cq(link.receiver.cq, 2), EINVAL);
  EXPECT_EQ(link.receiver.cq->cqe, 2 * kDepth);
  EXPECT_EQ(ibv_resize_cq(link.receiver.cq, 3), 0);
  for (uint64_t id = 0; id < 3; ++id) EXPECT_EQ(NextCompletion(link.receiver.cq).wr_id, id);
}

TEST_P(Operations, OnlyASolicitedMessageWakesAReceiverThatAskedForThose) {
  Loopback link;
  ASSERT_EQ(ibv_req_notify_cq(link.receiver.cq, 1), 0);
  for (const unsigned flags : {0U, unsigned{IBV_SEND_SOLICITED}}) {
    ASSERT_EQ(link.receiver.PostReceive(), 0);
    link.request.send_flags = flags;
    ASSERT_EQ(link.Run(IBV_WR_SEND), IBV_WC_SUCCESS);
    EXPECT_EQ(Readable(link.receiver.channel->fd, flags != 0 ? kPatience : 0), flags != 0);
  }
}

TEST_P(Operations, ACompletionBetweenTheLastPollAndArmingRaisesTheEvent) {
  Loopback link;
  const auto deliver = [&](unsigned flags) {
    ASSERT_EQ(link.receiver.PostReceive(), 0);
    link.request.send_flags = flags;
    ASSERT_EQ(link.Run(IBV_WR_SEND), IBV_WC_SUCCESS);
  };
  const auto arming_raises = [&](int solicited_only) {
    EXPECT_EQ(ibv_req_notify_cq(link.receiver.cq, solicited_only), 0);
    if (!Readable(link.receiver.channel->fd)) return false;
    ibv_cq* cq = nullptr;
    void* cq_context = nullptr;
    EXPECT_EQ(ibv_get_cq_event(link.receiver.channel, &cq, &cq_context), 0);
    ibv_ack_cq_events(cq, 1);
    return true;
  };
  deliver(IBV_SEND_SOLICITED);
  EXPECT_TRUE(arming_raises(1));
  NextCompletion(link.receiver.cq);

  deliver(0);
  EXPECT_FALSE(arming_raises(1));
  EXPECT_TRUE(arming_raises(0));
  EXPECT_FALSE(arming_raises(0)) << "it has had its event";
  NextCompletion(link.receiver.cq);
  EXPECT_FALSE(arming_raises(0));
}

// Datagrams.

void Aim(Loopback& link, const ibv_gid& gid, uint32_t qpn, uint8_t gid_index = 0) {
  ibv_ah_attr address{.grh = {.dgid = gid, .sgid_index = gid_index}, .is_global = 1, .port_num = 1};
  link.request.wr.ud = {Made(ibv_create_ah(link.sender.pd, &address)), qpn, kQkey};
  link.request.opcode = IBV_WR_SEND;
  link.segment.length = 8;
}

TEST_P(Operations, ADatagramTellsWhereToReplyInEitherFamily) {
  for (const int family : {0, 1}) {
    Loopback link(64, IBV_QPT_UD);
    End& receiver = link.receiver;
    const ibv_gid gid = GidOf(receiver.context, family);
    Aim(link, gid, receiver.qp->qp_num, family);
    ASSERT_EQ(receiver.PostReceive(), 0);
    ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
    ibv_wc completion = NextCompletion(receiver.cq);
    EXPECT_EQ(completion.byte_len, kRouteHeader + 8);
    EXPECT_EQ(completion.src_qp, link.sender.qp->qp_num);

    auto* header = reinterpret_cast<ibv_grh*>(receiver.memory.data());
    ibv_ah_attr back;
    ASSERT_EQ(ibv_init_ah_from_wc(receiver.context, 1, &completion, header, &back), 0);
    EXPECT_THAT(back.grh.dgid.raw, ::testing::ElementsAreArray(gid.raw));
    EXPECT_EQ(back.grh.sgid_index, family);
    EXPECT_EQ(ErrorOf(ibv_create_ah_from_wc(receiver.pd, &completion, header, 1)), 0);
    *header = {};
    EXPECT_EQ(ErrorOf(ibv_create_ah_from_wc(receiver.pd, &completion, header, 1)), EINVAL);
  }
}

TEST_P(Operations, AGroupReachesTheQpsAttachedToIt) {
  Loopback link(64, IBV_QPT_UD);
  ibv_gid group;
  inet_pton(AF_INET6, "::ffff:239.1.2.3", group.raw);
  Aim(link, group, 0xffffff);
  ibv_qp* member = link.receiver.qp;
  ASSERT_EQ(ibv_attach_mcast(member, &group, 0), 0);
  ASSERT_EQ(link.receiver.PostReceive(), 0);
  ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
  EXPECT_EQ(NextCompletion(link.receiver.cq).byte_len, kRouteHeader + 8);

  EXPECT_EQ(ibv_destroy_qp(member), EBUSY);
  EXPECT_EQ(ibv_detach_mcast(member, &group, 0), 0);
  EXPECT_EQ(ibv_detach_mcast(member, &group, 0), EINVAL);
  EXPECT_EQ(ibv_destroy_qp(member), 0);
  EXPECT_EQ(ibv_attach_mcast(End(1).qp, &group, 0), EINVAL);
}

TEST_P(Operations, QpOneHasOneOwner) {
  Loopback link(64, IBV_QPT_UD);
  End& end = link.receiver;
  ibv_qp_init_attr_ex request = end.QpRequest(IBV_QPT_UD);
  request.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
  request.create_flags = IBV_QP_CREATE_SOURCE_QPN;
  request.source_qpn = 1;
  end.qp = Made(end.Create(request));
  EXPECT_EQ(ErrorOf(end.Create(request)), EBUSY);
  request.source_qpn = 2;
  EXPECT_EQ(ErrorOf(end.Create(request)), EOPNOTSUPP);

  Join(link.sender.qp, end.qp);
  Aim(link, GidOf(end.context), 1);
  ASSERT_EQ(end.PostReceive(), 0);
  ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
  EXPECT_EQ(NextCompletion(end.cq).qp_num, 1);
}

// Shared receive queues.

TEST_P(Operations, AnSrqReportsItsLimitOnceAndItsQpTheLastRequest) {
  Loopback link;
  End& end = link.receiver;
  ibv_srq_init_attr shape{.attr = {.max_wr = 3, .max_sge = 1}};
  ibv_qp_init_attr_ex request = end.QpRequest();
  ibv_srq* srq = request.srq = Made(ibv_create_srq(end.pd, &shape));
  end.qp = Made(end.Create(request));
  Join(link.sender.qp, end.qp);
  for (int id = 0; id < 3; ++id) ASSERT_EQ(end.PostReceive(id, srq), 0);
  EXPECT_EQ(end.PostReceive(3, srq), ENOMEM);
  EXPECT_EQ(end.PostReceive(), EINVAL);

  ibv_srq_attr attributes{.srq_limit = 4};
  EXPECT_EQ(ibv_modify_srq(srq, &attributes, IBV_SRQ_LIMIT), EINVAL);
  attributes.srq_limit = 2;
  EXPECT_EQ(ibv_modify_srq(srq, &attributes, IBV_SRQ_LIMIT | IBV_SRQ_MAX_WR), EOPNOTSUPP);
  ASSERT_EQ(ibv_modify_srq(srq, &attributes, IBV_SRQ_LIMIT), 0);
  ASSERT_EQ(link.Run(IBV_WR_SEND), IBV_WC_SUCCESS);
  EXPECT_FALSE(Readable(end.context->async_fd));
  for (int round = 0; round < 2; ++round) ASSERT_EQ(link.Run(IBV_WR_SEND), IBV_WC_SUCCESS);
  const ibv_async_event event = NextEvent(end.context);
  EXPECT_EQ(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
  EXPECT_EQ(event.element.srq, srq);
  ASSERT_EQ(ibv_query_srq(srq, &attributes), 0);
  EXPECT_EQ(attributes.srq_limit, 0);

  ASSERT_EQ(MoveTo(end.qp, IBV_QPS_ERR), 0);
  EXPECT_EQ(NextEvent(end.context).event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
  EXPECT_EQ(ibv_destroy_srq(srq), EBUSY);
  EXPECT_EQ(ibv_destroy_qp(end.qp), 0);
  EXPECT_EQ(ibv_destroy_srq(srq), 0);
}

ibv_xrcd* OpenXrcd(const End& end, const std::string& path, int flags) {
  ibv_xrcd_init_attr request{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                             open(path.c_str(), O_RDONLY | O_CREAT, 0600), flags};
  ibv_xrcd* xrcd = ibv_open_xrcd(end.context, &request);
  close(request.fd);
  return xrcd;
}

uint32_t NumberOfNewXrcQueue(const End& end, ibv_xrcd* xrcd) {
  ibv_srq_init_attr_ex request{.attr = {1, 1},
                               .comp_mask = IBV_SRQ_INIT_ATTR_TM - 1,
                               .srq_type = IBV_SRQT_XRC,
                               .pd = end.pd,
                               .xrcd = xrcd,
                               .cq = end.cq};
  ibv_srq* srq = Made(ibv_create_srq_ex(end.context, &request));
  EXPECT_EQ(end.PostReceive(0, srq), 0);
  uint32_t number = 0;
  EXPECT_EQ(ibv_get_srq_num(srq, &number), 0);
  return number;
}

TEST_P(Operations, AnXrcQpServesItsDomainUntilItsLastHandleGoes) {
  Loopback link;
  const End& end = link.receiver;
  const End creator(1);
  const std::string file = directory_.path() / "domain";
  EXPECT_EQ(ErrorOf(OpenXrcd(creator, file, 0)), EINVAL);
  ibv_xrcd* first = Made(OpenXrcd(creator, file, O_CREAT));
  EXPECT_EQ(ErrorOf(OpenXrcd(end, file, O_CREAT | O_EXCL)), EINVAL);
  ibv_xrcd* same = Made(OpenXrcd(end, file, 0));
  ibv_xrcd* other = Made(OpenXrcd(end, file + "2", O_CREAT));

  ibv_qp* target = Made(creator.Create(
      {.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = first}));
  link.sender.qp = Made(link.sender.Create(link.sender.QpRequest(IBV_QPT_XRC_SEND)));
  Join(link.sender.qp, target);
  ibv_qp_open_attr opening{
      .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
      .qp_num = target->qp_num,
      .xrcd = other,
      .qp_type = IBV_QPT_XRC_RECV};
  EXPECT_EQ(ErrorOf(ibv_open_qp(end.context, &opening)), EINVAL);
  opening.xrcd = same;
  ibv_qp* handle = Made(ibv_open_qp(end.context, &opening));
  EXPECT_EQ(ibv_close_xrcd(first), EBUSY);
  ASSERT_EQ(ibv_destroy_qp(target), 0);
  ASSERT_EQ(ibv_close_xrcd(first), 0);

  link.request.qp_type.xrc.remote_srqn = NumberOfNewXrcQueue(end, same);
  EXPECT_EQ(link.Run(IBV_WR_SEND), IBV_WC_SUCCESS);
  EXPECT_TRUE(link.Delivered());
  link.request.qp_type.xrc.remote_srqn = NumberOfNewXrcQueue(end, other);
  EXPECT_EQ(link.Run(IBV_WR_SEND), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(NextEvent(end.context).element.qp, handle);
  ASSERT_EQ(ibv_destroy_qp(handle), 0);
  EXPECT_EQ(ErrorOf(ibv_open_qp(end.context, &opening)), EINVAL);
}

// The extended interfaces.

ibv_qp_ex* ExtendSender(Loopback& link) {
  ibv_qp_init_attr_ex request = link.sender.QpRequest();
  request.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  request.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_ATOMIC_WRITE;
  link.sender.qp = Made(link.sender.Create(request));
  Join(link.sender.qp, link.receiver.qp);
  return Made(ibv_qp_to_qp_ex(link.sender.qp));
}

TEST_P(Operations, ABatchIsPostedWholeOrNotAtAll) {
  Loopback link;
  ibv_qp_ex* qp = ExtendSender(link);
  const auto start_with = [&](uint32_t writes) {
    ibv_wr_start(qp);
    while (writes-- != 0) {
      ibv_wr_rdma_write(qp, link.receiver.mr->rkey, link.receiver.address());
      ibv_wr_set_sge_list(qp, 1, &link.segment);
    }
  };
  start_with(1);
  ibv_wr_abort(qp);
  start_with(kDepth + 1);
  EXPECT_EQ(ibv_wr_complete(qp), ENOMEM);
  start_with(2);
  ibv_wr_set_inline_data(qp, link.sender.memory.data(), 65);
  EXPECT_EQ(ibv_wr_complete(qp), EINVAL);
  start_with(1);
  ibv_wr_atomic_fetch_add(qp, link.receiver.mr->rkey, link.receiver.address(), 1);  // No buffer.
  EXPECT_EQ(ibv_wr_complete(qp), EINVAL);

  qp->wr_id = 9;
  start_with(kDepth);
  ASSERT_EQ(ibv_wr_complete(qp), 0);
  EXPECT_EQ(NextCompletion(link.sender.cq).wr_id, 9);
}

TEST_P(Operations, ABatchCopiesInlineDataAtOnce) {
  Loopback link(16);
  ibv_qp_ex* qp = ExtendSender(link);
  std::vector<uint8_t> data = link.sender.memory;
  const std::array<ibv_data_buf, 2> pieces = {{{data.data(), 3}, {&data[3], 5}}};
  ibv_wr_start(qp);
  ibv_wr_rdma_write(qp, link.receiver.mr->rkey, link.receiver.address());
  ibv_wr_set_inline_data_list(qp, pieces.size(), pieces.data());
  ibv_wr_atomic_write(qp, link.receiver.mr->rkey, link.receiver.address() + 8, &data[8]);
  std::ranges::fill(data, 0);
  ASSERT_EQ(ibv_wr_complete(qp), 0);
  EXPECT_EQ(NextCompletion(link.sender.cq).opcode, IBV_WC_RDMA_WRITE);
  EXPECT_EQ(NextCompletion(link.sender.cq).opcode, IBV_WC_ATOMIC_WRITE);
  EXPECT_TRUE(link.Delivered());
}

TEST_P(Operations, AnExtendedCqShowsEachCompletion) {
  Loopback link;
  End& end = link.receiver;
  ibv_cq_init_attr_ex shape{.cqe = 4, .wc_flags = IBV_WC_STANDARD_FLAGS};
  ibv_cq_ex* cq = Made(ibv_create_cq_ex(end.context, &shape));
  end.cq = ibv_cq_ex_to_cq(cq);
  end.qp = Made(end.Create(end.QpRequest()));
  Join(link.sender.qp, end.qp);
  ibv_poll_cq_attr plain{};
  EXPECT_EQ(ibv_start_poll(cq, &plain), ENOENT);
  for (const uint32_t id : {1, 2}) {
    ASSERT_EQ(end.PostReceive(id), 0);
    link.request.imm_data = id;
    ASSERT_EQ(link.Run(IBV_WR_SEND_WITH_IMM), IBV_WC_SUCCESS);
  }
  ASSERT_EQ(ibv_start_poll(cq, &plain), 0);
  EXPECT_EQ(cq->wr_id, 1);
  EXPECT_EQ(ibv_next_poll(cq), 0);
  EXPECT_EQ(ibv_wc_read_imm_data(cq), 2);
  EXPECT_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
  EXPECT_EQ(ibv_wc_read_byte_len(cq), end.memory.size());
  EXPECT_EQ(ibv_wc_read_qp_num(cq), end.qp->qp_num);
  EXPECT_EQ(ibv_next_poll(cq), ENOENT);
  ibv_end_poll(cq);
}

// Memory.

// Gives peers the first `length` bytes of `mr`.
ibv_wc_status Bind(const End& end, ibv_mw* mw, ibv_mr* mr, uint64_t length) {
  ibv_mw_bind bind{.bind_info = {mr, end.address(), length, IBV_ACCESS_REMOTE_WRITE}};
  ibv_send_wr request{.opcode = IBV_WR_BIND_MW, .bind_mw = {mw, mw->rkey, bind.bind_info}};
  EXPECT_EQ(mw->type == IBV_MW_TYPE_1 ? ibv_bind_mw(end.qp, mw, &bind)
                                      : ibv_post_send(end.qp, &request, nullptr),
            0);
  return NextCompletion(end.cq).status;
}

// On a fresh connection, since an error ends one.
ibv_wc_status WriteAnew(Loopback& link, uint32_t rkey, uint32_t length) {
  Join(link.sender.qp, link.receiver.qp);
  link.request.wr.rdma.rkey = rkey;
  link.segment.length = length;
  return link.Write();
}

TEST_P(Operations, AWindowGivesItsRangeUnderItsLatestKeyAndHoldsItsRegion) {
  Loopback link;
  End& end = link.receiver;
  ibv_mw* mw = Made(ibv_alloc_mw(end.pd, IBV_MW_TYPE_1));
  ASSERT_EQ(Bind(end, mw, end.mr, 200), IBV_WC_SUCCESS);
  const uint32_t former_key = mw->rkey;
  ASSERT_EQ(Bind(end, mw, end.mr, 100), IBV_WC_SUCCESS);
  EXPECT_EQ(WriteAnew(link, former_key, 100), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(WriteAnew(link, mw->rkey, 101), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(WriteAnew(link, mw->rkey, 100), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_dereg_mr(end.mr), EBUSY);
  EXPECT_EQ(ibv_rereg_mr(end.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, 0),
            IBV_REREG_MR_ERR_INPUT);
  EXPECT_EQ(ibv_dealloc_mw(mw), 0);
  EXPECT_EQ(ibv_dereg_mr(end.mr), 0);
}

TEST_P(Operations, ABindNeedsARegionThatAllowsAndCoversIt) {
  for (const bool allowed : {false, true}) {
    Loopback link;
    End& end = link.receiver;
    ibv_mr* mr = allowed ? end.mr : Made(ibv_reg_mr(end.pd, end.memory.data(), 8, kWritable));
    EXPECT_EQ(Bind(end, Made(ibv_alloc_mw(end.pd, IBV_MW_TYPE_1)), mr, mr->length + allowed),
              IBV_WC_MW_BIND_ERR);
  }
}

TEST_P(Operations, AType2WindowBelongsToOneQpUntilItIsInvalidated) {
  Loopback link;
  End& end = link.receiver;
  ibv_mw* mw = Made(ibv_alloc_mw(end.pd, IBV_MW_TYPE_2));
  ASSERT_EQ(Bind(end, mw, end.mr, 8), IBV_WC_SUCCESS);
  EXPECT_EQ(WriteAnew(link, mw->rkey, 8), IBV_WC_SUCCESS);
  EXPECT_EQ(Bind(end, mw, end.mr, 8), IBV_WC_MW_BIND_ERR);
  end.qp = Made(end.Create(end.QpRequest()));
  EXPECT_EQ(WriteAnew(link, mw->rkey, 8), IBV_WC_REM_ACCESS_ERR);

  Join(link.sender.qp, end.qp);
  ibv_send_wr invalidate{.opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = mw->rkey};
  ASSERT_EQ(ibv_post_send(end.qp, &invalidate, nullptr), 0);
  ASSERT_EQ(NextCompletion(end.cq).status, IBV_WC_SUCCESS);
  ASSERT_EQ(Bind(end, mw, end.mr, 8), IBV_WC_SUCCESS);
  EXPECT_EQ(WriteAnew(link, mw->rkey, 8), IBV_WC_SUCCESS);
}

TEST_P(Operations, AFailedReregistrationLeavesTheRegionAsItWas) {
  Loopback link;
  ibv_mr* mr = link.receiver.mr;
  const auto error_of = [&](int flags, ibv_pd* pd, int access) {
    return ibv_rereg_mr(mr, flags, pd, nullptr, 8, access) == IBV_REREG_MR_ERR_INPUT ? errno : 0;
  };
  EXPECT_EQ(error_of(IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, 0), EFAULT);
  EXPECT_EQ(error_of(IBV_REREG_MR_CHANGE_ACCESS, nullptr, IBV_ACCESS_REMOTE_WRITE), EINVAL);
  EXPECT_EQ(error_of(IBV_REREG_MR_CHANGE_PD, link.sender.pd, 0), EINVAL);
  EXPECT_EQ(link.Write(), IBV_WC_SUCCESS);
  ibv_pd* newer = Made(ibv_alloc_pd(mr->context));
  EXPECT_EQ(error_of(IBV_REREG_MR_CHANGE_PD, newer, 0), 0);
  EXPECT_EQ(ibv_dealloc_pd(newer), EBUSY);
}

TEST_P(Operations, OnDemandPagesMayGoInTheMiddleOfAnOperation) {
  constexpr uint32_t kSize = 64 * kMtu;
  Loopback link(kSize);
  void* pages = mmap(nullptr, kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const ibv_mr* mr =
      Made(ibv_reg_mr(link.receiver.pd, pages, kSize, kAllAccess | IBV_ACCESS_ON_DEMAND));
  link.request.wr.rdma.remote_addr = reinterpret_cast<uintptr_t>(pages);
  std::jthread flicker([&](const std::stop_token& stop) {
    for (int turn = 0; !stop.stop_requested(); ++turn) {
      mprotect(pages, kSize, turn % 2 == 0 ? PROT_READ | PROT_WRITE : PROT_NONE);
      std::this_thread::sleep_for(std::chrono::microseconds(turn % 50));
    }
  });
  for (int round = 0; round < 400; ++round) {
    link.request.opcode = round % 2 == 0 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
    const ibv_wc_status status = WriteAnew(link, mr->rkey, kSize);
    ASSERT_TRUE(status == IBV_WC_SUCCESS || status == IBV_WC_REM_ACCESS_ERR) << status;
  }
  flicker = {};
  munmap(pages, kSize);
}

TEST_P(Operations, ACancelledThreadLeavesNoMessageHalfTaken) {
  Loopback link(8);
  ASSERT_EQ(link.receiver.PostReceive(1), 0);
  ASSERT_EQ(link.receiver.PostReceive(2), 0);
  ASSERT_EQ(ibv_req_notify_cq(link.receiver.cq, 0), 0);
  std::thread([&] {
    pthread_cancel(pthread_self());
    link.Run(IBV_WR_SEND);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  }).join();
  ASSERT_TRUE(Readable(link.receiver.channel->fd, kPatience));
  EXPECT_EQ(NextCompletion(link.receiver.cq).wr_id, 1);
  EXPECT_EQ(link.sender.Count("tx_messages"), 1);
  EXPECT_TRUE(link.receiver.Idle());
}

// Its events come at once, late, and through the descriptor, so each way of waiting follows each.
TEST_P(Operations, EveryEventComesHoweverTheProgramWaits) {
  Loopback link(8);
  for (uint32_t round = 0; round < 150; ++round) {
    ASSERT_EQ(ibv_req_notify_cq(link.sender.cq, 0), 0);
    link.request.wr_id = round;
    std::jthread late;
    if (round % 7 == 3) {
      late = std::jthread([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        EXPECT_EQ(link.Post(), 0);
      });
    } else {
      ASSERT_EQ(link.Post(), 0);
    }
    ASSERT_TRUE(round % 5 != 0 || Readable(link.sender.channel->fd, kPatience));
    ibv_cq* cq = nullptr;
    void* cq_context = nullptr;
    ASSERT_EQ(ibv_get_cq_event(link.sender.channel, &cq, &cq_context), 0);
    ibv_ack_cq_events(cq, 1);
    ASSERT_EQ(NextCompletion(cq).wr_id, round);
  }
}

TEST_P(Operations, APostAfterABatchOfCompletionsGoesWithNoFurtherPoll) {
  for (const bool destroys : {false, true}) {
    Loopback link(8);
    std::array<ibv_wc, 6> completions;
    for (size_t i = 0; i < completions.size(); ++i) ASSERT_EQ(link.Post(), 0);
    ASSERT_TRUE(Eventually([&] { return link.sender.Count("tx_messages") == completions.size(); }));
    ASSERT_EQ(ibv_poll_cq(link.sender.cq, completions.size(), completions.data()), 6);
    link.request.wr.rdma.remote_addr += 1;
    link.segment.length = 1;
    ASSERT_EQ(link.Post(), 0);
    ASSERT_TRUE(!destroys || ibv_destroy_qp(link.sender.qp) == 0);
    EXPECT_TRUE(Eventually([&] { return std::atomic_ref(link.receiver.memory[1]) == 1; }));
  }
}

TEST_P(Operations, AnOnDemandRegionFollowsTheMappings) {
  constexpr int kAccess = kWritable | IBV_ACCESS_ON_DEMAND;
  Loopback link(kMtu);
  ibv_pd* pd = link.receiver.pd;
  void* page = mmap(nullptr, kMtu, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  link.request.wr.rdma.remote_addr = reinterpret_cast<uintptr_t>(page);
  for (const ibv_mr* mr : {Made(ibv_reg_mr(pd, page, kMtu, kAccess)),
                           Made(ibv_reg_mr(pd, nullptr, SIZE_MAX, kAccess))}) {
    ibv_sge range{link.request.wr.rdma.remote_addr, kMtu, mr->lkey};
    const auto prefetch = [&] {
      return ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
                           &range, 1);
    };
    mprotect(page, kMtu, PROT_READ);
    EXPECT_EQ(prefetch(), EFAULT);
    EXPECT_EQ(WriteAnew(link, mr->rkey, kMtu), IBV_WC_REM_ACCESS_ERR);

    mprotect(page, kMtu, PROT_READ | PROT_WRITE);
    madvise(page, kMtu, MADV_DONTNEED);
    EXPECT_EQ(prefetch(), 0);
    uint8_t resident = 0;
    mincore(page, 1, &resident);
    EXPECT_EQ(resident & 1, 1);
    EXPECT_EQ(WriteAnew(link, mr->rkey, kMtu), IBV_WC_SUCCESS);
    EXPECT_EQ(std::memcmp(page, link.sender.memory.data(), kMtu), 0);
  }
  munmap(page, kMtu);
}

TEST_P(Operations, AParentDomainSharesTheKeysOfItsPd) {
  Loopback link;
  End& end = link.receiver;
  ibv_td_init_attr plain{};
  ibv_parent_domain_init_attr request{.pd = end.pd, .td = Made(ibv_alloc_td(end.context, &plain))};
  end.pd = Made(ibv_alloc_parent_domain(end.context, &request));
  end.qp = Made(end.Create(end.QpRequest()));
  EXPECT_EQ(WriteAnew(link, end.mr->rkey, 8), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_dealloc_td(request.td), EBUSY);
}

}  // namespace
}  // namespace spraynic::testing
