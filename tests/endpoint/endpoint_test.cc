// Message endpoints on whole NICs in virtual time.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "tests/endpoint/station.h"
#include "tests/nic/random_faults.h"
#include "tests/support/seeds.h"

namespace spraynic::testing {
namespace {

using endpoint::kLongestEagerSend;
using endpoint::kUnexpectedOverhead;

constexpr uint64_t kAnyTag = ~uint64_t{0};
constexpr endpoint::Atomic kAdd{uet::AtomicOp::kSum, uet::AtomicType::kUint64};

Data Word(uint64_t value) {
  Data data(sizeof value);
  StoreRaw(data.data(), value);
  return data;
}

bool Matches(const Selector& selector, const Operation& send, const Station& sender) {
  const bool tagged = send.opcode == Opcode::kTaggedSend;
  return selector.tagged == tagged &&
         (!tagged || ((selector.tag ^ send.tag_or_key) & ~selector.ignore) == 0) &&
         (selector.source == endpoint::Identity() ||
          selector.source == sender.address().identity());
}

// Senders post every kind of operation to one target, which posts receives at its own pace.
class Workload {
 public:
  Workload(Random& random, Station& target, bool ordered)
      : random_(random),
        target_(target),
        ordered_(ordered),
        tally_(target.Expose(Data(sizeof(uint64_t)))) {}

  void PostAny(Station& sender) {
    const uint32_t kind = random_.Below(10);
    kind < 5 ? Send(sender) : kind < 8 ? WriteThenRead(sender) : Add(sender);
  }

  // Keeps few receives posted, of which the last that remain take anything.
  void OfferReceive() {
    const bool tagged = random_.Chance(0.7), anything = random_.Chance(0.3);
    const auto waiting = std::ranges::count_if(target_.receives, [&](const Transfer& each) {
      return !each.code && each.selector.tagged == tagged &&
             TakesAnything(each.selector) == anything;
    });
    if (waiting >= 4) return;
    Selector selector{.tagged = tagged, .ignore = kAnyTag};
    if (!anything && tagged) selector = {true, random_.Below(4), Pick<uint64_t>(random_, {0, 1})};
    if (!anything && !sends_.empty() && (!tagged || random_.Chance(0.5))) {
      selector.source = sends_[random_.Below(sends_.size())].sender->address().identity();
    }
    target_.Receive(random_.Chance(0.8) ? kLongest : AnySize(), selector);
  }

  bool all_received() const { return target_.received == sends_.size(); }

  void Verify() {
    VerifyMatches();
    for (const Access& access : accesses_) {
      EXPECT_TRUE(access.region->data == access.expected);
      EXPECT_TRUE(access.read->data == access.expected);
    }
    std::ranges::sort(target_.notices);
    EXPECT_EQ(target_.notices, notices_);
    std::set<uint64_t> fetched;
    for (const Transfer* fetch : fetches_) fetched.insert(LoadRaw<uint64_t>(fetch->data.data()));
    EXPECT_EQ(fetched.size(), fetches_.size());
    EXPECT_TRUE(fetched.empty() || *fetched.rbegin() < additions_);
    EXPECT_EQ(tally_.data, Word(additions_));
  }

 private:
  static constexpr size_t kLongest = 132'000;

  struct Sent {
    Station* sender;
    Operation operation;
    size_t size;
    std::optional<size_t> receive;
  };
  struct Access {
    Region* region;
    Transfer* read;
    Data expected;
  };

