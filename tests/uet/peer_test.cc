// One NIC against a scripted peer, frame by frame.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "lib/transport/service_time.h"
#include "tests/support/seeds.h"
#include "tests/uet/bench.h"

namespace spraynic::uet {
namespace {

using ::testing::ElementsAre;
using Numbers = std::vector<int>;
using Results = std::vector<ReturnCode>;

constexpr Psn kStart = 0xfffffffd;  // The peer's PSNs wrap after its third packet.
constexpr DscpPlan kDscp;

ByteString Hex(const std::string& text) {
  const std::string bytes = absl::HexStringToBytes(absl::StrReplaceAll(text, {{" ", ""}}));
  return {bytes.begin(), bytes.end()};
}

Frame One(const Frames& frames) {
  if (frames.size() == 1) return frames[0];
  throw std::runtime_error("expected one frame, and got " + std::to_string(frames.size()));
}

Frames Requests(Frames frames) {
  std::erase_if(frames, [](const Frame& frame) { return !frame.pds.is_request(); });
  return frames;
}

Frames Controls(Frames frames, Control control) {
  std::erase_if(frames, [&](const Frame& frame) { return !frame.Is(control); });
  return frames;
}

NackCode NackIn(const Frames& frames) {
  const Pds pds = One(frames).pds;
  return pds.is_nack() ? pds.nack_code() : NackCode{};
}

ReturnCode CodeOf(const Frame& ack) {
  return ack.response ? ack.response->code : ReturnCode::kNull;
}

// The NIC is the target.
class Target : public Bench {
 protected:
  // Packet n, which has kSyn until the NIC's ID is known.
  Frame Numbered(Type type, int n) const {
    return {.pds = {.type = type,
                    .flags = static_cast<uint8_t>(flag::kAckRequest | (id == 0 ? flag::kSyn : 0)),
                    .word = static_cast<uint16_t>(-n - 1),
                    .psn = kStart + n,
                    .source_id = kPeerId,
                    .destination_id = static_cast<uint16_t>(id == 0 ? n : id)}};
  }
  // Message n, in packet n, stores n + 1 in byte n.
  Frame Write(int n, Type type = Type::kRud) const {
    Frame frame = Numbered(type, n);
    frame.request = {.buffer_offset = kRegion + n,
                     .match_bits = kKey,
                     .length = 1,
                     .job = kJob,
                     .target = kTarget,
                     .message_id = static_cast<uint16_t>(n),
                     .opcode = Opcode::kWrite};
    frame.payload = {static_cast<uint8_t>(n + 1)};
    return frame;
  }
  // Adds 1 to byte 0, and fetches what was there.
  Frame Add(int n) const {
    Frame frame = Write(n);
    Request& request = *frame.request;
    request.opcode = Opcode::kFetchingAtomic;
    request.atomic_op = AtomicOp::kSum;
    request.buffer_offset = kRegion;
    frame.payload = {1};
    return frame;
  }
  Frame Read(int n, uint32_t length) const {
    Frame frame = Write(n);
    frame.request->opcode = Opcode::kRead;
    frame.request->length = length;
    frame.payload = {};
    return frame;
  }
  Frame Command(Control control, int n, uint32_t payload = 0) const {
    return Numbered(Type::kControl, n).With(&Pds::subtype, control).With(&Pds::payload, payload);
  }
  // Feeds a first packet, and learns the NIC's ID from the answer.
  Frame Open(const Frame& first) {
    Frame answer = Feed(first).at(0);
    id = answer.pds.source_id;
    return answer;
  }
  // The packet up to which an ACK is cumulative.
  static int Through(const Frame& ack) { return Distance(kStart, ack.pds.psn); }
  static bool Shows(const Frame& ack, int n) {
    const uint32_t bit = kStart + n - (ack.pds.psn + ack.state.bitmap_offset);
    return bit < 64 && (ack.state.bitmap >> bit & 1) != 0;
  }

