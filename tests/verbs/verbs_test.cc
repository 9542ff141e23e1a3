#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <set>
#include <thread>

#include "drivers/local/local_fabric.h"
#include "lib/runtime/counter_page.h"
#include "tests/support/status.h"
#include "tests/verbs/loopback.h"

namespace spraynic::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::internal::CaptureStderr;
using ::testing::internal::GetCapturedStderr;

class Mrc : public Verbs {
 protected:
  Mrc() { setenv("SPRAYNIC_TRANSPORT", "mrc", 1); }
};

class Writes : public Verbs, public ::testing::WithParamInterface<const char*> {
 protected:
  Writes() { setenv("SPRAYNIC_TRANSPORT", GetParam(), 1); }

  static bool On(const char* transport) { return std::strcmp(GetParam(), transport) == 0; }
};

INSTANTIATE_TEST_SUITE_P(, Writes, ::testing::Values("uet", "roce", "mrc"),
                         [](const auto& test) { return test.param; });

size_t OpenDevices() { return Must(CounterPage::ReadAll()).size(); }

TEST_P(Writes, CrossBetweenTheQueuesOfOneHost) {
  setenv("SPRAYNIC_QUEUES", "2", 1);
  Loopback pair;
  unsetenv("SPRAYNIC_QUEUES");
  EXPECT_EQ(pair.Write(), IBV_WC_SUCCESS);
  EXPECT_TRUE(pair.Delivered());
  EXPECT_EQ(pair.sender.Count("rx_messages"), 0);
  EXPECT_THAT(GidOf(pair.sender.context).raw,
              ::testing::ElementsAreArray(GidOf(pair.receiver.context).raw));
}

TEST_P(Writes, CompleteOnAPollingCore) {
  setenv("SPRAYNIC_POLL_CORES", std::to_string(sched_getcpu()).c_str(), 1);
  Loopback pair;
  unsetenv("SPRAYNIC_POLL_CORES");
  for (int i = 0; i < 10; ++i) ASSERT_EQ(pair.Write(), IBV_WC_SUCCESS);
  EXPECT_TRUE(pair.Delivered());
}

TEST_F(Verbs, ContextsShareOneDeviceThatOpensLateAndClosesWithTheLast) {
  ibv_device** list = ibv_get_device_list(nullptr);
  EXPECT_STREQ(ibv_get_device_name(list[0]), "spray0");
  EXPECT_EQ(list[1], nullptr);
  ibv_free_device_list(list);
  EXPECT_TRUE(std::filesystem::is_empty(directory_.path()));

  ibv_context* first = Made(OpenDevice());
  ibv_context* second = Made(OpenDevice());
  EXPECT_EQ(OpenDevices(), 1);
  ibv_close_device(first);
  EXPECT_EQ(OpenDevices(), 1);
  ibv_close_device(second);
  EXPECT_EQ(OpenDevices(), 0);
}

TEST_F(Verbs, SaysWhyTheDeviceDoesNotOpen) {
  setenv("SPRAYNIC_FABRIC", "absent", 1);
  CaptureStderr();
  EXPECT_EQ(OpenDevice(), nullptr);
  EXPECT_EQ(errno, ENODEV);
  EXPECT_THAT(GetCapturedStderr(), HasSubstr("absent"));
}

TEST_F(Verbs, HasAGidOfEachFamilyAndOnePartition) {
  const End end(1);
  std::array<ibv_gid_entry, 4> table;
  ASSERT_EQ(ibv_query_gid_table(end.context, table.data(), table.size(), 0), 2);
  EXPECT_EQ(table[0].gid.raw[10], 0xff);
  EXPECT_EQ(table[1].gid.raw[0], 0xfd);
  EXPECT_EQ(table[1].gid_type, IBV_GID_TYPE_ROCE_V2);
  EXPECT_EQ(ibv_query_gid_table(end.context, table.data(), 1, 0), -EINVAL);
  EXPECT_EQ(ibv_query_gid_ex(end.context, 1, 2, table.data(), 0), EINVAL);
  EXPECT_EQ(ibv_get_pkey_index(end.context, 1, 0xffff), 0);
  ibv_port_attr port;
  EXPECT_EQ(ibv_query_port(end.context, 2, &port), EINVAL);
}

TEST_P(Writes, WritesExactlyTheBytesAskedFor) {
  UseReorderingFabric();
  for (const uint32_t size : {0U, 1U, kMtu - 1, kMtu, kMtu + 1}) {
    Loopback link;
    link.segment.length = size;
    ASSERT_EQ(link.Write(), IBV_WC_SUCCESS) << size;
    std::fill(link.sender.memory.begin() + size, link.sender.memory.end(), 0);
    EXPECT_TRUE(link.Delivered()) << size;
  }
}

