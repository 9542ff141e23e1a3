// Verbs from many threads, on the transport and queues that the environment names.
#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <semaphore>

#include "lib/runtime/counter_page.h"
#include "tests/threads/together.h"
#include "tests/verbs/loopback.h"

namespace spraynic::testing {
namespace {

constexpr uint32_t kEach = 40, kMessages = kThreads * kEach;
constexpr uint32_t kMessageSize = kMtu + 100;

// Makes, changes and destroys one of everything beside the objects of `end`.
void Churn(const End& end) {
  std::vector<uint8_t> memory(kMtu);
  ibv_pd* pd = Made(ibv_alloc_pd(end.context));
  ibv_mr* mr = Made(ibv_reg_mr(end.pd, memory.data(), memory.size(), kWritable));
  EXPECT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd, nullptr, 0, 0), 0);
  ibv_mw* window = Made(ibv_alloc_mw(end.pd, IBV_MW_TYPE_1));
  ibv_qp_attr path = Towards(GidOf(end.context), 0);
  ibv_ah* ah = Made(ibv_create_ah(end.pd, &path.ah_attr));
  ibv_cq* cq = Made(ibv_create_cq(end.context, 4, nullptr, end.channel, 0));
  EXPECT_EQ(ibv_resize_cq(cq, 8), 0);
  ibv_qp* qp = Made(end.Create(end.QpRequest()));
  Join(qp, qp);
  ibv_port_attr port{};
  EXPECT_EQ(ibv_query_port(end.context, 1, &port), 0);
  EXPECT_EQ(AttributesOf(qp).qp_state, IBV_QPS_RTS);
  EXPECT_THAT((std::array{ibv_destroy_qp(qp), ibv_destroy_cq(cq), ibv_destroy_ah(ah),
                          ibv_dealloc_mw(window), ibv_dereg_mr(mr), ibv_dealloc_pd(pd)}),
              ::testing::Each(0));
}

// Message N is a write with immediate N, from place N of the sender to place N of the receiver.
// Meanwhile the fabric loses and reorders frames, and other threads make objects and watch.
class ThreadedVerbs : public ::testing::Test {
 protected:
  ThreadedVerbs() {
    Must(Must(LocalFabric::Open(kDefaultFabric))->EditImpairments([](FabricConfig& config) {
      config.impairments.loss = 0.005;
      config.impairments.reorder = 0.02;
      return absl::OkStatus();
    }));
  }

  static void ConnectQuickly(ibv_qp* one, ibv_qp* other) {
    for (const auto& [from, to] : {std::pair(one, other), std::pair(other, one)}) {
      ibv_qp_attr attributes = Towards(GidOf(to->context), to->qp_num);
      attributes.timeout = 16;
      Connect(from, attributes);
    }
  }

  static int Post(const Loopback& link, ibv_qp* qp, uint32_t number) {
    ibv_sge segment{link.sender.address() + number * kMessageSize, kMessageSize,
                    link.sender.mr->lkey};
    ibv_send_wr request{.wr_id = number,
                        .sg_list = &segment,
                        .num_sge = 1,
                        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                        .imm_data = number};
    request.wr.rdma = {link.receiver.address() + number * kMessageSize, link.receiver.mr->rkey};
    return ibv_post_send(qp, &request, nullptr);
  }

  static void CheckArrival(const Loopback& link, const ibv_wc& completion) {
    ASSERT_EQ(completion.status, IBV_WC_SUCCESS);
    const size_t start = completion.imm_data * kMessageSize;
    EXPECT_TRUE(std::ranges::equal(std::span(link.sender.memory).subspan(start, kMessageSize),
                                   std::span(link.receiver.memory).subspan(start, kMessageSize)));
  }

  static std::array<std::jthread, 3> Disturb(const Loopback& link) {
    return {Meanwhile([&] { Churn(link.sender); }), Meanwhile([&] { Churn(link.receiver); }),
            Meanwhile([] {
              EXPECT_THAT(Must(CounterPage::InspectAll({}, kSecond)),
                          ::testing::Not(::testing::IsEmpty()));
            })};
  }

  // The sanitizer cannot see that a completion on one queue follows a write by another, since each
  // maps the ring between them at its own address. Taking the lock of the second shows it.
  static void FollowNicOf(const End& end) { AttributesOf(end.qp); }

