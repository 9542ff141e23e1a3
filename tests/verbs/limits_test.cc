// Each limit that docs/verbs.md states, at it and past it.
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <set>

#include "tests/verbs/loopback.h"

namespace spraynic::testing {
namespace {

using ::testing::HasSubstr;

class Limits : public Verbs {
 protected:
  // `attempt` gives an errno value.
  static void ExpectRefusal(int error, const std::string& words,
                            const std::function<int()>& attempt) {
    ::testing::internal::CaptureStderr();
    const int found = attempt();
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr(words));
    EXPECT_EQ(found, error) << words;
  }

  // `limit` of them can be made beside those that exist, and then another only in place of one.
  template <typename Make, typename Destroy>
  static void ExpectCount(int limit, int existing, Make make, Destroy destroy) {
    auto* last = Made(make());
    for (int count = existing + 1; count < limit; ++count) last = Made(make());
    ExpectRefusal(ENOMEM, "the limit is " + std::to_string(limit), [&] { return ErrorOf(make()); });
    ASSERT_EQ(destroy(last), 0);
    EXPECT_EQ(ErrorOf(make()), 0);
  }

  static ibv_device_attr LimitsOf(const End& end) {
    ibv_device_attr device{};
    EXPECT_EQ(ibv_query_device(end.context, &device), 0);
    return device;
  }
};

TEST_F(Limits, Qps) {
  Loopback link;
  ibv_qp_init_attr_ex request = link.sender.QpRequest();
  request.cap = {1, 1, 1, 1, 0};
  ExpectCount(
      LimitsOf(link.sender).max_qp, 2, [&] { return link.sender.Create(request); }, ibv_destroy_qp);
  EXPECT_EQ(link.Write(), IBV_WC_SUCCESS);
}

TEST_F(Limits, RegionsAndWindowsTogether) {
  Loopback link;
  ASSERT_EQ(LimitsOf(link.sender).max_mr, 1 << 20);
  Made(ibv_reg_mr(link.sender.pd, link.sender.memory.data(), 1, 0));
  ExpectCount(
      1 << 20, 3, [&] { return ibv_alloc_mw(link.sender.pd, IBV_MW_TYPE_1); }, ibv_dealloc_mw);
  ExpectRefusal(ENOMEM, "the limit is 1048576", [&] {
    return ErrorOf(ibv_reg_mr(link.sender.pd, link.sender.memory.data(), 1, 0));
  });
  EXPECT_EQ(link.Write(), IBV_WC_SUCCESS);
}

TEST_F(Limits, Srqs) {
  const End end(1);
  const auto make = [&](uint32_t depth, uint32_t segments) {
    ibv_srq_init_attr request{.attr = {depth, segments}};
    return ibv_create_srq(end.pd, &request);
  };
  Made(make(65536, 32));
  ExpectRefusal(EINVAL, "the limit is 65536", [&] { return ErrorOf(make(65537, 1)); });
  ExpectRefusal(EINVAL, "the limit is 32", [&] { return ErrorOf(make(1, 33)); });
  ExpectCount(65536, 1, [&] { return make(1, 1); }, ibv_destroy_srq);
}

TEST_F(Limits, EntriesOfACq) {
  const End end(1);
  const auto make = [&](int size) { return ibv_create_cq(end.context, size, nullptr, nullptr, 0); };
  ibv_cq* largest = Made(make(1 << 22));
  for (const int size : {(1 << 22) + 1, 0, -1}) {
    ExpectRefusal(EINVAL, "from 1 to 4194304", [&] { return ErrorOf(make(size)); });
    ExpectRefusal(EINVAL, "from 1 to 4194304", [&] { return ibv_resize_cq(largest, size); });
  }
}

TEST_F(Limits, TheShapeOfAQp) {
  const End end(1);
  ibv_qp_init_attr_ex largest = end.QpRequest();
  largest.cap = {65536, 65536, 32, 32, 1024};
  ibv_qp* qp = Made(end.Create(largest));
  for (const auto field : {&ibv_qp_cap::max_send_wr, &ibv_qp_cap::max_recv_wr,
                           &ibv_qp_cap::max_send_sge, &ibv_qp_cap::max_recv_sge}) {
    for (const uint32_t value : {largest.cap.*field + 1, UINT32_MAX}) {
      ibv_qp_init_attr_ex request = largest;
      request.cap.*field = value;
      ExpectRefusal(EINVAL, "the limit is " + std::to_string(largest.cap.*field),
                    [&] { return ErrorOf(end.Create(request)); });
    }
  }
  // In silence, since libfabric finds this limit by trial.
  ++largest.cap.max_inline_data;
  EXPECT_EQ(ErrorOf(end.Create(largest)), EINVAL);

  ibv_qp_attr attributes = Towards(GidOf(end.context), qp->qp_num);
  attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 32;
  Connect(qp, attributes);
  Connect(qp, attributes, IBV_QPS_INIT);
  ++attributes.max_dest_rd_atomic;
  ExpectRefusal(EINVAL, "32", [&] {
    return MoveTo(qp, IBV_QPS_RTR, attributes,
                  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  });
}

TEST_F(Limits, MulticastGroups) {
  const End end(1, IBV_QPT_UD);
  const auto attach = [](ibv_qp* qp, uint16_t group) {
    ibv_gid gid{{0xff, 0x0e}};
    Store16(&gid.raw[14], group);
    return ibv_attach_mcast(qp, &gid, 0);
  };
  const auto another = [&] { return Made(end.Create(end.QpRequest(IBV_QPT_UD))); };
  for (uint16_t group = 0; group < 4096; ++group) ASSERT_EQ(attach(end.qp, group), 0);
  ExpectRefusal(ENOMEM, "the limit is 4096", [&] { return attach(end.qp, 4096); });
  for (int count = 1; count < 256; ++count) ASSERT_EQ(attach(another(), 0), 0);
  ExpectRefusal(ENOMEM, "the limit is 256", [&] { return attach(another(), 0); });
}

TEST_F(Limits, OnlyDatagramsGoToAGroup) {
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC}) {
    const End end(1, type);
    const ibv_qp_attr group = Towards({{0xff, 0x0e}}, 0x10);
    Connect(end.qp, group, IBV_QPS_INIT);
    const int reliable = type == IBV_QPT_RC ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0;
    EXPECT_EQ(MoveTo(end.qp, IBV_QPS_RTR, group,
                     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | reliable),
              EINVAL);
  }
}

