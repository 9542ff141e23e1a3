// TSS on single packets, and then between whole NICs in virtual time.
#include <gmock/gmock.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "lib/fabric/addresses.h"
#include "lib/tss/packet_protection.h"
#include "tests/nic/uet_fault_mix.h"
#include "tests/support/hex.h"
#include "tests/support/seeds.h"

namespace spraynic::testing {
namespace {

using tss::Key;
using tss::Keyring;
using tss::KeySet;
using tss::Mode;
using tss::PacketProtection;
using tss::ReplayFilter;
using tss::ReplayWindow;
using uet::TssHeader;

constexpr char kDomainKey[] = "34448a064292601b11a0978f56a2d34cf3fc35ede1a6bc04f8db3e5243a2b0ca";
const Data kDatagram = Hex("30000000 deadbeef");

Key KeyOf(const Data& bytes) {
  Key key;
  std::ranges::copy(bytes, key.begin());
  return key;
}

IpAddress Ip(const char* text) { return Must(IpAddress::Parse(text)); }

KeySet Keys(Mode mode, uint32_t rekey_shift = 24) {
  return {{mode, 0x102, rekey_shift}, {std::nullopt, KeyOf(Hex(kDomainKey))}, 1};
}

KeySet ClientKeys(const IpAddress& address) {
  KeySet keys = Keys(Mode::kClient);
  keys.keys[1] = tss::Derive(*keys.keys[1], tss::Label::kClientServer, {.party = address});
  return keys;
}

std::shared_ptr<PacketProtection> Protect(std::shared_ptr<Keyring> keyring, uint64_t seed) {
  return std::make_shared<PacketProtection>(
      std::move(keyring), [random = Random(seed)]() mutable { return random.Next(); });
}
std::shared_ptr<PacketProtection> Protect(const KeySet& keys, uint64_t seed) {
  return Protect(std::make_shared<Keyring>(keys), seed);
}

// Its first packet has this SSI, epoch and counter.
PacketProtection StartingAt(const KeySet& keys, uint64_t name, uint64_t counter) {
  return {std::make_shared<Keyring>(keys),
          [=, calls = 0]() mutable { return ++calls == 1 ? name : counter; }};
}

Data FrameOf(const Data& udp_payload, const IpAddress& from, const IpAddress& to) {
  const EnvelopeWriter writer({.source = from,
                               .destination = to,
                               .udp_port = uet::kDefaultUdpPort,
                               .trailer = TrailerKind::kNone});
  TxFrame frame;
  std::ranges::copy(udp_payload, writer.Start(frame, {.entropy = 0xc001}, 0, udp_payload.size()));
  return {frame.header.begin(), frame.header.begin() + frame.size()};
}

Envelope EnvelopeOf(Bytes frame) {
  Envelope envelope;
  EXPECT_EQ(ParseEnvelope(frame, envelope), ParseResult::kOk);
  return envelope;
}

TssHeader HeaderOf(Bytes frame) { return TssHeader::Read(EnvelopeOf(frame).udp_payload).value(); }

const IpAddress kFrom = Ip("192.0.2.1"), kTo = Ip("192.0.2.2");

Data Sealed(uet::Protection& sender, const IpAddress& from = kFrom, const IpAddress& to = kTo) {
  const size_t size = TssHeader::kSize + kDatagram.size() + TssHeader::kTagSize;
  Data frame = FrameOf(Data(size), from, to);
  uint8_t* tss = &frame[frame.size() - size];
  sender.Seal(&frame[ethernet::kSize], tss, Bytes(kDatagram).first(4), Bytes(kDatagram).subspan(4),
              tss + TssHeader::kSize);
  return frame;
}

// "ok", or the name of the counter.
std::string Verdict(uet::Protection& receiver, const Data& frame) {
  Bytes body;
  if (const auto drop = receiver.Open(EnvelopeOf(frame), body)) return CounterName(*drop);
  return std::ranges::equal(body, kDatagram) ? "ok" : "garbled";
}

TEST(Derivation, GivesThePublishedKeys) {
  using enum tss::Label;
  const IpAddress v4 = Ip("192.168.42.1"), v6 = Ip("2001:cb0::fc0:0:0:abc");
  const std::tuple<tss::Label, tss::Derivation, const char*> cases[] = {
      {kCluster,
       {v4, 0x74e5, 0x1dc0},
       "151b4ddb30112971ddeff3213000ee74d8f18aac2135601f1e5215e505fed449 a7c6992c26b0bd5dd5c20e0c"},
      {kCluster,
       {v6, 0x74e5, 0x1dc0},
       "55d1ee8647bd53fad0e5325795af18e7559b7d42a895edf70f9c170341e8f767 9c96a5752fb5669ccd5ded3f"},
      {kClientServer,
       {v4, 0, 0x1dc0},
       "245e67ab286218530edd53c26ea9ec33c96b35192d0a0eb54d08be281c5d304b 02d5ee33684201990e1629e0"},
      {kClientServer,
       {v6, 0, 0x1dc0},
       "b59002ad3e6a9ae5864878730070f8916e43e5011acaa4be3504256185f24d97 "
       "209a3d29581028fb0da2749e"}};
  for (const auto& [label, derivation, derived] : cases) {
    EXPECT_EQ(tss::Derive(KeyOf(Hex(kDomainKey)), label, derivation), KeyOf(Hex(derived)));
  }
}

// These were sealed with Python's `cryptography`.
TEST(Packet, IsSealedAsAnotherProgramSealsIt) {
  const std::tuple<Mode, IpAddress, IpAddress, const char*> cases[] = {
      {Mode::kDirect, kFrom, kTo,
       "0d000102 c0a82a01 1dc0 0074e5abcdef 9e12bfe4eb649f7a 1662632c75bb40665ac00d40369b0561"},
      {Mode::kCluster, kFrom, kTo,
       "0d000102 c0a82a01 1dc0 0074e5abcdef 3552209fa4ab10cb e2db6d24e398ae159833a54de625378f"},
      {Mode::kCluster, Ip("2001:cb0:0:fc0::abc"), Ip("2001:db8::2"),
       "0d000102 c0a82a01 1dc0 0074e5abcdef d64f8b722b74a290 301598cddf6912d773c2c51d6638024c"},
      {Mode::kServer, kFrom, kTo,
       "0d000102 c0a82a01 0000 0074e5abcdef 8dd23ae7bc1f03ca 57d9714a47eaf99f7929893eb940b797"}};
  for (const auto& [mode, from, to, bytes] : cases) {
    PacketProtection sender = StartingAt(Keys(mode), 0x1dc0'c0a82a01, 0x74e5abcdef);
    const Data expected = FrameOf(Hex(bytes), from, to);
    EXPECT_EQ(Sealed(sender, from, to), expected);
    EXPECT_EQ(Verdict(*Protect(mode == Mode::kServer ? ClientKeys(to) : Keys(mode), 1), expected),
              "ok");
  }
  const Data without_ssi =
      Hex("09000102 1dc0 0074e5abcdef 5002f0b8430ed744 59e7df6ec11cfdc5194ffecefd31ad24");
  EXPECT_EQ(Verdict(*Protect(Keys(Mode::kCluster), 1), FrameOf(without_ssi, kFrom, kTo)), "ok");
}

TEST(Packet, NoBitFromTheAddressesOnCanChangeAndNoByteCanGo) {
  const auto receiver = Protect(Keys(Mode::kCluster), 1);
  const IpAddress from = HostIpv6(0), to = HostIpv6(1);
  const Data frame = Sealed(*Protect(Keys(Mode::kCluster), 2), from, to);
  constexpr size_t kChecksum = ethernet::kSize + ipv6::kSize + udp::kChecksum;
  for (size_t bit = 8 * (ethernet::kSize + ipv6::kSource); bit < 8 * frame.size(); ++bit) {
    if (bit / 8 == kChecksum || bit / 8 == kChecksum + 1) continue;
    Data changed = frame;
    changed[bit / 8] ^= 1 << bit % 8;
    EXPECT_EQ(Verdict(*receiver, changed), "drop_unauthentic") << bit;
  }
  for (size_t size = kChecksum + 2; size < frame.size(); ++size) {
    EXPECT_EQ(Verdict(*receiver, Part(frame, 0, size)), "drop_unauthentic") << size;
  }
  Data with_checksum = frame;
  with_checksum[kChecksum] = 1;
  EXPECT_EQ(Verdict(*receiver, with_checksum), "ok");
  EXPECT_EQ(Verdict(*receiver, frame), "drop_replayed");
}

TEST(Packet, AClientReachesItsServerAloneAndOnlyFromItsOwnAddress) {
  const IpAddress other = Ip("192.0.2.3");
  const auto server = Protect(Keys(Mode::kServer), 1);
  const auto client = Protect(ClientKeys(kFrom), 2);
  const auto other_client = Protect(ClientKeys(other), 3);
  EXPECT_EQ(Verdict(*server, Sealed(*client)), "ok");
  EXPECT_EQ(Verdict(*server, Sealed(*other_client, other)), "ok");
  EXPECT_EQ(Verdict(*client, Sealed(*server, kTo, kFrom)), "ok");
  EXPECT_EQ(Verdict(*server, Sealed(*client, other)), "drop_unauthentic");
  EXPECT_EQ(Verdict(*other_client, Sealed(*server, kTo, kFrom)), "drop_unauthentic");

  tss::PacketObserver observer(Keys(Mode::kServer));
  for (const Data& frame : {Sealed(*client), Sealed(*server, kTo, kFrom)}) {
    for (int again = 0; again < 2; ++again) EXPECT_TRUE(observer.Open(EnvelopeOf(frame)));
  }
}

TEST(Packet, RotationKeepsTheCounterAndTheWindowAndEndsTheFormerKey) {
  KeySet keys = Keys(Mode::kDirect);
  const auto keyring = std::make_shared<Keyring>(keys);
  const auto sender = Protect(keyring, 1), receiver = Protect(keyring, 2);
  const Data first = Sealed(*sender), second = Sealed(*sender), third = Sealed(*sender);
  EXPECT_EQ(Verdict(*receiver, first), "ok");

  keys.keys[keys.sending = 0] = KeyOf({1});
  keyring->Set(keys);
  const Data fourth = Sealed(*sender);
  EXPECT_EQ(HeaderOf(fourth).key_number, 0);
  EXPECT_EQ(HeaderOf(fourth).counter, HeaderOf(third).counter + 1);
  EXPECT_EQ(Verdict(*receiver, fourth), "ok");
  EXPECT_EQ(Verdict(*receiver, second), "ok");
  EXPECT_EQ(Verdict(*receiver, first), "drop_replayed");

  keys.keys[1].reset();
  keyring->Set(keys);
  EXPECT_EQ(Verdict(*receiver, third), "drop_unauthentic");
}

// A program that used OpenSSL first has it taken down at exit, while the device still runs.
TEST(PacketDeathTest, IsStillProtectedWithNewKeysAfterOpenSslsCleanUp) {
  const auto exit_with_traffic = [] {
    const auto sender = Protect(Keys(Mode::kCluster, 4), 1);
    const auto receiver = Protect(Keys(Mode::kCluster, 4), 2);
    for (int i = 0; i < 100; ++i) {
      if (i == 1) OPENSSL_cleanup();
      if (Verdict(*receiver, Sealed(*sender)) != "ok") _exit(1);
    }
    _exit(0);
  };
  EXPECT_EXIT(exit_with_traffic(), ::testing::ExitedWithCode(0), "");
}

TEST(Replay, AKeyThatReturnsFindsItsWindowsAndANewKeyDoesNot) {
  const KeySet first = Keys(Mode::kDirect);
  KeySet second = first;
  second.keys[1] = KeyOf({1});
  const auto keyring = std::make_shared<Keyring>(first);
  const auto receiver = Protect(keyring, 1);
  PacketProtection sender = StartingAt(first, 7, 1 << 20), restarted = StartingAt(second, 7, 0);
  const Data recorded = Sealed(sender);
  EXPECT_EQ(Verdict(*receiver, recorded), "ok");
  keyring->Set(second);
  EXPECT_EQ(Verdict(*receiver, Sealed(restarted)), "ok");
  keyring->Set(first);
  EXPECT_EQ(Verdict(*receiver, recorded), "drop_replayed");
  EXPECT_EQ(Verdict(*receiver, Sealed(sender)), "ok");
}

TEST(Replay, AFloodOfSendersFromOneAddressDisplacesOnlyItsOwnOldest) {
  ReplayFilter filter;
  constexpr uint64_t kFlood = 3 * ReplayFilter::kMarks;
  for (uint64_t name = 0; name < 100; ++name) ASSERT_TRUE(filter.Admit({kTo, name}, 100));
  for (uint64_t name = 0; name < kFlood; ++name) ASSERT_TRUE(filter.Admit({kFrom, name}, 100));
  for (uint64_t name = 0; name < 100; ++name) ASSERT_FALSE(filter.Admit({kTo, name}, 100));
  EXPECT_FALSE(filter.Admit({kFrom, kFlood - ReplayFilter::kMarks / 2}, 100));
  EXPECT_TRUE(filter.Admit({kFrom, 0}, 100));
}

TEST(Replay, AWindowAdmitsWhatASetWouldUnlessItIsTooLate) {
  ForEachSeed(20, [](uint64_t seed) {
    Random random(seed);
    ReplayWindow window(0);
    std::set<uint64_t> seen;
    uint64_t newest = random.Below(1 << 20);
    for (int i = 0; i < 10'000; ++i) {
      newest += random.Below(random.Chance(0.001) ? 200'000 : 40);
      const uint64_t counter =
          newest - std::min<uint64_t>(newest, random.Below(Pick(random, {1, 100, 80'000})));
      const bool in_time = seen.empty() || counter + ReplayWindow::kSize - 64 > *seen.rbegin();
      const bool admitted = window.Admit(counter), fresh = seen.insert(counter).second;
      if (in_time || !fresh) {
        ASSERT_EQ(admitted, fresh) << counter;
      }
    }
  });
}

TEST(Replay, ASenderThatLostItsWindowIsStillNotReplayed) {
  ReplayFilter filter;
  constexpr uint64_t kSenders = 5 * ReplayFilter::kWindows;
  for (uint64_t name = 0; name < kSenders; ++name) ASSERT_TRUE(filter.Admit({kFrom, name}, 100));
  EXPECT_TRUE(filter.Admit({kFrom, kSenders - ReplayFilter::kWindows}, 99));
  EXPECT_FALSE(filter.Admit({kFrom, 0}, 99));
  for (uint64_t name = 0; name < kSenders; ++name) {
    ASSERT_FALSE(filter.Admit({kFrom, name}, 100));
    ASSERT_TRUE(filter.Admit({kFrom, name}, 101));
  }
}

TEST(TssFaultMixes, EveryOperationOfEveryQpTakesEffectOnceAndInOrder) {
  uint64_t replayed = 0, unauthentic = 0, runs = 0;
  ForEachSeed(100, [&](uint64_t seed) {
    Random random(~seed);
    const KeySet keys =
        Keys(Pick(random, {Mode::kDirect, Mode::kCluster}), Pick(random, {4U, 24U}));
    RunUetFaultMix(
        seed,
        [&](const Counters& counters) {
          replayed += counters[Counter::kDropReplayed];
          unauthentic += counters[Counter::kDropUnauthentic];
        },
        [&] { return Protect(keys, random.Next()); });
    ++runs;
  });
  if (runs < 100) return;
  EXPECT_GT(replayed, 0);
  EXPECT_GT(unauthentic, 0);
}

// Host 0 writes to host 8.
class Session {
 public:
  static constexpr uint32_t kSize = 100'000;
  static constexpr uint8_t kFill = 0xa5;

  Session(std::shared_ptr<uet::Protection> writer, std::shared_ptr<uet::Protection> reader)
      : a(cluster.AddHost(0, Config(std::move(writer)))),
        b(cluster.AddHost(8, Config(std::move(reader)))) {
    std::ranges::fill(local.bytes, kFill);
    cluster.network().SetTap([this](int host, int, std::span<uint8_t> frame) {
      (host == 0 ? sent : answered).emplace_back(frame.begin(), frame.end());
      return true;
    });
  }

  // Returns once the PDC has closed.
  ibv_wc_status Write() {
    Must(sender.Write(0, local, 0, remote, 0, kSize));
    cluster.RunFor(2 * kSecond);
    return sender.TakeSendCompletions().at(0).status;
  }

  // Sends again, in order and on one path, all that the writer sent. Returns how many frames.
  size_t Replay() {
    Driver& driver = cluster.network().Attach(0);
    const std::vector<Data> frames = sent;
    for (const Data& bytes : frames) {
      constexpr uint16_t kHeaderSize = ethernet::kSize + ipv4::kSize + udp::kSize;
      TxFrame frame{.payload = &bytes[kHeaderSize],
                    .payload_size = static_cast<uint32_t>(bytes.size() - kHeaderSize),
                    .header_size = kHeaderSize,
                    .ip_offset = ethernet::kSize,
                    .next_hop = driver.RouteTo(HostIpv4(8), 0).next_hop,
                    .trailer = TrailerKind::kNone};
      std::copy_n(bytes.begin(), kHeaderSize, frame.header.begin());
      driver.Transmit({&frame, 1}, cluster.now());
      cluster.RunFor(20 * kMicrosecond);
    }
    cluster.RunFor(2 * kSecond);
    return frames.size();
  }

  bool Untouched() const { return std::ranges::count(remote.bytes, 0) == kSize; }
  bool PayloadShows() const {
    return std::ranges::any_of(
        sent, [](const Data& frame) { return !std::ranges::search_n(frame, 8, kFill).empty(); });
  }

  Cluster cluster{{}, 1, Transport::kUet};
  Host& a;
  Host& b;
  Buffer& local = a.Register(kSize);
  Buffer& remote = b.Register(kSize);
  End sender = Cluster::Connect(a, b, {.mrc = std::nullopt}).first;
  std::vector<Data> sent, answered;

 private:
  static NicConfig Config(std::shared_ptr<uet::Protection> protection) {
    return {.uet = {.protection = std::move(protection), .ev_mode = EvMode::kUdpPort}};
  }
};

// The target forgets a PDC that is not confirmed in time, and so refuses the write a second time.
TEST(Session, OutlastsAStopWhileItOpens) {
  Session session(Protect(Keys(Mode::kCluster), 1), Protect(Keys(Mode::kCluster), 2));
  Must(session.sender.Write(0, session.local, 0, session.remote, 0, 100));
  ASSERT_TRUE(session.cluster.RunUntil([&] { return !session.answered.empty(); }));
  // The answer arrives, and what the writer then sends is lost.
  session.cluster.network().SetTap([](int host, int, std::span<uint8_t>) { return host != 0; });
  session.cluster.RunFor(100 * kMicrosecond);
  session.cluster.network().SetTap(nullptr);
  for (const size_t host : {0, 1}) session.cluster.Pause(host, 5 * kSecond);
  session.cluster.RunFor(6 * kSecond);
  EXPECT_EQ(session.sender.TakeSendCompletions().at(0).status, IBV_WC_SUCCESS);
}

TEST(Session, ShowsNoPayloadAndRepeatsNoNonce) {
  Session plain(nullptr, nullptr);
  EXPECT_EQ(plain.Write(), IBV_WC_SUCCESS);
  EXPECT_TRUE(plain.PayloadShows());

  Session session(Protect(ClientKeys(HostIpv4(0)), 1), Protect(Keys(Mode::kServer), 2));
  session.cluster.network().SetImpairments({.loss = 0.2});
  EXPECT_EQ(session.Write(), IBV_WC_SUCCESS);
  EXPECT_EQ(session.remote.bytes, session.local.bytes);
  EXPECT_FALSE(session.PayloadShows());
  EXPECT_GT(session.a.counters[Counter::kTxRetransmits], 0);
  std::set<std::pair<uint32_t, uint64_t>> nonces;
  for (const auto* frames : {&session.sent, &session.answered}) {
    for (const Data& frame : *frames) {
      EXPECT_TRUE(nonces.emplace(*HeaderOf(frame).source, HeaderOf(frame).sequence()).second);
    }
  }
}

TEST(Session, WithoutTheRightKeyIsCountedAndNeverAnswered) {
  KeySet other_key = Keys(Mode::kCluster), other_domain = other_key;
  other_key.keys[1]->at(31) ^= 1;
  ++other_domain.domain.id;
  for (const auto& writer :
       {Protect(other_key, 1), Protect(other_domain, 1), Protect(Keys(Mode::kDirect), 1),
        std::shared_ptr<PacketProtection>()}) {
    Session session(writer, Protect(Keys(Mode::kCluster), 2));
    EXPECT_EQ(session.Write(), IBV_WC_RETRY_EXC_ERR);
    EXPECT_TRUE(session.Untouched());
    EXPECT_EQ(session.b.counters[Counter::kDropUnauthentic], session.sent.size());
    EXPECT_THAT(session.answered, ::testing::IsEmpty());
  }
}

TEST(Session, ReplayedWholeHasNoEffectEvenOnAReceiverThatHasForgottenIt) {
  const KeySet keys = Keys(Mode::kCluster);
  const auto reader = Protect(keys, 2);
  Session session(Protect(keys, 1), reader);
  ASSERT_EQ(session.Write(), IBV_WC_SUCCESS);
  std::ranges::fill(session.remote.bytes, 0);
  session.answered.clear();

  const size_t count = session.Replay();
  EXPECT_EQ(session.b.counters[Counter::kDropReplayed], count);
  EXPECT_THAT(session.answered, ::testing::IsEmpty());

  // Now only the secure open stands in the way.
  session.sent.resize(count);
  std::destroy_at(reader.get());
  std::construct_at(reader.get(), std::make_shared<Keyring>(keys), [] { return 3; });
  session.Replay();
  EXPECT_EQ(session.b.counters[Counter::kDropReplayed], count);
  EXPECT_EQ(session.b.counters[Counter::kPdcsOpened], 2);
  EXPECT_EQ(session.b.nic.uet().pdcs().size(), 0);
  EXPECT_TRUE(session.Untouched());
  EXPECT_EQ(session.Write(), IBV_WC_SUCCESS);
}

TEST(Session, OtherConnectedQpsAreRefused) {
  Session session(Protect(Keys(Mode::kCluster), 1), nullptr);
  CompletionQueue* cq = session.sender.send_cq;
  for (const QpSpec& spec :
       {QpSpec{.type = IBV_QPT_UC, .send_cq = cq}, QpSpec{.type = IBV_QPT_XRC_RECV},
        QpSpec{.type = IBV_QPT_RC, .send_cq = cq, .mrc = mrc::ConnectionConfig()}}) {
    EXPECT_TRUE(absl::IsUnimplemented(session.a.nic.CreateQp(spec).status()));
  }
}

}  // namespace
}  // namespace spraynic::testing