  static void ShareOneQp() {
    const Loopback link(kMessages * kMessageSize);
    ConnectQuickly(link.sender.qp, link.receiver.qp);
    for (int thread = 0; thread < kThreads; ++thread) ASSERT_EQ(link.receiver.PostReceive(), 0);
    const auto others = Disturb(link);
    Together(kThreads, [&](int thread) {
      for (uint32_t turn = 0; turn < kEach; ++turn) {
        ASSERT_EQ(Post(link, link.sender.qp, thread * kEach + turn), 0);
        ASSERT_EQ(NextCompletion(link.sender.cq).status, IBV_WC_SUCCESS);
        CheckArrival(link, NextCompletion(link.receiver.cq));
        ASSERT_EQ(link.receiver.PostReceive(), 0);
      }
    });
    EXPECT_TRUE(link.Delivered());
  }
};

TEST_F(ThreadedVerbs, ShareOneQpAndItsCqs) { ShareOneQp(); }

using ThreadedPollingCore = ThreadedVerbs;

TEST_F(ThreadedPollingCore, ShareOneQpAndItsCqs) {
  setenv("SPRAYNIC_POLL_CORES", std::to_string(sched_getcpu()).c_str(), 1);
  ShareOneQp();
  unsetenv("SPRAYNIC_POLL_CORES");
}

TEST_F(ThreadedVerbs, ShareAnSrqAndSleepOnOneChannel) {
  const Loopback link(kMessages * kMessageSize);
  const End& receiver = link.receiver;
  ibv_srq_init_attr shape{.attr = {.max_wr = kThreads, .max_sge = 1}};
  ibv_srq* srq = Made(ibv_create_srq(receiver.pd, &shape));
  for (int thread = 0; thread < kThreads; ++thread) ASSERT_EQ(receiver.PostReceive(0, srq), 0);
  const auto others = Disturb(link);
  Together(kThreads, [&](int thread) {
    // Each event is for one completion, of whichever thread's CQ.
    ibv_qp_init_attr_ex request = receiver.QpRequest();
    std::binary_semaphore checked(0);
    request.recv_cq = Made(ibv_create_cq(receiver.context, 2, &checked, receiver.channel, 0));
    request.srq = srq;
    ibv_qp *to = Made(receiver.Create(request)),
           *from = Made(link.sender.Create(link.sender.QpRequest()));
    ConnectQuickly(from, to);
    for (uint32_t turn = 0; turn < kEach; ++turn) {
      ASSERT_EQ(ibv_req_notify_cq(request.recv_cq, 0), 0);
      ASSERT_EQ(Post(link, from, thread * kEach + turn), 0);
      ibv_cq* notified = nullptr;
      void* owner = nullptr;
      ASSERT_EQ(ibv_get_cq_event(receiver.channel, &notified, &owner), 0);
      CheckArrival(link, NextCompletion(notified));
      ASSERT_EQ(receiver.PostReceive(0, srq), 0);
      static_cast<std::binary_semaphore*>(owner)->release();
      ibv_ack_cq_events(notified, 1);
      ASSERT_EQ(NextCompletion(link.sender.cq).status, IBV_WC_SUCCESS);
      checked.acquire();
    }
    EXPECT_EQ(ibv_destroy_qp(to), 0);
    EXPECT_EQ(ibv_destroy_cq(request.recv_cq), 0);
  });
  EXPECT_TRUE(link.Delivered());
}

TEST_F(ThreadedVerbs, ShareTheExtendedInterfaces) {
  const Loopback link(kMessages * kMessageSize);
  ibv_cq_init_attr_ex shape{.cqe = kDepth};
  ibv_cq_ex* cq = Made(ibv_create_cq_ex(link.sender.context, &shape));
  ibv_qp_init_attr_ex request = link.sender.QpRequest();
  request.send_cq = ibv_cq_ex_to_cq(cq);
  request.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  request.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(Made(link.sender.Create(request)));
  ConnectQuickly(&qp->qp_base, link.receiver.qp);
  std::vector<int> completed(kMessages);
  Together(kThreads, [&](int thread) {
    for (uint32_t number = thread; number < kMessages; number += kThreads) {
      ibv_wr_start(qp);
      qp->wr_id = number;
      ibv_wr_rdma_write(qp, link.receiver.mr->rkey,
                        link.receiver.address() + number * kMessageSize);
      ibv_wr_set_sge(qp, link.sender.mr->lkey, link.sender.address() + number * kMessageSize,
                     kMessageSize);
      ASSERT_EQ(ibv_wr_complete(qp), 0);
      for (ibv_poll_cq_attr plain{}; ibv_start_poll(cq, &plain) != 0;) std::this_thread::yield();
      completed[cq->wr_id] += cq->status == IBV_WC_SUCCESS ? 1 : 0;
      ibv_end_poll(cq);
    }
  });
  EXPECT_THAT(completed, ::testing::Each(1));
  FollowNicOf(link.receiver);
  EXPECT_TRUE(link.Delivered());
}