TEST_F(Limits, Hosts) {
  FabricConfig config = LocalFabricDefaults();
  config.topology.radix = 2;
  Must(LocalFabric::Create("pair", config));
  setenv("SPRAYNIC_FABRIC", "pair", 1);
  const auto first = Must(LocalFabric::Join("pair", {}));
  EXPECT_EQ(Loopback().Write(), IBV_WC_SUCCESS);
  const auto second = Must(LocalFabric::Join("pair", {}));
  ExpectRefusal(ENOMEM, "all 2 hosts", [] { return ErrorOf(OpenDevice()); });
}

class LimitsOfRequests : public Limits, public ::testing::WithParamInterface<const char*> {
 protected:
  LimitsOfRequests() { setenv("SPRAYNIC_TRANSPORT", GetParam(), 1); }

  // Replaces the QPs of `link` by the largest.
  static void Enlarge(Loopback& link) {
    for (End* end : {&link.sender, &link.receiver}) {
      end->cq = Made(ibv_create_cq(end->context, 65536, nullptr, nullptr, 0));
      ibv_qp_init_attr_ex request = end->QpRequest();
      request.cap = {65536, 65536, 32, 32, 1024};
      end->qp = Made(end->Create(request));
    }
    Join(link.sender.qp, link.receiver.qp);
  }

  // A reason is given only once in a process, and so for the first transport.
  static void ExpectInvalid(Loopback& link, const std::string& words) {
    ExpectRefusal(EINVAL, said_.insert(words).second ? words : "", [&] { return link.Post(); });
  }