// This is how programs wait for a write.
TEST_P(Writes, TheLastByteLandsLast) {
  UseReorderingFabric();
  Loopback link(8 << 20);
  std::jthread watcher([&](const std::stop_token& stop) {
    const std::atomic_ref last(link.receiver.memory.back());
    while (last.load() == 0 && !stop.stop_requested()) std::this_thread::yield();
    // From the end, where a late packet would be.
    for (size_t at = link.sender.memory.size(); at != 0; at -= kMtu) {
      ASSERT_EQ(link.receiver.memory[at - kMtu], link.sender.memory[at - kMtu]) << at;
    }
  });
  EXPECT_EQ(link.Write(), IBV_WC_SUCCESS);
  EXPECT_TRUE(link.Delivered());
  EXPECT_GT(link.receiver.Count(On("roce") ? "drop_out_of_sequence" : "rx_out_of_order"), 0);
  EXPECT_EQ(ibv_query_qp_data_in_order(link.receiver.qp, IBV_WR_RDMA_WRITE, 0), 0);
}

TEST_P(Writes, ARegionMayBeNamedByAnotherAddress) {
  Loopback link;
  std::vector<uint8_t>& memory = link.receiver.memory;
  const ibv_mr* mr = Made(ibv_reg_mr_iova2(link.receiver.pd, memory.data(), memory.size(), 0x1000,
                                           kWritable | IBV_ACCESS_RELAXED_ORDERING));
  link.request.wr.rdma = {0x1000, mr->rkey};
  EXPECT_EQ(link.Write(), IBV_WC_SUCCESS);
  EXPECT_TRUE(link.Delivered());
}

void RegisterAgain(Loopback& link, ibv_pd* pd, unsigned access) {
  End& end = link.receiver;
  link.request.wr.rdma.rkey =
      Made(ibv_reg_mr_iova2(pd, end.memory.data(), end.memory.size(), end.address(), access))->rkey;
}