  uint16_t id = 0;
};

TEST_F(Target, TheWorkedExampleDrawsItsAckByteForByte) {
  first_number = 0x800;
  last_number = 0x9ff;
  const std::string body =
      "118c ffff 12345678 0001 0000 01 0b 0007 00000001 0002 000f 0000000000001000 00000010"
      "00000000000000ab 0000000000000000 00000004 deadbeef";
  ByteString request = Wrap(Hex("c001 12b9 0048 0000" + body + "efb4290a"));
  Restart();
  const Frame refusal = One(FeedBytes(request));
  EXPECT_EQ(CodeOf(refusal), ReturnCode::kBadKey);
  // With the same seed, this makes its first PDC ID 9.
  first_number += NumberOfPdc(9 - refusal.pds.source_id);
  last_number += NumberOfPdc(9 - refusal.pds.source_id);

  // No region can have a key below 0x100, and the ACK does not depend on the key.
  constexpr size_t kKeyFromEnd = 28;
  Store64(&request[request.size() - kKeyFromEnd], kKey);
  RepairCrc(request);
  Restart();
  FeedBytes(request, 512);
  EXPECT_EQ(Load32(memory.data()), 0xdeadbeef);
  EXPECT_EQ(ByteString(last_sent.begin() + ethernet::kSize + ipv4::kSize, last_sent.end()),
            Hex("c001 12b9 0038 0000 4200 0000 12345678 0009 0001 00 08 0000 0000000000000001"
                "0004 00 000001 0000 01 01 0007 00000001 00000004 029af657"));

  config.ip_only = true;
  Restart();
  const ByteString bare = Wrap(Hex("c001 0000" + body + "a9da497f"), protocol::kUet);
  EXPECT_EQ(One(FeedBytes(bare)).pds.offset_psn(), 0x12345678);
}

TEST_F(Target, AnyFirstPacketOpensThePdcAndMessagesTakeEffectOnceAndInOrder) {
  const Frame late = Write(0);
  const Frame ack = Open(Write(3));
  EXPECT_EQ(Through(ack), -1);
  EXPECT_TRUE(Shows(ack, 3));
  EXPECT_EQ(ack.state.out_of_order, 1);
  FeedBurst({Write(1), Write(3), Write(2)});
  EXPECT_TRUE(Untouched());
  EXPECT_EQ(Through(One(Feed(late))), 3);
  EXPECT_TRUE(One(Feed(late.Flagged(flag::kRetransmission))).pds.Has(flag::kRetransmission));
  EXPECT_EQ(mailbox->done, (Numbers{0, 1, 2, 3}));
  EXPECT_EQ(Count(Counter::kRxDuplicates), 2);
  EXPECT_EQ(OpenPdcs(), 1);
}

TEST_F(Target, AcksAreCoalescedUnlessAPacketNeedsItsOwn) {
  Open(Write(0));
  const auto quiet = [&](int n) { return Write(n).With(&Pds::flags, 0); };
  // Each small packet counts for 1 KiB of the 16 that draw an ACK.
  for (int n = 1; n < 16; ++n) EXPECT_TRUE(Feed(quiet(n)).empty()) << n;
  EXPECT_EQ(Through(One(Feed(quiet(16)))), 16);
  EXPECT_EQ(Through(One(FeedBurst({Write(17), Write(18), Write(19)}))), 19);

  Frame marked = quiet(20);
  marked.traffic_class = ecn::kCongested;
  marked.ev = 0xc123;
  const Frame echo = One(Feed(marked));
  EXPECT_TRUE(echo.pds.Has(flag::kMarked));
  EXPECT_EQ(echo.ev, marked.ev);
  EXPECT_EQ(Through(One(Feed(quiet(21).Flagged(flag::kRetransmission)))), 21);
  EXPECT_TRUE(Feed(quiet(23)).empty());
  EXPECT_EQ(Through(One(Feed(quiet(22)))), 23);
}

TEST_F(Target, AGuaranteedResponseHoldsTheCumulativePsnUntilItIsCleared) {
  memory[0] = 40;
  const Frame first = Open(Add(0));
  EXPECT_TRUE(first.pds.Has(flag::kPleaseClear));
  EXPECT_EQ(first.payload, ByteString{40});
  const Frame held = One(Feed(Write(1)));
  EXPECT_EQ(Through(held), -1);
  EXPECT_TRUE(Shows(held, 0) && Shows(held, 1));
  EXPECT_EQ(One(Feed(Add(0))).payload, ByteString{40});
  EXPECT_EQ(One(Feed(Command(Control::kAckRequest, 0))).payload, ByteString{40});
  EXPECT_EQ(memory[0], 41);

  EXPECT_EQ(Through(One(Feed(Command(Control::kClearCommand, 0, kStart)))), 1);
  EXPECT_TRUE(Feed(Add(0).Flagged(flag::kRetransmission)).empty());
  EXPECT_EQ(NackIn(Feed(Command(Control::kAckRequest, 0))), NackCode::kResponseGone);

  EXPECT_EQ(Through(One(Feed(Add(2)))), 1);
  EXPECT_EQ(Through(One(Feed(Write(3).With(&Pds::word, -1)))), 3);  // CLEAR_PSN rides on it.
  EXPECT_EQ(memory[0], 42);
}

// The sender takes for lost whatever was sent before the probe and has not been shown.
TEST_F(Target, WhatCameJustBeforeAProbeIsShownBeforeItsAnswer) {
  Open(Write(0));
  const Frames answers = FeedBurst({Write(100), Command(Control::kProbe, 0, kStart + 1)});
  ASSERT_EQ(answers.size(), 2);
  EXPECT_TRUE(Shows(answers[0], 100));
  EXPECT_TRUE(answers[1].pds.Has(flag::kAnswersProbe));
}

// Packets 1 to kParts are one Write, and packet n has bytes of value n for the nth MTU of memory.
class LongWrite : public Target {
 protected:
  static constexpr int kParts = 8;

  Frame Part(int n, Type type = Type::kRud) const {
    Frame frame = Write(n, type).With(&Pds::flags, 0);
    frame.request->buffer_offset = kRegion + kMtu;
    frame.request->match_bits = key;
    frame.request->length = kParts * kMtu;
    frame.request->message_id = 1;
    const int flags = (n == 1 ? Request::kFirst : 0) | (n == kParts ? Request::kLast : 0);
    frame.part = {static_cast<uint8_t>(flags), (n - 1) * kMtu, kMtu};
    frame.payload.assign(kMtu, n);
    return frame;
  }
  // Beside what Write(0) stored.
  bool HasOnly(const Numbers& parts) const {
    ByteString expected(kRegionSize);
    expected[0] = 1;
    for (const int n : parts) std::fill_n(&expected[n * kMtu], kMtu, n);
    return memory == expected;
  }