  static inline std::set<std::string> said_;
};

TEST_P(LimitsOfRequests, TheDeepestQueuesFillAndDrain) {
  Loopback link(8);
  Enlarge(link);
  link.request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  for (uint64_t id = 0; id < 65536; ++id) ASSERT_EQ(link.receiver.PostReceive(id), 0);
  EXPECT_EQ(link.receiver.PostReceive(), ENOMEM);
  // In one list, so that none can finish before the last is refused.
  std::vector<ibv_send_wr> requests(65537, link.request);
  for (size_t index = 1; index < requests.size(); ++index)
    requests[index - 1].next = &requests[index];
  EXPECT_EQ(ibv_post_send(link.sender.qp, requests.data(), &link.refused), ENOMEM);
  EXPECT_EQ(link.refused, &requests.back());
  for (uint64_t id = 0; id < 65536; ++id) {
    ASSERT_EQ(NextCompletion(link.sender.cq).status, IBV_WC_SUCCESS);
    ASSERT_EQ(NextCompletion(link.receiver.cq).wr_id, id);
  }
}

TEST_P(LimitsOfRequests, SegmentsAndInlineData) {
  Loopback link(1024);
  Enlarge(link);
  std::array<ibv_sge, 33> segments;
  for (uint32_t index = 0; index < segments.size(); ++index) {
    segments[index] = {link.sender.address() + index % 32 * 32, 32, link.sender.mr->lkey};
  }
  link.request.sg_list = segments.data();
  for (const unsigned flags : {0, +IBV_SEND_INLINE}) {
    std::ranges::fill(link.receiver.memory, 0);
    link.request.send_flags = flags;
    link.request.num_sge = 33;
    ExpectInvalid(link, "33 scatter-gather entries, and the limit is 32");
    link.request.num_sge = 32;
    EXPECT_EQ(link.Write(), IBV_WC_SUCCESS);
    EXPECT_TRUE(link.Delivered());
  }
  ++segments[0].length;
  ExpectInvalid(link, "1025 inline bytes, and the limit is 1024");
}

// The target is one piece of memory mapped again and again, but for its last piece.
TEST_P(LimitsOfRequests, TheLongestMessage) {
  constexpr size_t kLongest = size_t{1} << 31, kPieces = 32, kPiece = kLongest / kPieces;
  Loopback link(kPiece);
  Enlarge(link);
  auto* target = static_cast<uint8_t*>(mmap(nullptr, kLongest, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(target, MAP_FAILED);
  const Mapping mapping(target, Unmapper{kLongest});
  const int piece = memfd_create("piece", MFD_CLOEXEC);
  ASSERT_EQ(ftruncate(piece, kPiece), 0);
  for (size_t offset = 0; offset < kLongest - kPiece; offset += kPiece) {
    ASSERT_NE(mmap(target + offset, kPiece, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, piece, 0),
              MAP_FAILED);
  }
  close(piece);
  link.request.wr.rdma = {reinterpret_cast<uintptr_t>(target),
                          Made(ibv_reg_mr(link.receiver.pd, target, kLongest, kWritable))->rkey};
  std::vector<ibv_sge> segments(kPieces, link.segment);
  link.request.sg_list = segments.data();
  link.request.num_sge = kPieces;
  ASSERT_EQ(link.Write(), IBV_WC_SUCCESS);
  EXPECT_EQ(link.receiver.Count("rx_payload_bytes"), kLongest);
  for (const uint8_t* start : {target, target + kLongest - kPiece}) {
    EXPECT_EQ(std::memcmp(start, link.sender.memory.data(), kPiece), 0);
  }
  ++segments[0].length;
  ExpectInvalid(link, "2147483649 bytes, and the limit is 2147483648");
}

INSTANTIATE_TEST_SUITE_P(, LimitsOfRequests, ::testing::Values("uet", "mrc", "roce"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace spraynic::testing