TEST_P(Writes, AForbiddenWriteFailsAndChangesNoByte) {
  const std::map<std::string, std::function<void(Loopback&)>> mistakes = {
      {"key", [](Loopback& link) { ++link.request.wr.rdma.rkey; }},
      {"before", [](Loopback& link) { --link.request.wr.rdma.remote_addr; }},
      {"beyond", [](Loopback& link) { ++link.request.wr.rdma.remote_addr; }},
      {"rights",
       [](Loopback& link) { RegisterAgain(link, link.receiver.pd, IBV_ACCESS_LOCAL_WRITE); }},
      {"domain",
       [](Loopback& link) { RegisterAgain(link, ibv_alloc_pd(link.receiver.context), kWritable); }},
      {"deregistered", [](Loopback& link) { ibv_dereg_mr(link.receiver.mr); }}};
  for (const auto& [name, make_mistake] : mistakes) {
    SCOPED_TRACE(name);
    Loopback link;
    make_mistake(link);
    EXPECT_EQ(link.Write(), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(link.Untouched());
    EXPECT_EQ(link.Write(), IBV_WC_WR_FLUSH_ERR);

    const ibv_async_event event = NextEvent(link.receiver.context);
    EXPECT_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
    EXPECT_EQ(event.element.qp, link.receiver.qp);
    EXPECT_EQ(ibv_destroy_qp(link.receiver.qp), 0);
  }
}

TEST_P(Writes, AWrongLocalKeyIsALocalError) {
  Loopback link;
  ++link.segment.lkey;
  EXPECT_EQ(link.Write(), IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(link.Untouched());
}

TEST_F(Verbs, RegistrationChecksTheMappingsWithoutTouchingThem) {
  const End end(1);
  for (const size_t size : {size_t{8192}, size_t{1} << 30}) {
    auto* start = static_cast<uint8_t*>(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    const auto error_for = [&](unsigned access) {
      return ibv_reg_mr_iova2(end.pd, start, size, 0, access) == nullptr ? errno : 0;
    };
    EXPECT_EQ(error_for(kWritable), 0);
    EXPECT_EQ(error_for(IBV_ACCESS_REMOTE_WRITE), EINVAL);
    uint8_t resident = 0;
    mincore(start + size / 2, 1, &resident);
    EXPECT_TRUE(size == 8192 || (resident & 1) == 0);
    mprotect(start + size - 4096, 4096, PROT_READ);
    EXPECT_EQ(error_for(kWritable), EFAULT);
    EXPECT_EQ(error_for(0), 0);
    munmap(start + size - 4096, 4096);
    EXPECT_EQ(error_for(0), EFAULT);
    EXPECT_EQ(error_for(IBV_ACCESS_ON_DEMAND), 0);
    munmap(start, size - 4096);
  }
}

TEST_F(Verbs, KeysFollowNoPatternAndDifferEachTime) {
  constexpr int kKeys = 64;
  std::set<uint32_t> keys;
  int changed_bits = 0;
  for (int opening = 0; opening < 2; ++opening) {
    End end(1);
    for (uint32_t count = 0, former = end.mr->rkey; count < kKeys; ++count) {
      const uint32_t key = Made(ibv_reg_mr(end.pd, end.memory.data(), 1, 0))->rkey;
      changed_bits += std::popcount(key ^ std::exchange(former, key));
      keys.insert(key);
    }
  }
  EXPECT_GE(keys.size(), 2 * kKeys - 1);
  EXPECT_NEAR(changed_bits / (2.0 * kKeys), 16, 2);
}

TEST_F(Mrc, AnOpcodeThatMrcLacksIsRefusedOnceAloudAndTheQpGoesOn) {
  Loopback link;
  ibv_send_wr read{.opcode = IBV_WR_RDMA_READ};
  link.request.next = &read;
  CaptureStderr();
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_EQ(link.Post(), EOPNOTSUPP);
    EXPECT_EQ(link.refused, &read);
    EXPECT_EQ(NextCompletion(link.sender.cq).status, IBV_WC_SUCCESS);
  }
  const std::string log = GetCapturedStderr();
  EXPECT_THAT(log, HasSubstr("MRC does not have RDMA Read"));
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
}

TEST_F(Mrc, PromisesNoOperationThatItLacks) {
  const End end(1);
  ibv_device_attr device;
  ASSERT_EQ(ibv_query_device(end.context, &device), 0);
  EXPECT_EQ(device.atomic_cap, IBV_ATOMIC_NONE);
  ibv_qp_init_attr_ex request = end.QpRequest();
  request.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  request.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
  EXPECT_EQ(ErrorOf(end.Create(request)), 0);
  request.send_ops_flags |= IBV_QP_EX_WITH_SEND;
  EXPECT_EQ(ErrorOf(end.Create(request)), EOPNOTSUPP);
}

TEST_P(Writes, AFullQueueIsRefusedQuietlyAndTheErrorStateFlushesIt) {
  Loopback link;
  ibv_destroy_qp(link.receiver.qp);
  for (; link.request.wr_id < kDepth; ++link.request.wr_id) ASSERT_EQ(link.Post(), 0);
  CaptureStderr();
  EXPECT_EQ(link.Post(), ENOMEM);
  EXPECT_EQ(GetCapturedStderr(), "");

  ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
  ASSERT_EQ(ibv_modify_qp(link.sender.qp, &error, IBV_QP_STATE), 0);
  for (uint64_t id = 0; id < kDepth; ++id) {
    const ibv_wc completion = NextCompletion(link.sender.cq);
    EXPECT_EQ(completion.wr_id, id);
    EXPECT_EQ(completion.status, IBV_WC_WR_FLUSH_ERR);
  }
}

TEST_P(Writes, AGidThatNothingAnswersGivesAnError) {
  Loopback link;
  for (const int changed_byte : {15, 12}) {  // An empty host, and an address outside the fabric.
    ibv_gid nobody = GidOf(link.sender.context);
    nobody.raw[changed_byte] += 40;
    ibv_qp_attr attributes = Towards(nobody, 100);
    attributes.timeout = 10;
    Connect(link.sender.qp, attributes);
    EXPECT_EQ(link.Write(), IBV_WC_RETRY_EXC_ERR);
  }
}

TEST_F(Verbs, WhatIsInUseCannotBeDestroyed) {
  const End end(1);
  EXPECT_EQ(ibv_destroy_comp_channel(end.channel), EBUSY);
  EXPECT_EQ(ibv_destroy_cq(end.cq), EBUSY);
  EXPECT_EQ(ibv_destroy_qp(end.qp), 0);
  EXPECT_EQ(ibv_dealloc_pd(end.pd), EBUSY);
  EXPECT_EQ(ibv_dereg_mr(end.mr), 0);
  EXPECT_EQ(ibv_dealloc_pd(end.pd), 0);
  EXPECT_EQ(ibv_destroy_cq(end.cq), 0);
  EXPECT_EQ(ibv_destroy_comp_channel(end.channel), 0);
}

TEST_F(Verbs, WhatIsNotOfferedSaysSo) {
  const End end(1);
  EXPECT_EQ(ErrorOf(end.Create(end.QpRequest(IBV_QPT_RAW_PACKET))), EOPNOTSUPP);
  ibv_srq_init_attr_ex matching{.attr = {1, 1},
                                .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
                                .srq_type = IBV_SRQT_TM,
                                .pd = end.pd};
  EXPECT_EQ(ErrorOf(ibv_create_srq_ex(end.context, &matching)), EOPNOTSUPP);
  ibv_cq_init_attr_ex stamped{.cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
  EXPECT_EQ(ErrorOf(ibv_create_cq_ex(end.context, &stamped)), EOPNOTSUPP);
  EXPECT_EQ(ErrorOf(ibv_reg_dmabuf_mr(end.pd, 0, 1, 0, -1, 0)), EOPNOTSUPP);
  EXPECT_EQ(ErrorOf(ibv_qp_to_qp_ex(end.qp)), EOPNOTSUPP);
}

TEST_P(Writes, AnImmediateWakesABlockedReceiver) {
  Loopback link;
  ibv_recv_wr receive{.wr_id = 7};
  ASSERT_EQ(ibv_post_recv(link.receiver.qp, &receive, nullptr), 0);
  ASSERT_EQ(ibv_req_notify_cq(link.receiver.cq, 0), 0);
  link.request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  link.request.imm_data = 0x01020304;
  ASSERT_EQ(link.Post(), 0);

  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  ASSERT_EQ(ibv_get_cq_event(link.receiver.channel, &cq, &cq_context), 0);
  EXPECT_EQ(cq_context, &link.receiver);
  const ibv_wc completion = NextCompletion(cq);
  EXPECT_EQ(completion.wr_id, 7);
  EXPECT_EQ(completion.imm_data, 0x01020304);
  EXPECT_TRUE(link.Delivered());

  ibv_destroy_qp(link.receiver.qp);
  std::atomic<bool> acknowledged = false;
  const std::jthread acknowledger([&] {
    usleep(20'000);
    acknowledged = true;
    ibv_ack_cq_events(cq, 1);
  });
  EXPECT_EQ(ibv_destroy_cq(cq), 0);
  EXPECT_TRUE(acknowledged);
}

TEST_F(Verbs, DescriptorsAreReadableOnlyWhileTheyHoldAnEvent) {
  Loopback link;
  const End& end = link.sender;
  for (const int fd : {end.channel->fd, end.context->async_fd}) fcntl(fd, F_SETFL, O_NONBLOCK);
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  ibv_async_event event;
  ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_get_cq_event(end.channel, &cq, &cq_context), -1);
  EXPECT_EQ(errno, EAGAIN);
  EXPECT_EQ(ibv_get_async_event(end.context, &event), -1);
  EXPECT_EQ(errno, EAGAIN);

  ibv_req_notify_cq(end.cq, 0);
  ASSERT_EQ(link.Post(), 0);
  EXPECT_TRUE(Readable(end.channel->fd, kPatience));
  ibv_destroy_qp(end.qp);
  ibv_destroy_cq(end.cq);
  EXPECT_FALSE(Readable(end.channel->fd));
}

TEST_P(Writes, AnOverrunCqRaisesAnEventAndThenFailsToPoll) {
  Loopback link(1);
  ibv_cq* cq = link.sender.cq;
  for (uint64_t sent = 1; sent <= cq->cqe + 1U; ++sent) {
    ASSERT_EQ(link.Post(), 0);
    Eventually([&] {
      return link.sender.Count("tx_messages") == sent || Readable(cq->context->async_fd);
    });
  }
  EXPECT_EQ(NextEvent(cq->context).event_type, IBV_EVENT_CQ_ERR);
  std::vector<ibv_wc> completions(cq->cqe + 1);
  EXPECT_EQ(ibv_poll_cq(cq, completions.size(), completions.data()), cq->cqe);
  EXPECT_LT(ibv_poll_cq(cq, 1, completions.data()), 0);
}

void WriteOnALinkOfItsOwn() {
  Loopback link;
  for (int round = 0; round < 100; ++round) {
    link.sender.memory[round] = round;
    ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
    ASSERT_TRUE(link.Delivered());
  }
}

TEST_P(Writes, ThreadsOpenWriteAndCloseTogether) {
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) thread = std::jthread(WriteOnALinkOfItsOwn);
}

TEST_P(Writes, AForkedChildGetsItsOwnDeviceAndLeavesItsParentsAlone) {
  Loopback link;
  const ibv_gid parent_gid = GidOf(link.sender.context);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_EQ(link.Post(), EIO);
    EXPECT_EQ(ibv_destroy_qp(link.sender.qp), 0);
    EXPECT_EQ(ibv_close_device(link.sender.context), 0);
    WriteOnALinkOfItsOwn();
    const End left_open(1);
    EXPECT_NE(GidOf(left_open.context).global.interface_id, parent_gid.global.interface_id);
    std::exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(OpenDevices(), 1);
  EXPECT_EQ(link.Write(), IBV_WC_SUCCESS);
  EXPECT_EQ(link.sender.Count("tx_messages"), 1);
}

TEST_F(Mrc, ReportsTheStateOfAQp) {
  Loopback link;
  spraynic_qp_status status;
  EXPECT_EQ(spraynic_query_qp(End(1).qp, &status), EINVAL);
  ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
  ASSERT_EQ(spraynic_query_qp(link.sender.qp, &status), 0);
  EXPECT_EQ(status.next_psn, 2);
  EXPECT_EQ(status.acked_psn, 1);
  EXPECT_EQ(status.window_packets, 1024);
  ASSERT_EQ(spraynic_query_qp(link.receiver.qp, &status), 0);
  EXPECT_EQ(status.expected_psn, 2);
}

TEST_P(Writes, AreSeenInTheStateOfTheQp) {
  Loopback link(4 * kMtu);
  spraynic_qp_status status;
  ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
  ASSERT_EQ(spraynic_query_qp(link.sender.qp, &status), 0);
  // Only a machine that stalls for 200 ms would find UET's PDC closed.
  if (status.window_packets == 0 && link.sender.Count("pdcs_opened") != 0)
    GTEST_SKIP() << "stalled";
  EXPECT_EQ(status.next_psn, status.acked_psn + 1);
  EXPECT_EQ(status.window_packets, 1024);
  EXPECT_GT(status.rtt_ns, 0);
  EXPECT_EQ(status.retransmits, link.sender.Count("tx_retransmits"));
}

class Sprayed : public Writes {};

INSTANTIATE_TEST_SUITE_P(, Sprayed, ::testing::Values("mrc", "uet"),
                         [](const auto& each) { return each.param; });

TEST_P(Sprayed, DeniedEvsCarryNothing) {
  Loopback link(64 * kMtu);
  ibv_qp* qp = link.sender.qp;
  size_t count = 0;
  ASSERT_EQ(spraynic_query_evs(qp, nullptr, 0, &count), 0);
  ASSERT_EQ(count, 256);
  for (size_t index = 1; index < count; ++index) ASSERT_EQ(spraynic_deny_ev(qp, index, 1), 0);
  EXPECT_EQ(spraynic_deny_ev(qp, 0, 1), EINVAL);
  EXPECT_EQ(spraynic_deny_ev(qp, count, 0), EINVAL);
  ASSERT_EQ(spraynic_deny_ev(qp, 1, 0), 0);
  std::array<spraynic_ev, 3> evs;
  ASSERT_EQ(spraynic_query_evs(qp, evs.data(), evs.size(), &count), 0);
  EXPECT_EQ(evs[1].state, SPRAYNIC_EV_GOOD);
  EXPECT_EQ(evs[2].state, SPRAYNIC_EV_DENIED);
  EXPECT_EQ(evs[0].usids[0], 0xfc);

  ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
  // The denials outlast UET's PDC.
  ASSERT_TRUE(Eventually(
      [&] { return link.sender.Count("pdcs_closed") == link.sender.Count("pdcs_opened"); }));
  ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
  std::array<spraynic_plane, 8> planes;
  ASSERT_EQ(spraynic_query_planes(qp->context, planes.data(), planes.size(), &count), 0);
  for (uint32_t plane = 0; plane < planes.size(); ++plane) {
    EXPECT_EQ(planes[plane].tx_bytes > kMtu, plane == evs[0].plane || plane == evs[1].plane);
  }
}

TEST_P(Sprayed, AProbeIsAnsweredUnlessItsPlaneIsDown) {
  const Loopback link;
  uint64_t rtt = 0;
  EXPECT_EQ(spraynic_probe_ev(link.sender.qp, 0, kPatience, &rtt), 0);
  Must(Must(LocalFabric::Open(kDefaultFabric))->SetUp(std::vector<std::string>{"plane:0"}, false));
  EXPECT_EQ(spraynic_probe_ev(link.sender.qp, 0, 5 * kMillisecond, &rtt), ETIMEDOUT);
  EXPECT_EQ(spraynic_probe_ev(link.sender.qp, 1, kPatience, &rtt), 0);
}

}  // namespace
}  // namespace spraynic::testing