// MRC refuses all three.
TEST_F(ThreadedVerbs, SendReadAndAddWhereTheTransportCan) {
  const Loopback link(kMessages * sizeof(uint64_t));
  ibv_device_attr device{};
  ASSERT_EQ(ibv_query_device(link.sender.context, &device), 0);
  const bool offered = device.atomic_cap != IBV_ATOMIC_NONE;
  ConnectQuickly(link.sender.qp, link.receiver.qp);
  const auto others = Disturb(link);
  Together(kThreads, [&](int thread) {
    for (uint32_t number = thread; number < kMessages; number += kThreads) {
      ibv_sge segment{link.sender.address() + number * sizeof(uint64_t), sizeof(uint64_t),
                      link.sender.mr->lkey};
      ibv_send_wr add{.sg_list = &segment, .num_sge = 1, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD};
      add.wr.atomic = {link.receiver.address(), 1, 0, link.receiver.mr->rkey};
      ibv_send_wr read{.next = &add, .sg_list = &segment, .num_sge = 1, .opcode = IBV_WR_RDMA_READ};
      read.wr.rdma = {link.receiver.address(), link.receiver.mr->rkey};
      ibv_send_wr send{.next = &read, .opcode = IBV_WR_SEND};
      if (offered) link.receiver.PostReceive();
      ASSERT_EQ(ibv_post_send(link.sender.qp, &send, nullptr), offered ? 0 : EOPNOTSUPP);
      if (!offered) return;
      for (ibv_cq* cq : {link.sender.cq, link.sender.cq, link.sender.cq, link.receiver.cq}) {
        ASSERT_EQ(NextCompletion(cq).status, IBV_WC_SUCCESS);
      }
    }
  });
  FollowNicOf(link.receiver);
  EXPECT_EQ(LoadRaw<uint64_t>(link.receiver.memory.data()), offered ? kMessages : 0);
}

TEST_F(ThreadedVerbs, DestroyQpsAndRegionsUnderTrafficAndTheirEvents) {
  const Loopback link(kMessages * kMessageSize);
  const End& receiver = link.receiver;
  ASSERT_EQ(fcntl(receiver.context->async_fd, F_SETFL, O_NONBLOCK), 0);
  const auto take_events = [&] {
    for (ibv_async_event event{}; ibv_get_async_event(receiver.context, &event) == 0;) {
      EXPECT_EQ(event.element.qp->context, receiver.context);
      ibv_ack_async_event(&event);
    }
  };
  const std::array takers = {Meanwhile(take_events), Meanwhile(take_events)};
  Together(kThreads, [&](int) {
    for (uint32_t turn = 0; turn < kEach / 2; ++turn) {
      std::vector<uint8_t> target(8 * kMtu);
      ibv_mr* region = Made(ibv_reg_mr(receiver.pd, target.data(), target.size(), kWritable));
      ibv_qp_init_attr_ex request = link.sender.QpRequest();
      request.send_cq =
          Made(ibv_create_cq(link.sender.context, kDepth, nullptr, link.sender.channel, 0));
      ibv_qp *from = Made(link.sender.Create(request)),
             *to = Made(receiver.Create(receiver.QpRequest()));
      ConnectQuickly(from, to);
      ibv_sge segment{link.sender.address(), 8 * kMtu, link.sender.mr->lkey};
      ibv_send_wr write{.sg_list = &segment, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
      write.wr.rdma = {reinterpret_cast<uintptr_t>(target.data()), region->rkey};
      ASSERT_EQ(ibv_req_notify_cq(request.send_cq, 0), 0);
      for (int count = 0; count < 4; ++count) ASSERT_EQ(ibv_post_send(from, &write, nullptr), 0);
      ASSERT_EQ(ibv_dereg_mr(region), 0);
      std::ranges::fill(target, 0);  // The NIC has let go of it.
      if (turn % 2 == 0) NextCompletion(request.send_cq);
      EXPECT_THAT(
          (std::array{ibv_destroy_qp(to), ibv_destroy_qp(from), ibv_destroy_cq(request.send_cq)}),
          ::testing::Each(0));
      EXPECT_EQ(std::ranges::count(target, 0), target.size());
    }
  });
}

TEST_F(ThreadedVerbs, OpenAndCloseTheDevice) {
  Together(kThreads, [](int thread) {
    for (int turn = 0; turn < 6; ++turn) {
      std::this_thread::sleep_for(std::chrono::milliseconds(turn * thread));
      const Loopback link(kMessageSize);
      ConnectQuickly(link.sender.qp, link.receiver.qp);
      ASSERT_EQ(link.receiver.PostReceive(), 0);
      ASSERT_EQ(Post(link, link.sender.qp, 0), 0);
      CheckArrival(link, NextCompletion(link.receiver.cq));
    }
  });
}

}  // namespace
}  // namespace spraynic::testing