  uint32_t key = kKey;
};

TEST_F(LongWrite, AMiddlePacketInARunMustBeNewOfTheMessageAndWithinIt) {
  Open(Write(0));
  Frame copy = Part(2), of_another = Part(5), past_the_end = Part(4);
  copy.payload.assign(kMtu, 9);
  of_another.request->message_id = 2;
  past_the_end.part.offset = kParts * kMtu - 1;
  FeedBurst({Part(1), Part(2), copy, Part(3), of_another});
  EXPECT_EQ(Count(Counter::kRxDuplicates), 1);
  EXPECT_EQ(Count(Counter::kRxHeld), 1);
  EXPECT_EQ(CodeOf(FeedBurst({Part(3), past_the_end}).at(0)), ReturnCode::kTooLong);
  EXPECT_TRUE(HasOnly({1, 2, 3}));
}

TEST_F(LongWrite, ADamagedPacketInARunLeavesAGapThatOnlyRudGoesPast) {
  for (const Type type : {Type::kRud, Type::kRod}) {
    Restart();
    id = 0;
    Open(Write(0, type));
    for (int n = 1; n <= 5; ++n) {
      ByteString bytes = Encode(Part(n, type));
      bytes[bytes.size() - 10] ^= n == 3 ? 1 : 0;
      Queue(bytes);
    }
    Wait(0);
    EXPECT_EQ(Count(Counter::kDropBadCrc), 1);
    EXPECT_TRUE(HasOnly(type == Type::kRud ? Numbers{1, 2, 4, 5} : Numbers{1, 2}));
    for (int n = 3; n <= kParts; ++n) Queue(Encode(Part(n, type)));
    Wait(0);
    EXPECT_TRUE(HasOnly({1, 2, 3, 4, 5, 6, 7, 8}));
    EXPECT_THAT(mailbox->done, ElementsAre(0, 1));
  }
}

TEST_F(LongWrite, OnDemandMemoryIsProbedOnceAsAWholeAndOnceInParts) {
  static size_t probed;
  static constexpr Pager kPager{.is_mapped =
                                    [](const void*, size_t length, bool) {
                                      probed += length;
                                      return true;
                                    },
                                .copy =
                                    [](void* to, const void* from, size_t length) {
                                      std::memcpy(to, from, length);
                                      return true;
                                    }};
  probed = 0;
  key = Register(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, &kPager);
  Open(Write(0));
  for (int n = 1; n <= kParts; ++n) Queue(Encode(Part(n)));
  Wait(0);
  EXPECT_TRUE(HasOnly({1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(probed, 2 * kParts * kMtu);
}

TEST_F(Target, ControlPacketsAreAnswered) {
  EXPECT_EQ(NackIn(Feed(Command(Control::kAckRequest, 0))), NackCode::kNotReceived);
  EXPECT_EQ(OpenPdcs(), 0);
  EXPECT_EQ(Through(Open(Command(Control::kNoop, 0))), 0);
  EXPECT_EQ(Through(One(Feed(Command(Control::kNegotiation, 1)))), 1);
  Feed(Write(100));
  EXPECT_EQ(NackIn(Feed(Command(Control::kAckRequest, 2))), NackCode::kNotReceived);
  EXPECT_EQ(One(Feed(Command(Control::kAckRequest, 100))).pds.offset_psn(), kStart + 100);

  const Frame answer = One(Feed(Command(Control::kProbe, 0, kStart + 90).With(&Pds::word, 0x1234)));
  EXPECT_TRUE(answer.pds.Has(flag::kAnswersProbe));
  EXPECT_EQ(answer.pds.word, 0x1234);
  EXPECT_TRUE(Shows(answer, 100) && !Shows(answer, 99));

  EXPECT_GE(One(Feed(Command(Control::kCreditRequest, 0, 50))).pds.payload >> 8, 50);
  Wait(kMillisecond);
  EXPECT_TRUE(Feed(Command(Control::kCloseCommand, 3)).empty());  // Packet 2 is still missing.
  EXPECT_TRUE(Feed(Command(Control{10}, 2)).empty());
  EXPECT_EQ(Count(Counter::kDropMalformed), 1);
  EXPECT_EQ(OpenPdcs(), 1);
}

TEST_F(Target, ALateFirstPacketDoesNotReopenAClosedPdcButARestartedPeerDoes) {
  const Frame first = Add(0);
  Open(first);
  EXPECT_EQ(Through(One(Feed(Command(Control::kCloseCommand, 1)))), 1);
  EXPECT_EQ(OpenPdcs(), 0);
  EXPECT_EQ(NackIn(Feed(Command(Control::kCloseCommand, 1))), NackCode::kInvalidPdc);
  EXPECT_EQ(NackIn(Feed(first)), NackCode::kClosingInError);
  EXPECT_EQ(memory[0], 1);
  for (const Psn start : {1U << 20, 1U << 30}) {
    EXPECT_NE(One(Feed(first.With(&Pds::psn, start))).pds.source_id, id);
  }
  EXPECT_EQ(memory[0], 3);
  Wait(kOrphanTime);
  EXPECT_EQ(OpenPdcs(), 0);
}

TEST_F(Target, ItAsksForPdcsToCloseAndRefusesMoreWhenItsIdsRunOut) {
  first_number = 0x800;
  last_number = 0x9ff;
  Restart();
  const Frame third = Add(0).With(&Pds::source_id, 3);
  EXPECT_FALSE(One(Feed(Write(0).With(&Pds::source_id, 2))).pds.Has(flag::kPleaseClose));
  EXPECT_TRUE(Open(Write(0)).pds.Has(flag::kPleaseClose));
  const Frames refusal = Feed(third);
  EXPECT_EQ(NackIn(refusal), NackCode::kNoPdc);
  EXPECT_EQ(One(refusal).pds.source_id, 0);
  Feed(Command(Control::kCloseCommand, 1));
  EXPECT_EQ(One(Feed(third)).pds.source_id, id);
  EXPECT_EQ(NackIn(Feed(Write(1))), NackCode::kHeaderMismatch);  // The ID is another's now.
  EXPECT_EQ(memory[0], 2);
}

TEST_F(Target, ItFreesThePdcOfAPeerThatDiesWhileItIsOwedData) {
  EXPECT_EQ(Requests(Feed(Read(0, kMtu))).size(), 1);
  Wait(kOrphanTime + kSecond);
  EXPECT_EQ(OpenPdcs(), 0);
  EXPECT_EQ(nic->deadline(), kNever);
}

TEST_F(Target, ATrimmedPacketOnlyDrawsANack) {
  const auto trimmed = [&](const Frame& frame, uint8_t dscp) {
    const ByteString whole = Encode(frame);
    const auto udp = whole.begin() + ethernet::kSize + ipv4::kSize;
    return FeedBytes(Wrap({udp, udp + 24}, protocol::kUdp, TrafficClass(dscp, 0)));
  };
  const Frames first = trimmed(Write(0), kDscp.trimmed);
  EXPECT_EQ(NackIn(first), NackCode::kTrimmed);
  EXPECT_EQ(One(first).pds.source_id, 0);
  EXPECT_EQ(OpenPdcs(), 0);
  Open(Write(0));
  const Frames later = trimmed(Write(1), kDscp.trimmed_last_hop);
  EXPECT_EQ(NackIn(later), NackCode::kTrimmedLastHop);
  EXPECT_EQ(One(later).pds.psn, kStart + 1);
  EXPECT_TRUE(trimmed(Command(Control::kNoop, 1), kDscp.trimmed).empty());
  EXPECT_EQ(Through(One(Feed(Write(2)))), 0);
}

TEST_F(Target, RodDropsWhatFollowsAGapAndComplainsOnceForEachPass) {
  Open(Write(0, Type::kRod));
  for (int pass = 0; pass < 2; ++pass) {
    const Frames nack = FeedBurst({Write(2, Type::kRod), Write(3, Type::kRod)});
    EXPECT_EQ(NackIn(nack), NackCode::kRodOutOfOrder);
    EXPECT_EQ(One(nack).pds.payload, kStart + 1);
  }
  EXPECT_EQ(Through(One(Feed(Write(1, Type::kRod)))), 1);
  EXPECT_EQ(mailbox->done, (Numbers{0, 1}));
}

TEST_F(Target, PacketsThatFitNoPdcAreRefusedAndTouchNothing) {
  reorder_memory = 0;
  Restart();
  EXPECT_EQ(NackIn(Feed(Write(1024))), NackCode::kInvalidSyn);
  Open(Command(Control::kNoop, 0));
  Frame stranger = Write(1);
  stranger.host = 3;
  EXPECT_EQ(NackIn(Feed(stranger)), NackCode::kHeaderMismatch);
  EXPECT_EQ(NackIn(Feed(Write(1).With(&Pds::source_id, 5))), NackCode::kHeaderMismatch);
  EXPECT_EQ(NackIn(Feed(Write(1).With(&Pds::destination_id, id ^ 1))), NackCode::kInvalidPdc);
  EXPECT_EQ(Count(Counter::kDropUnknownPdc), 3);
  EXPECT_EQ(NackIn(Feed(Write(1, Type::kRod))), NackCode::kModeMismatch);
  EXPECT_EQ(NackIn(Feed(Write(2))), NackCode::kNoPacketBuffer);
  EXPECT_TRUE(Feed(Write(1025)).empty());
  EXPECT_EQ(Count(Counter::kDropOutOfWindow), 2);

  ByteString corrupt = Encode(Write(1));
  corrupt[corrupt.size() - kCrc32cSize - 1] ^= 1;
  EXPECT_TRUE(FeedBytes(corrupt).empty());
  EXPECT_EQ(Count(Counter::kDropBadCrc), 1);
  EXPECT_TRUE(Untouched());
}

TEST_F(Target, ABadRequestGetsItsReturnCodeAndTouchesNothing) {
  using enum ReturnCode;
  const uint32_t read_only = Register(IBV_ACCESS_REMOTE_READ);
  const std::vector<std::pair<ReturnCode, std::function<void(Request&)>>> cases = {
      {kBadKey, [](Request& r) { r.match_bits = kKey ^ 1; }},
      {kBadKey, [](Request& r) { r.match_bits |= uint64_t{1} << 40; }},
      {kPermissionViolation, [&](Request& r) { r.match_bits = read_only; }},
      {kBadAddress, [](Request& r) { r.buffer_offset = kRegion - 1; }},
      {kBadAddress, [](Request& r) { r.buffer_offset = UINT64_MAX; }},
      {kBadAddress, [](Request& r) { r.length = UINT32_MAX; }},
      {kBadJob, [](Request& r) { r.job = kJob + 1; }},
      {kBadJob,
       [](Request& r) { r = {.job = 2, .target = kRelativeTarget, .flags = r.kRelative}; }},
      {kBadIndex, [](Request& r) { r.target += 1; }},
      {kBadPid, [](Request& r) { r.target += 1 << 12; }},
      {kTooLong, [](Request& r) { r.length = 0; }},
      {kTooLong, [](Request& r) { r.opcode = Opcode::kSend, r.length = kMtu + 1; }},
      {kUnsupportedOperation, [](Request& r) { r.opcode = Opcode::kRendezvousSend; }},
  };
  int n = 0;
  for (const auto& [code, spoil] : cases) {
    Frame frame = Write(n++);
    spoil(*frame.request);
    const Frame ack = One(Feed(frame));
    EXPECT_EQ(CodeOf(ack), code) << "case " << n;
    EXPECT_TRUE(ack.pds.Has(flag::kPleaseClear));
  }
  EXPECT_TRUE(Untouched());
  EXPECT_TRUE(mailbox->done.empty());
}

TEST_F(Target, AnEarlyWriteCannotStandInForTheOperandOfAnAtomic) {
  ordered = false;
  Restart();
  Frame opening = Add(0), closing = Write(1);
  opening.part.flags = Request::kFirst;
  opening.payload = {};
  closing.part.flags = Request::kLast;
  closing.request->message_id = 0;
  Feed(closing);
  const Frame ack = Feed(opening).at(0);
  EXPECT_EQ(CodeOf(ack), ReturnCode::kOperationViolation);
  EXPECT_TRUE(ack.payload.empty());
}

// The NIC is the initiator.
class Initiator : public Bench {
 protected:
  static constexpr Request kWrite{.length = 8, .opcode = Opcode::kWrite};
  static constexpr Request kLongWrite{.length = 4 * kMtu, .opcode = Opcode::kWrite};

  // It comes in no time, and so must not count as a measure of the round trip.
  static Frame ReplyTo(const Frame& cause, Pds pds) {
    pds.flags |= cause.pds.flags & flag::kRetransmission;
    pds.source_id = kPeerId;
    pds.destination_id = cause.pds.source_id;
    return {
        .pds = pds,
        .state = {.kind = AckState::kNscc, .mpr = kDefaultMpr, .service_time = kLongestServiceTime},
        .ev = cause.ev};
  }
  // The cumulative PSN is `behind` that of `cause`.
  static Frame Ack(const Frame& cause, uint16_t behind = 0) {
    return ReplyTo(cause, {.type = Type::kAckCc, .word = behind, .psn = cause.pds.psn - behind});
  }
  static Frame Nack(const Frame& cause, NackCode code) {
    return ReplyTo(cause, {.type = Type::kNack, .psn = cause.pds.psn})
        .With(&Pds::word, static_cast<int>(code) << 8);
  }
  // On the PDC whose first packet was `first`. If it takes a PSN, that is the peer's first.
  static Frame Command(const Frame& first, Control control, uint32_t payload = 0) {
    const Pds pds{.type = Type::kControl,
                  .flags = flag::kAckRequest,
                  .psn = first.pds.psn,
                  .payload = payload};
    return ReplyTo(first, pds).With(&Pds::subtype, control);
  }
  // Opens a PDC with a message that succeeds, and returns its packet.
  Frame Establish() {
    Frame first = One(Post(kWrite));
    Feed(Ack(first));
    return first;
  }

  enum class Reaction : uint8_t { kNone, kResend, kWaitAndResend, kNewPdc, kFail };
  Reaction ReactionTo(const Frame& nack, const Frame& sent) {
    const Frames at_once = Requests(Feed(nack));
    if (!outbox->results.empty()) {
      EXPECT_EQ(outbox->results, Results{ReturnCode::kUndeliverable});
      return Reaction::kFail;
    }
    const Frames again = at_once.empty() ? Requests(Wait(10 * kRtt)) : at_once;
    if (again.empty()) return Reaction::kNone;
    const Pds pds = One(again).pds;
    if (pds.source_id != sent.pds.source_id) return Reaction::kNewPdc;
    EXPECT_TRUE(pds.psn == sent.pds.psn && pds.Has(flag::kRetransmission));
    return at_once.empty() ? Reaction::kWaitAndResend : Reaction::kResend;
  }
};

TEST_F(Initiator, EveryNackCodeHasItsReactionButOnlyInsideTheWindow) {
  const std::vector<std::pair<Reaction, Numbers>> table = {
      {Reaction::kResend, {1, 2, 3, 7, 8, 0xa, 0xb, 0xd, 0x12, 0x14, 0x1a, 0xfd, 0xfe}},
      {Reaction::kWaitAndResend, {4, 5, 6, 9, 0x18}},
      {Reaction::kNewPdc, {0xe, 0xf, 0x10, 0x15, 0x16}},
      {Reaction::kFail, {0x11, 0x13, 0x19, 0xff}},
      {Reaction::kNone, {0, 0xc, 0x1b, 0xfc}},
  };
  for (const auto& [reaction, codes] : table) {
    for (const int code : codes) {
      for (const int distance : {0, -1, 2, 1 << 30}) {
        Restart();
        const Frame sent = One(Post(kWrite));
        const Frame nack = Nack(sent, static_cast<NackCode>(code))
                               .With(&Pds::payload, sent.pds.psn)
                               .With(&Pds::psn, sent.pds.psn + distance);
        EXPECT_EQ(ReactionTo(nack, sent), distance == 0 ? reaction : Reaction::kNone)
            << "code " << code << " at distance " << distance;
      }
    }
  }
}

TEST_F(Initiator, ANewStartPsnRenumbersItsPackets) {
  const Frame nack = Nack(One(Post(kWrite)), NackCode::kNewStartPsn).With(&Pds::payload, 5000);
  const Frame again = One(Feed(nack));
  EXPECT_EQ(again.pds.psn, 5000);
  EXPECT_EQ(again.pds.destination_id, kPeerId);
  EXPECT_TRUE(Feed(nack).empty());
  Feed(Ack(again));
  EXPECT_EQ(outbox->results, Results{ReturnCode::kOk});
}

TEST_F(Initiator, EveryPacketHasSynUntilThePeerAnswers) {
  const Frames sent = Post(kLongWrite);
  ASSERT_EQ(sent.size(), 4);
  for (const Frame& frame : sent) {
    EXPECT_TRUE(frame.pds.is_syn());
    EXPECT_EQ(frame.pds.start_psn(), sent[0].pds.psn);
  }
  // An ACK from before the start is of an earlier PDC, and its ID would lead nowhere.
  Feed(Ack(sent[0], 2).With(&Pds::source_id, kPeerId + 1));
  EXPECT_TRUE(One(Post(kWrite)).pds.is_syn());
  Feed(Ack(sent[0]));
  const Pds later = One(Post(kWrite)).pds;
  EXPECT_FALSE(later.is_syn());
  EXPECT_EQ(later.destination_id, kPeerId);
}

TEST_F(Initiator, AFirstWindowThatIsLostWholeGoesAgain) {
  for (const bool peer_says_so : {true, false}) {
    Restart();
    const Frames sent = Post({.length = 1 << 20, .opcode = Opcode::kWrite});
    const Frame ask = Controls(Wait(4 * kRtt), Control::kAckRequest).at(0);
    const Frames again =
        Requests(peer_says_so ? Feed(Nack(ask, NackCode::kNotReceived).With(&Pds::source_id, 0))
                              : Wait(flow.retry.base()));
    ASSERT_GT(again.size(), sent.size() / 2);
    EXPECT_EQ(again[0].pds.psn, sent[0].pds.psn);
  }
}

TEST_F(Initiator, AMessageForARestartedPeerGoesAgainOnANewPdc) {
  Establish();
  const Frame lost = One(Post(kWrite));
  const Frame again = One(Feed(Nack(lost, NackCode::kInvalidPdc).With(&Pds::source_id, 0)));
  EXPECT_TRUE(again.pds.is_syn());
  Feed(Ack(again));
  EXPECT_EQ(outbox->results, Results(2, ReturnCode::kOk));
}

TEST_F(Initiator, WhatAPeerHalfReceivedDoesNotFailAnotherFlowToItsSuccessor) {
  config.pdcs_per_peer = 1;
  Restart();
  const Frames half = Post(kLongWrite);
  Feed(Ack(half[0]));
  Post(kWrite);
  Outbox newer(nic->uet(), flow);
  newer.requests = {kWrite};
  newer.Wake();
  const Frame lost = One(Wait(0));
  const Frame again = One(Feed(Nack(lost, NackCode::kInvalidPdc).With(&Pds::source_id, 0)));
  EXPECT_TRUE(again.pds.is_syn());
  Feed(Ack(again));
  EXPECT_EQ(outbox->results, Results(2, ReturnCode::kUndeliverable));
  EXPECT_EQ(newer.results, Results{ReturnCode::kOk});
}

TEST_F(Initiator, AMessageThatIsKnownToHaveArrivedIsNeverBegunAgain) {
  const Frame first = One(Post(kWrite)), second = One(Post(kWrite));
  Feed(Ack(second, 2));
  EXPECT_TRUE(Feed(Nack(first, NackCode::kClosing)).empty());
  EXPECT_EQ(outbox->results, Results(2, ReturnCode::kUndeliverable));
}

TEST_F(Initiator, ASackBitIsNoProofOfSuccessAndALostResponseIsFetchedAndCleared) {
  const Frame first = One(Post(kWrite)), second = One(Post(kWrite));
  Frame ack = Ack(second, 2);
  ack.state.bitmap = 0b111;
  Feed(ack);
  const Frames asked = Wait(4 * kRtt);
  EXPECT_TRUE(Requests(asked).empty());
  EXPECT_EQ(Controls(asked, Control::kAckRequest).at(0).pds.psn, first.pds.psn);
  EXPECT_TRUE(outbox->results.empty());

  Frame error = Ack(first, 1).Flagged(flag::kPleaseClear);
  error.response = {.kind = Response::kPlain, .code = ReturnCode::kBadKey};
  EXPECT_EQ(One(Controls(Feed(error), Control::kClearCommand)).pds.payload, first.pds.psn);
  Feed(Ack(second));
  EXPECT_THAT(outbox->results, ElementsAre(ReturnCode::kBadKey, ReturnCode::kOk));
}

TEST_F(Initiator, ResponsesThatWereLostTogetherAreFetchedTogether) {
  constexpr Request kShortRead{.length = 8, .opcode = Opcode::kRead};
  Establish();
  Frames sent;
  for (const Request& request : {kShortRead, kShortRead, kWrite, kShortRead, kWrite, kShortRead}) {
    sent.push_back(One(Post(request)));
  }
  Frame ack = Ack(sent[4], 5);
  ack.state.bitmap = 0b111111;
  Feed(ack);
  std::set<Psn> asked;
  for (const Frame& each : Controls(Wait(4 * kRtt), Control::kAckRequest))
    asked.insert(each.pds.psn);
  EXPECT_EQ(asked, (std::set{sent[0].pds.psn, sent[1].pds.psn, sent[3].pds.psn}));
}

TEST_F(Initiator, PacketsHiddenBehindAKeptResponseAreNotTakenForLost) {
  Establish();
  const Frame first = One(Post(kWrite));
  ASSERT_EQ(Post({.length = 100 * kMtu, .opcode = Opcode::kWrite}).size(), 100);
  const Frame probe = Controls(Wait(4 * kRtt), Control::kProbe).at(0);
  Frame kept = Ack(first, 1).Flagged(flag::kPleaseClear);
  kept.response = {.kind = Response::kPlain, .overflow = true};
  Frame answer = Ack(first, 1).Flagged(flag::kAnswersProbe).With(&Pds::word, probe.pds.word);
  answer.state.bitmap = ~uint64_t{0};
  EXPECT_TRUE(Requests(FeedBurst({kept, answer})).empty());
  EXPECT_EQ(Count(Counter::kLossesInferred), 0);
}

std::vector<Request> RunsOfLikeRequests(uint64_t seed) {
  Random random(seed);
  std::vector<Request> requests;
  Request request{.length = 8, .opcode = Opcode::kWrite};
  for (uint32_t n = 0; n < 60; ++n) {
    constexpr std::array<uint32_t, 7> kLengths = {0, 5, 8, 64, 65, kMtu, kMtu + 1};
    if (random.Chance(0.2)) request.length = kLengths[random.Next() % kLengths.size()];
    if (random.Chance(0.2)) request.opcode = random.Chance(0.5) ? Opcode::kWrite : Opcode::kSend;
    request.flags = random.Chance(0.5) ? Request::kHeaderData : 0;
    request.buffer_offset = request.match_bits = request.header_data = random.Next();
    requests.push_back(request);
  }
  return requests;
}

// Runs of messages that have one size and opcode are made as copies of one frame.
TEST_F(Initiator, MessagesSentTogetherAreThoseSentSingly) {
  testing::ForEachSeed(30, [&](uint64_t seed) {
    const std::vector<Request> requests = RunsOfLikeRequests(seed);
    const auto send = [&](bool singly) {
      Restart();
      Establish();
      std::vector<ByteString> sent;
      for (const Request& each : requests) {
        outbox->requests.push_back(each);
        outbox->Wake();
        if (!singly && &each != &requests.back()) continue;
        for (const Frame& frame : Wait(0)) sent.push_back(Encode(frame));
      }
      return sent;
    };
    const std::vector<ByteString> together = send(false);
    EXPECT_GE(together.size(), requests.size());
    EXPECT_EQ(together, send(true));
  });
}

TEST_F(Initiator, ItKeepsToThePeersPsnRange) {
  Frame ack = Ack(One(Post(kWrite)));
  ack.state.mpr = 1;
  Feed(ack);
  EXPECT_EQ(Post({.length = 200 * kMtu, .opcode = Opcode::kWrite}).size(), kPsnsPerMpr);
}

TEST_F(Initiator, RodKeepsToOnePathAndGoesBackToTheGap) {
  flow.delivery = Delivery::kRod;
  Restart();
  const Frames sent = Post(kLongWrite);
  const Frames again =
      Feed(Nack(sent.at(2), NackCode::kRodOutOfOrder).With(&Pds::payload, sent[1].pds.psn));
  ASSERT_EQ(again.size(), 3);
  for (size_t i = 0; i < again.size(); ++i) {
    EXPECT_TRUE(again[i].pds.is_rod());
    EXPECT_EQ(again[i].pds.psn, sent[i + 1].pds.psn);
    EXPECT_EQ(again[i].ev, sent[0].ev);
  }
}

TEST_F(Initiator, AnIdlePdcClosesThoughCommandsAndAnswersAreLost) {
  const Frame first = Establish();
  EXPECT_TRUE(Wait(config.idle_time - 1).empty());
  Feed(Command(first, Control::kProbe));  // This is no reason to stay open.
  const Frames closes = Controls(Wait(20 * kRtt), Control::kCloseCommand);
  ASSERT_GE(closes.size(), 2);
  EXPECT_EQ(closes[1].pds.psn, first.pds.psn + 1);

  const Frame reopened = One(Post(kWrite));
  EXPECT_NE(reopened.pds.source_id, first.pds.source_id);
  Feed(Nack(closes[1], NackCode::kInvalidPdc).With(&Pds::source_id, 0));
  EXPECT_EQ(OpenPdcs(), 1);
  Feed(Ack(reopened));
  Wait(kSecond);  // No command is ever answered.
  EXPECT_EQ(OpenPdcs(), 0);
}

TEST_F(Initiator, ItClosesOnRequestOnceItsMessagesHaveEnded) {
  for (const bool by_ack : {false, true}) {
    Restart();
    const Frame first = Establish(), pending = One(Post(kWrite));
    const Frame request =
        by_ack ? Ack(first).Flagged(flag::kPleaseClose) : Command(first, Control::kCloseRequest);
    EXPECT_TRUE(Controls(Feed(request), Control::kCloseCommand).empty());
    EXPECT_TRUE(Post(kWrite).empty());  // On another PDC it could overtake.
    const Frames after = Feed(Ack(pending));
    EXPECT_TRUE(One(Requests(after)).pds.is_syn());
    Feed(Ack(One(Controls(after, Control::kCloseCommand))));
    EXPECT_EQ(OpenPdcs(), 1);
  }
}

TEST_F(Initiator, ItAnswersAClearRequestAndANoop) {
  const Frame first = Establish();
  const Frames clear = Feed(Command(first, Control::kClearRequest));
  EXPECT_EQ(One(Controls(clear, Control::kClearCommand)).pds.payload, first.pds.psn);
  EXPECT_TRUE(One(Feed(Command(first, Control::kNoop))).pds.is_ack());
}

TEST_F(Initiator, UnderRcccItAsksForCreditAndSendsNoMoreThanItGets) {
  config.congestion = Congestion::kRccc;
  Restart();
  const Frame first = Establish();
  EXPECT_EQ(first.pds.type, Type::kRudCc);
  EXPECT_TRUE(One(Post(kLongWrite)).Is(Control::kCreditRequest));
  EXPECT_FALSE(Controls(Wait(4 * kRtt), Control::kCreditRequest).empty());
  const Frame credit = Command(first, Control::kCredit, 2 * kMtu / kByteCountUnit << 8);
  EXPECT_EQ(Requests(Feed(credit)).size(), 2);
  EXPECT_TRUE(Feed(credit).empty());  // It is a running total.
}

TEST_F(Initiator, ALateRefusalOfPsnZeroIsNotTakenForThatOfACreditRequest) {
  config.congestion = Congestion::kRccc;
  config.start_psn_bits = UINT32_MAX;
  Restart();
  const Frame first = Establish();
  Feed(Command(first, Control::kCredit, 1 << 8));
  const Frame wrapped = One(Post(kWrite));
  ASSERT_EQ(wrapped.pds.psn, 0);
  Feed(Ack(wrapped));
  Post(kLongWrite);
  Feed(Nack(wrapped, NackCode::kResponseGone));
  EXPECT_EQ(outbox->results, Results(2, ReturnCode::kOk));
}

TEST_F(Initiator, AReadFailsIfAPeerThatAnswersNeverSendsTheData) {
  const Frame read = One(Post({.length = 8, .opcode = Opcode::kRead}));
  Feed(Ack(read));
  for (const Nanos end = now + 2 * kOrphanTime; now < end && outbox->results.empty();) {
    const Frames probes = Controls(Wait(100 * kMillisecond), Control::kProbe);
    Feed(Ack(read).Flagged(flag::kAnswersProbe).With(&Pds::word, probes.at(0).pds.word));
  }
  EXPECT_EQ(outbox->results, Results{ReturnCode::kUndeliverable});
}

TEST_F(Initiator, EndlessPatienceEndsWithTheFlowThatHadIt) {
  flow.retry = RetryPolicy::ForRc(0, 7, 0);
  Restart();
  Post(kWrite);
  Wait(2 * kOrphanTime);
  EXPECT_TRUE(outbox->results.empty());
  outbox.reset();
  Wait(2 * kOrphanTime);
  EXPECT_EQ(OpenPdcs(), 0);
}

TEST_F(Initiator, ResourcesThatMayBelongToDifferentProcessesShareNoPdc) {
  const Frame first = Establish();
  flow.number += 1;
  outbox.emplace(nic->uet(), flow);
  EXPECT_EQ(Establish().pds.source_id, first.pds.source_id);
  flow.number += 1 << 18;
  outbox.emplace(nic->uet(), flow);
  EXPECT_NE(Establish().pds.source_id, first.pds.source_id);
}

// The first packet of a read does not say how much of it is wanted.
TEST_F(Initiator, ARudiReadCopesWithATargetWhoseMtuIsLarger) {
  flow.delivery = Delivery::kRudi;
  Restart();
  for (const Frame& request : Post({.length = 2 * kMtu, .opcode = Opcode::kRead})) {
    Feed({.pds = {.type = Type::kRudiResponse, .psn = request.pds.psn},
          .response = Response{.kind = Response::kWithData, .offset = request.part.offset},
          .payload = ByteString(2 * kMtu - request.part.offset, 5)});
  }
  EXPECT_EQ(outbox->results, Results{ReturnCode::kOk});
  EXPECT_EQ(outbox->fetched.size(), 2 * kMtu);
}

// A QP that fails destroys its flow in the middle of a burst.
TEST(Scheduling, ATaskDestroyedWhileTouchedAgainMakesNoOtherMissItsTurn) {
  struct Step : Task {
    void FinishBurst(Nanos) override { act(); }
    Nanos deadline() const override { return kNever; }
    void OnTimer(Nanos) override {}
    std::function<void()> act = [] {};
  };
  Scheduler scheduler;
  auto doomed = std::make_unique<Step>();
  Step destroyer, last;
  bool finished = false;
  last.act = [&] { finished = true; };
  destroyer.act = [&] {
    scheduler.Touch(*doomed);
    scheduler.Touch(last);
    doomed.reset();
  };
  scheduler.Touch(*doomed);
  scheduler.Touch(destroyer);
  scheduler.FinishTouched(0);
  EXPECT_TRUE(finished);
}

}  // namespace
}  // namespace spraynic::uet