  static bool TakesAnything(const Selector& selector) {
    return selector.ignore == kAnyTag && selector.source == endpoint::Identity();
  }
  size_t AnySize() {
    return Pick<size_t>(random_, {0, 1, 16, 17, 900, 4095, 4096, 4097, kLongestEagerSend,
                                  kLongestEagerSend + 1, 40'000, kLongest - 1, kLongest});
  }

  void Send(Station& sender) {
    const size_t size = AnySize();
    const Operation operation{.opcode = Pick(random_, {Opcode::kSend, Opcode::kTaggedSend}),
                              .tag_or_key = random_.Below(4),
                              .data = sends_.size(),
                              .copy = size <= endpoint::kLongestCopy && random_.Chance(0.5),
                              .until_matched = random_.Chance(0.1)};
    Transfer& transfer = sender.Post(target_.address(), operation, Noise(size, sends_.size()));
    if (operation.copy) std::ranges::fill(transfer.data, 0);
    sends_.push_back({&sender, operation, size});
  }

  // RUDI may repeat a write at any time, so a region that allows it is written only once.
  void WriteThenRead(Station& sender) {
    const size_t size = AnySize();
    const bool idempotent = random_.Chance(0.5);
    Region& region =
        target_.Expose(Data(size), kEveryRight | (idempotent ? uet::kAccessIdempotent : 0));
    const Data expected = Noise(size, random_.Next());
    Operation operation{.opcode = Opcode::kWrite, .tag_or_key = region.key};
    if (!idempotent) sender.Post(target_.address(), operation, Noise(size, 0));
    operation.fence = !ordered_ && !idempotent;
    if (random_.Chance(0.3)) operation.data = notices_.emplace_back(notices_.size());
    sender.Post(target_.address(), operation, expected);
    Transfer& read = sender.Post(
        target_.address(), {.opcode = Opcode::kRead, .tag_or_key = region.key, .fence = !ordered_},
        Data(size));
    accesses_.push_back({&region, &read, expected});
  }

  void Add(Station& sender) {
    const Opcode opcode = Pick(random_, {Opcode::kAtomic, Opcode::kFetchingAtomic});
    Transfer& transfer = sender.Post(
        target_.address(), {.opcode = opcode, .tag_or_key = tally_.key, .atomic = kAdd}, Word(1));
    if (opcode == Opcode::kFetchingAtomic) fetches_.push_back(&transfer);
    ++additions_;
  }

  void VerifyMatches() {
    for (size_t index = 0; index < target_.receives.size(); ++index) {
      Transfer& receive = target_.receives[index];
      const bool cancelled = target_.core->target().Cancel(&receive);
      ASSERT_EQ(receive.code, cancelled ? ReturnCode::kDropped : ReturnCode::kOk);
      if (cancelled) continue;
      Sent& sent = sends_.at(receive.header.data.value());
      EXPECT_FALSE(std::exchange(sent.receive, index));
      EXPECT_TRUE(Matches(receive.selector, sent.operation, *sent.sender));
      EXPECT_EQ(receive.header.source.identity(), sent.sender->address().identity());
      EXPECT_EQ(receive.header.length, sent.size);
      Data expected = Noise(sent.size, *receive.header.data);
      expected.resize(receive.data.size());
      EXPECT_EQ(receive.kept, std::min(sent.size, expected.size()));
      EXPECT_TRUE(receive.data == expected);
    }
    for (size_t later = 0; later < sends_.size(); ++later) {
      for (size_t earlier = 0; earlier < later; ++earlier) {
        const Sent &a = sends_[earlier], &b = sends_[later];
        if (a.sender != b.sender || a.receive < b.receive) continue;
        EXPECT_FALSE(Matches(target_.receives[b.receive.value()].selector, a.operation, *a.sender))
            << "send " << later << " overtook " << earlier;
      }
    }
  }

  Random& random_;
  Station& target_;
  bool ordered_;
  Region& tally_;
  std::vector<Sent> sends_;
  std::vector<Access> accesses_;
  std::vector<uint64_t> notices_;
  std::vector<Transfer*> fetches_;
  uint64_t additions_ = 0;
};

void ExpectAllWellAndAtRest(const Station& station) {
  for (const Transfer& transfer : station.posted) EXPECT_EQ(transfer.code, ReturnCode::kOk);
  EXPECT_EQ(station.core->initiator().active_peers(), 0);
  EXPECT_EQ(station.core->target().unexpected_bytes(), 0);
  EXPECT_EQ(station.host.nic.deadline(), kNever);
}

TEST(EndpointFaultMixes, EveryOperationTakesEffectOnceInEveryMode) {
  Counters total;
  uint64_t runs = 0;
  ForEachSeed(150, [&](uint64_t seed) {
    Random random(seed);
    Cluster cluster(RandomFabric(random), seed, Transport::kUet);
    const NicConfig nic{.uet = RandomUetConfig(random)};
    Host& far = cluster.AddHost(7, nic);
    Host& near = cluster.AddHost(0, nic);
    EndpointConfig config{.ordered_sends = random.Chance(0.5),
                          .ordered_access = random.Chance(0.5),
                          .unexpected_memory = Pick<size_t>(random, {0, 20'000, 1 << 20})};
    std::deque<Station> senders;
    senders.emplace_back(near, config);
    senders.emplace_back(random.Chance(0.3) ? far : near, config);
    if (random.Chance(0.5)) config.relative = 0x5002;
    Station target(far, config);

    Workload workload(random, target, config.ordered_access);
    const Nanos pace = Pick(random, {1, 30}) * kMicrosecond;
    const auto done = [&] {
      return workload.all_received() && senders[0].unfinished + senders[1].unfinished == 0;
    };
    for (int step = 0; step < 60 || !done(); ++step) {
      ASSERT_LT(cluster.now(), 20 * kSecond) << Summary(near.counters) << "\n"
                                             << Summary(far.counters);
      if (step < 60) workload.PostAny(senders[random.Below(2)]);
      if (random.Chance(0.4)) workload.OfferReceive();
      cluster.RunFor(step < 60 ? pace * random.Below(2) : pace + cluster.now() / 100);
    }
    cluster.RunFor(2 * uet::kOrphanTime);
    workload.Verify();
    for (const Station* station : {&senders[0], &senders[1], &target})
      ExpectAllWellAndAtRest(*station);
    for (size_t i = 0; i < kCounterCount; ++i) total.all[i].Add(far.counters.all[i].value());
    ++runs;
  });
  if (runs < 100) return;
  // Only RUDI answers with what counts as a transport ACK.
  for (const Counter counter : {Counter::kRxDeferred, Counter::kRxUnexpected, Counter::kTxNotReady,
                                Counter::kTxAcks, Counter::kRxDuplicates}) {
    EXPECT_GT(total[counter], 0) << CounterName(counter);
  }
}

TEST(EndpointFaultMixes, DatagramsComeWholeOrNotAtAll) {
  ForEachSeed(50, [&](uint64_t seed) {
    constexpr size_t kCount = 100;
    Random random(seed);
    Cluster cluster(RandomFabric(random), seed, Transport::kUet);
    const NicConfig nic{.uet = RandomUetConfig(random)};
    Station a(cluster.AddHost(0, nic), {.datagram = true});
    Station b(cluster.AddHost(7, nic), {.datagram = true});
    const auto payload = [](uint64_t id) { return Noise(id * 41, id); };
    for (uint64_t id = 0; id < kCount; ++id) {
      b.Receive(kMaxPathMtu);
      a.Post(b.address(), {.data = id}, payload(id));
      cluster.RunFor(2 * kMicrosecond);
    }
    cluster.RunFor(2 * kSecond);
    ExpectAllWellAndAtRest(a);
    EXPECT_GT(b.received, kCount / 3);
    EXPECT_EQ(a.count(Counter::kTxRetransmits) + a.count(Counter::kPdcsOpened), 0);
    for (Transfer& receive : b.receives) {
      if (!receive.code) continue;
      receive.data.resize(receive.kept);
      EXPECT_TRUE(receive.data == payload(receive.header.data.value()));
    }
  });
}

class Endpoints : public ::testing::Test {
 protected:
  ReturnCode Outcome(const Transfer& transfer) {
    cluster_.RunUntil([&] { return transfer.code.has_value(); }, 60 * kSecond);
    return transfer.code.value_or(ReturnCode::kNull);
  }

  Cluster cluster_{{}, 1, Transport::kUet};
  Station a_{cluster_.AddHost(0)};
  Station b_{cluster_.AddHost(7)};
};

TEST_F(Endpoints, AnUnexpectedMessageManyWindowsLongCostsOnlyAHeader) {
  constexpr size_t kSize = 32 << 20;
  const Transfer& send = a_.Post(b_.address(), {}, Noise(kSize, 1));
  const Transfer& behind = a_.Post(b_.address(), {}, Word(2));
  cluster_.RunFor(30 * kSecond);
  EXPECT_FALSE(send.code);
  EXPECT_EQ(behind.code, ReturnCode::kOk);
  EXPECT_EQ(b_.core->target().unexpected_bytes(), 2 * kUnexpectedOverhead + sizeof(uint64_t));
  EXPECT_EQ(b_.count(Counter::kRxUnexpected), 2);
  EXPECT_EQ(b_.count(Counter::kRxDeferred), 1);
  EXPECT_LT(a_.count(Counter::kTxPayloadBytes), kSize / 16);

  cluster_.network().SetImpairments({.loss = 0.02, .reorder = 0.1});
  const Transfer& receive = b_.Receive(kSize);
  EXPECT_EQ(Outcome(receive), ReturnCode::kOk);
  EXPECT_EQ(Outcome(send), ReturnCode::kOk);
  EXPECT_TRUE(receive.data == send.data);
}

TEST_F(Endpoints, MiddlingSendsAreKeptWhileThereIsSpareMemory) {
  constexpr size_t kSize = endpoint::kShortestStoppedSend - 1, kSpared = 3;
  Station target(b_.host, {.unexpected_memory = kSpared * kSize * endpoint::kSpareMemoryOneIn});
  for (int round = 0; round < 2; ++round) {
    std::vector<const Transfer*> sends = {
        &a_.Post(target.address(), {.until_matched = true}, Noise(kSize, round))};
    while (sends.size() < kSpared + 2) {
      sends.push_back(&a_.Post(target.address(), {}, Noise(kSize, sends.size())));
    }
    cluster_.RunFor(kSecond);
    for (const Transfer* send : sends) {
      EXPECT_EQ(send->code.has_value(), send != sends.front() && send != sends.back());
    }
    for (const Transfer* send : sends) {
      const Transfer& receive = target.Receive(kSize);
      EXPECT_EQ(Outcome(receive), ReturnCode::kOk);
      EXPECT_EQ(Outcome(*send), ReturnCode::kOk);
      EXPECT_TRUE(receive.data == send->data);
    }
  }
}

TEST_F(Endpoints, AnEmptyDeferrableSendFromAnotherStackIsDeferredAsItsAnswerSays) {
  uet::Inbound message{.source = a_.address().ip};
  message.request.opcode = Opcode::kDeferrableSend;
  message.request.initiator = a_.address().number;
  EXPECT_TRUE(b_.core->target().Open(message).overflow);
  EXPECT_EQ(b_.count(Counter::kRxDeferred), 1);
}

TEST_F(Endpoints, ASendThatIsDiscardedWhileItArrivesIsOwedItsAnswer) {
  cluster_.network().SetImpairments({.loss = 0.2});
  for (const size_t size : {endpoint::kShortestStoppedSend - 1, endpoint::kShortestStoppedSend}) {
    const Transfer& send = a_.Post(b_.address(), {}, Data(size));
    cluster_.RunUntil([&] { return b_.core->target().Peek({}) != nullptr; }, kSecond);
    b_.Receive(0);
    EXPECT_TRUE(b_.core->owes_answers());
    EXPECT_EQ(Outcome(send), ReturnCode::kOk);
    cluster_.RunFor(kSecond);
    EXPECT_FALSE(b_.core->owes_answers());
  }
}

TEST_F(Endpoints, AfterADeferralLongSendsWaitToHearThatTheyAreWanted) {
  constexpr size_t kSize = 1 << 20;
  const auto bytes_sent_early = [&] {
    const uint64_t before = a_.count(Counter::kTxPayloadBytes);
    const Transfer& send = a_.Post(b_.address(), {}, Noise(kSize, before));
    cluster_.RunFor(kMillisecond);
    const uint64_t early = a_.count(Counter::kTxPayloadBytes) - before;
    const Transfer& receive = b_.Receive(kSize);
    EXPECT_EQ(Outcome(send), ReturnCode::kOk);
    EXPECT_TRUE(receive.data == send.data);
    return early;
  };
  EXPECT_GT(bytes_sent_early(), 8 * kMaxPathMtu);
  EXPECT_EQ(bytes_sent_early(), kMaxPathMtu);

  for (int expected = 0; expected < 8; ++expected) {
    const Transfer& receive = b_.Receive(kSize);
    const Transfer& send = a_.Post(b_.address(), {}, Noise(kSize, expected));
    EXPECT_EQ(Outcome(send), ReturnCode::kOk);
    EXPECT_TRUE(receive.data == send.data);
  }
  EXPECT_GT(bytes_sent_early(), 8 * kMaxPathMtu);
}

TEST_F(Endpoints, SendersWaitInOrderWhileUnexpectedMemoryIsFull) {
  constexpr size_t kBound = 50'000, kCount = 500;
  Station small(b_.host, {.unexpected_memory = kBound});
  for (uint64_t id = 0; id < kCount; ++id) {
    a_.Post(small.address(), {.data = id}, Noise(id % 7 == 0 ? 20'000 : 3000, id));
  }
  cluster_.RunFor(15 * kSecond);
  EXPECT_GT(a_.unfinished, kCount - kBound / 3000);
  EXPECT_GT(small.core->target().unexpected_bytes(), kBound / 2);
  for (uint64_t id = 0; id < kCount; ++id) {
    ASSERT_LE(small.core->target().unexpected_bytes(), kBound);
    const Transfer& receive = small.Receive(20'000);
    ASSERT_EQ(Outcome(receive), ReturnCode::kOk);
    ASSERT_EQ(receive.header.data, id);
  }
}

TEST_F(Endpoints, AFullObserverHoldsBackWritesWithData) {
  const Region& region = b_.Expose(Data(8));
  b_.has_room = false;
  const Transfer& write = a_.Post(
      b_.address(), {.opcode = Opcode::kWrite, .tag_or_key = region.key, .data = 5}, Word(1));
  cluster_.RunFor(kSecond);
  EXPECT_FALSE(write.code);
  b_.has_room = true;
  EXPECT_EQ(Outcome(write), ReturnCode::kOk);
  EXPECT_EQ(b_.notices, std::vector<uint64_t>{5});
}

TEST_F(Endpoints, BadRequestsGetTheirCodesAndTouchNoMemory) {
  constexpr size_t kSize = 20'000;
  const Region& open = b_.Expose(Data(kSize), kEveryRight | uet::kAccessIdempotent);
  const Region& plain = b_.Expose(Data(kSize));
  const Region& unreadable = b_.Expose(Data(kSize), kEveryRight & ~IBV_ACCESS_REMOTE_READ);
  const Region& unwritable = b_.Expose(Data(kSize), IBV_ACCESS_REMOTE_READ);
  Station stranger(a_.host, {.job = 77});
  Station unordered(a_.host, {.ordered_access = false});
  const auto write = [&](Station& from, uint64_t key, uint64_t offset = 0) {
    return Outcome(from.Post(
        b_.address(), {.opcode = Opcode::kWrite, .tag_or_key = key, .remote_address = offset},
        Noise(kSize, 1)));
  };
  const auto fetch = [&](uint64_t key, uint64_t offset) {
    return Outcome(a_.Post(
        b_.address(), {Opcode::kFetchingAtomic, {}, key, offset, std::nullopt, kAdd}, Word(1)));
  };
  const Transfer& receive = b_.Receive(8);
  EXPECT_EQ(Outcome(stranger.Post(b_.address(), {}, Word(1))), ReturnCode::kBadJob);
  EXPECT_EQ(write(stranger, plain.key), ReturnCode::kBadJob);
  for (Station* from : {&a_, &unordered}) {
    EXPECT_EQ(write(*from, open.key ^ 0x100), ReturnCode::kBadKey);
    EXPECT_EQ(write(*from, open.key, 1), ReturnCode::kBadAddress);
    EXPECT_EQ(write(*from, plain.key, 1), ReturnCode::kBadAddress);
    EXPECT_EQ(write(*from, unwritable.key), ReturnCode::kPermissionViolation);
  }
  EXPECT_EQ(write(unordered, plain.key | uet::kIdempotentKey), ReturnCode::kPermissionViolation);
  EXPECT_EQ(fetch(unreadable.key, 0), ReturnCode::kPermissionViolation);
  EXPECT_EQ(fetch(plain.key, 4), ReturnCode::kAtomicUnaligned);
  for (const Region* region : {&open, &plain, &unreadable, &unwritable}) {
    EXPECT_TRUE(region->data == Data(kSize));
  }
  EXPECT_FALSE(receive.code);
  EXPECT_EQ(write(a_, plain.key), ReturnCode::kOk);
  EXPECT_EQ(a_.core->initiator().Post(b_.address(), {.local = {&a_, size_t{1} << 32}}),
            Refusal::kTooLong);
}

// libfabric has no names for these. The provider's tests cover every other operation and type.
TEST_F(Endpoints, SubtractsAndComputesInHalfPrecision) {
  using uet::AtomicOp, uet::AtomicType;
  struct Case {
    AtomicOp op;
    AtomicType type;
    uint16_t target, operand, result;
  };
  for (const Case& each : std::initializer_list<Case>{
           {AtomicOp::kDifference, AtomicType::kUint16, 5, 7, 0xfffe},
           {AtomicOp::kSum, AtomicType::kFloat16, 0x3e00, 0x4080, 0x4380},         // 1.5 + 2.25.
           {AtomicOp::kDifference, AtomicType::kFloat16, 0x3e00, 0x4080, 0xba00},  // -0.75.
           {AtomicOp::kMin, AtomicType::kFloat16, 0x3e00, 0xc000, 0xc000},         // -2.
           {AtomicOp::kProduct, AtomicType::kBfloat16, 0x3fc0, 0xc000, 0xc040},    // 1.5 * -2.
           {AtomicOp::kMax, AtomicType::kBfloat16, 0xc000, 0x3fc0, 0x3fc0},
           {AtomicOp::kSum, AtomicType::kBfloat16, 0x4380, 0x4040,
            0x4382}}) {  // 259 rounds to 260.
    const auto bytes = [](uint16_t value) { return Data{uint8_t(value), uint8_t(value >> 8)}; };
    const Region& cell = b_.Expose(bytes(each.target));
    const Transfer& fetch = a_.Post(
        b_.address(),
        {.opcode = Opcode::kFetchingAtomic, .tag_or_key = cell.key, .atomic = {each.op, each.type}},
        bytes(each.operand));
    EXPECT_EQ(Outcome(fetch), ReturnCode::kOk);
    EXPECT_EQ(fetch.data, bytes(each.target));
    EXPECT_EQ(cell.data, bytes(each.result));
  }
}

TEST_F(Endpoints, RudiIsUsedOnlyWithNoOrderAndASafeRegion) {
  const Region& safe = b_.Expose(Data(50'000), kEveryRight | uet::kAccessIdempotent);
  const Operation write{.opcode = Opcode::kWrite, .tag_or_key = safe.key};
  Station unordered(a_.host, {.ordered_access = false});
  EXPECT_EQ(Outcome(unordered.Post(b_.address(), write, Noise(50'000, 1))), ReturnCode::kOk);
  EXPECT_EQ(b_.count(Counter::kPdcsOpened), 0);
  EXPECT_EQ(Outcome(a_.Post(b_.address(), write, Noise(50'000, 1))), ReturnCode::kOk);
  EXPECT_EQ(b_.count(Counter::kPdcsOpened), 1);
}

TEST_F(Endpoints, ASafeRegionIsReadWholeFromATargetWhoseMtuIsSmaller) {
  const_cast<DriverInfo&>(cluster_.network().Attach(3).info()).max_frame_size = 1514;
  Station target(cluster_.AddHost(3));
  for (const size_t size : {1024, 1025, 4096, 50'000}) {
    Station reader(a_.host, {.ordered_access = false});
    const Region& safe = target.Expose(Noise(size, 1), kEveryRight | uet::kAccessIdempotent);
    const Transfer& read = reader.Post(
        target.address(), {.opcode = Opcode::kRead, .tag_or_key = safe.key}, Data(size));
    EXPECT_EQ(Outcome(read), ReturnCode::kOk) << size;
    EXPECT_TRUE(read.data == safe.data);
  }
}

TEST_F(Endpoints, ARelativeAddressIsCountedWithinItsJob) {
  constexpr uint32_t kRank = 0x3001;
  Station first(b_.host, {.job = 5, .relative = kRank}),
      second(b_.host, {.job = 6, .relative = kRank});
  EXPECT_THROW(Station(b_.host, {.job = 6, .relative = kRank}), std::runtime_error);
  Station sender(a_.host, {.job = 6});
  const auto send = [&](Station& from, uint32_t relative) {
    return Outcome(from.Post({.ip = b_.address().ip, .relative = relative}, {}, Word(1)));
  };
  first.Receive(8);
  second.Receive(8);
  EXPECT_EQ(send(sender, kRank), ReturnCode::kOk);
  EXPECT_EQ(first.received, 0);
  EXPECT_EQ(second.received, 1);
  EXPECT_EQ(send(sender, kRank + 1), ReturnCode::kBadIndex);
  EXPECT_EQ(send(sender, kRank + 0x1000), ReturnCode::kBadPid);
  EXPECT_EQ(send(a_, kRank), ReturnCode::kBadJob);
}

TEST_F(Endpoints, ADeferredSendFailsAtEitherEndIfTheOtherGoes) {
  constexpr size_t kSize = endpoint::kShortestStoppedSend;
  Station receiver(b_.host), sender(a_.host);
  const Transfer& send = a_.Post(receiver.address(), {}, Data(kSize));
  sender.Post(b_.address(), {}, Data(kSize));
  cluster_.RunFor(kSecond);
  receiver.core.reset();
  sender.core.reset();
  EXPECT_TRUE(uet::IsTransient(Outcome(b_.Receive(kSize))));
  EXPECT_TRUE(uet::IsTransient(Outcome(send)));
  EXPECT_EQ(b_.core->target().unexpected_bytes(), 0);
}

TEST_F(Endpoints, TheDeferredSendsOfASenderThatHasGoneExpire) {
  for (const bool silent : {false, true}) {
    Station sender(a_.host), target(b_.host);
    for (int i = 0; i < 200; ++i) sender.Post(target.address(), {.until_matched = true}, {});
    cluster_.RunFor(30 * kSecond);
    ASSERT_EQ(target.core->target().unexpected_bytes(), 200 * kUnexpectedOverhead);
    Transfer claimed;
    ASSERT_NE(target.core->target().Claim({}, &claimed), nullptr);

    sender.core.reset();
    cluster_.network().SetImpairments({.loss = silent ? 1.0 : 0});
    cluster_.RunFor(EndpointConfig().patience + 2 * kSecond);
    EXPECT_EQ(target.core->target().Peek({}), nullptr);
    ASSERT_TRUE(target.core->target().TakeClaimed({.label = {&claimed}}));
    EXPECT_NE(claimed.code.value_or(ReturnCode::kOk), ReturnCode::kOk);
    EXPECT_EQ(target.core->target().unexpected_bytes(), 0);
  }
}

// Near the limit of their patience, one end gives up and the other does not.
TEST(Outage, OfAnyLengthLeavesNeitherEndOfADeferredSendWaiting) {
  constexpr size_t kSize = 1 << 20;
  std::set<std::pair<bool, bool>> successes;
  for (const size_t room : {size_t{0}, kSize}) {
    for (const Nanos head_start : {0, 5, 10, 15, 20, 25, 30}) {
      for (Nanos outage = 8 * kSecond; outage < 11 * kSecond; outage += 300 * kMillisecond) {
        SCOPED_TRACE(absl::StrCat(room, " bytes, ", head_start, " µs, ", outage, " ns"));
        Cluster cluster({}, 1, Transport::kUet);
        Station a(cluster.AddHost(0)), b(cluster.AddHost(7));
        for (int i = 0; i < 100; ++i) {
          a.Post(b.address(), {.opcode = Opcode::kTaggedSend, .until_matched = true}, {});
        }
        const Transfer& send = a.Post(b.address(), {}, Data(kSize));
        cluster.RunFor(1100 * kMillisecond);
        const Transfer& receive = b.Receive(room);
        cluster.RunFor(head_start * kMicrosecond / 2);
        cluster.network().SetImpairments({.loss = 1});
        cluster.RunFor(outage);
        cluster.network().SetImpairments({});
        cluster.RunFor(uet::kOrphanTime + 10 * kSecond);
        ASSERT_TRUE(send.code);
        ASSERT_TRUE(receive.code);
        ASSERT_EQ(b.core->target().unexpected_bytes(), a.unfinished * kUnexpectedOverhead);
        successes.emplace(send.code == ReturnCode::kOk, receive.code == ReturnCode::kOk);
      }
    }
  }
  EXPECT_TRUE(successes.contains({true, true}) && successes.contains({false, false}));
}

TEST_F(Endpoints, APeerThatNeverAnswersGivesAnError) {
  cluster_.network().SetImpairments({.loss = 1});
  EXPECT_EQ(Outcome(a_.Post(b_.address(), {}, Word(1))), ReturnCode::kUndeliverable);
  cluster_.network().SetImpairments({});
  EXPECT_EQ(Outcome(a_.Post(b_.address(), {}, Word(1))), ReturnCode::kOk);
}

TEST_F(Endpoints, AllThatIsQueuedForASilentPeerFailsTogether) {
  cluster_.network().SetImpairments({.loss = 1});
  for (int i = 1; i <= 20; ++i) a_.Post(b_.address(), {.fence = i % 8 == 0}, Data(1 << 20));
  cluster_.RunFor(EndpointConfig().patience + kSecond);
  for (const Transfer& send : a_.posted) ASSERT_EQ(send.code, ReturnCode::kUndeliverable);
  cluster_.network().SetImpairments({});
  EXPECT_EQ(Outcome(a_.Post(b_.address(), {}, Word(1))), ReturnCode::kOk);
}

TEST_F(Endpoints, DeepQueuesMatchInAnyOrder) {
  constexpr uint64_t kDepth = 20'000;
  Station sender(a_.host, {.depth = 2 * kDepth});
  const endpoint::Identity source = sender.address().identity();
  // The first half is expected and the second is not. Both are asked for in reverse.
  const auto receive_down_from = [&](uint64_t end) {
    for (uint64_t tag = end; tag-- > end - kDepth;) {
      b_.Receive(0, {true, tag, (tag % 3) << 40, tag % 2 == 0 ? source : endpoint::Identity()});
    }
  };
  receive_down_from(kDepth);
  for (uint64_t tag = 0; tag < 2 * kDepth; ++tag) {
    sender.Post(b_.address(), {.opcode = Opcode::kTaggedSend, .tag_or_key = tag}, {});
  }
  ASSERT_TRUE(cluster_.RunUntil([&] { return sender.unfinished == 0; }));
  receive_down_from(2 * kDepth);
  ASSERT_EQ(b_.received, 2 * kDepth);
  for (const Transfer& receive : b_.receives) ASSERT_EQ(receive.header.tag, receive.selector.tag);
}

}  // namespace
}  // namespace spraynic::testing
