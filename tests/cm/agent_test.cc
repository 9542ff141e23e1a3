// Agents on a faulty network, in virtual time.
#include "lib/cm/agent.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "tests/support/seeds.h"

namespace spraynic::cm {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Kind = CmMessage::Kind;
using Reason = CmMessage::Reason;
using Seen = std::pair<rdma_cm_event_type, int>;

constexpr Seen kRequest{RDMA_CM_EVENT_CONNECT_REQUEST, 0},
    kReply{RDMA_CM_EVENT_CONNECT_RESPONSE, 0}, kEstablished{RDMA_CM_EVENT_ESTABLISHED, 0},
    kDisconnected{RDMA_CM_EVENT_DISCONNECTED, 0}, kTimeWaitOver{RDMA_CM_EVENT_TIMEWAIT_EXIT, 0},
    kTimedOut{RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT};
constexpr Seen Rejected(Reason reason) {
  return {RDMA_CM_EVENT_REJECTED, static_cast<int>(reason)};
}

constexpr Nanos kDelay = 10 * kMicrosecond;

class World {
 public:
  // A program that acts only when the test says, or in `react`.
  struct Process : Owner {
    Process(World& around, uint32_t host, uint64_t own_guid)
        : world(around), address(IpAddress::FromV4(host)), guid(own_guid), agent(*this, own_guid) {}

    void Send(const IpAddress& peer, const CmMessage& message) override {
      world.Carry(address, peer, message);
    }
    void Report(ConnectionId about, const Event& event) override {
      seen.emplace_back(event.type, event.status);
      unhandled.emplace_back(about, event.type);
      if (event.message != nullptr) answer = *event.message;
    }
    Admission Admit(ConnectionId about, const IpAddress&, const CmMessage& request) override {
      if (admission == Admission::kTaken) {
        Report(id = about, {RDMA_CM_EVENT_CONNECT_REQUEST, 0, &request});
      }
      return admission;
    }
    bool AloneOnHost() override { return alone; }
    bool HasEnded(uint64_t other) override { return other == world.known_dead; }

    void Connect(const Process& peer, Kind kind = Kind::kReq) {
      id = agent.Connect(peer.address, peer.guid, {.kind = kind, .qpn = 17}, world.now);
    }
    bool Accept(Kind kind = Kind::kRep) {
      return agent.With(
          id, [&](Connection& c) { return c.Accept({.kind = kind, .qpn = 18}, world.now); });
    }
    bool Reject() {
      const uint8_t data[] = {42};
      return agent.With(
          id, [&](Connection& c) { return c.Reject(Reason::kConsumer, data, world.now); });
    }
    bool Confirm() {
      return agent.With(id, [](Connection& c) { return c.Confirm(); });
    }
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;

    void Disconnect() {
      agent.With(id, [&](Connection& c) { c.Disconnect(world.now); });
    }
    void Release() {
      agent.With(id, [&](Connection& c) { c.Release(world.now); });
    }

    // Answers everything at once, as a well-behaved program does.
    void Cooperate(rdma_cm_event_type type) {
      if (type == RDMA_CM_EVENT_CONNECT_REQUEST) Accept();
      if (type == RDMA_CM_EVENT_CONNECT_RESPONSE) Confirm();
      if (type == RDMA_CM_EVENT_DISCONNECTED) Disconnect();
    }

    World& world;
    const IpAddress address;
    const uint64_t guid;
    Agent agent;
    Admission admission = Admission::kTaken;
    bool alone = true;
    bool running = true;
    std::function<void(rdma_cm_event_type)> react = [this](auto type) { Cooperate(type); };
    ConnectionId id = 0;  // Of the last event.
    std::vector<Seen> seen;
    std::deque<std::pair<ConnectionId, rdma_cm_event_type>> unhandled;
    CmMessage answer;
  };

  explicit World(uint64_t seed = 1) : random(seed) {}

  Process& Add(uint32_t host) { return processes_.emplace_back(*this, host, random.Next()); }

  void Carry(const IpAddress& from, const IpAddress& to, const CmMessage& message) {
    ++sent[message.kind];
    if (drops[message.kind] > 0) return void(--drops[message.kind]);
    for (int copies = random.Chance(duplication) ? 2 : 1; copies > 0; --copies) {
      if (random.Chance(loss)) continue;
      in_flight_.insert({now + kDelay + random.Below(jitter), {from, to, message.Serialize()}});
    }
  }

  void Pass(Nanos duration) {
    for (const Nanos end = now + duration;;) {
      Nanos next = in_flight_.empty() ? kNever : in_flight_.begin()->first;
      for (const Process& each : processes_) {
        if (each.running) next = std::min(next, each.agent.deadline());
      }
      if (next > end) return void(now = end);
      now = std::max(now, next);
      Step();
    }
  }

  Random random;
  Nanos now = 0;
  double loss = 0, duplication = 0;
  uint32_t jitter = 0;
  std::map<Kind, int> drops;  // How many more of each to lose.
  std::map<Kind, int> sent;
  uint64_t known_dead = 0;

 private:
  struct Datagram {
    IpAddress from, to;
    Mad mad;
  };

  void Step() {
    const bool due = !in_flight_.empty() && in_flight_.begin()->first <= now;
    const Datagram datagram = due ? in_flight_.extract(in_flight_.begin()).mapped() : Datagram();
    for (Process& each : processes_) {
      if (!each.running) continue;
      if (each.address == datagram.to) each.agent.Receive(datagram.from, datagram.mad, now);
      each.agent.Expire(now);
      for (; !each.unhandled.empty(); each.unhandled.pop_front()) {
        each.id = each.unhandled.front().first;
        if (each.react) each.react(each.unhandled.front().second);
      }
    }
  }

  std::multimap<Nanos, Datagram> in_flight_;
  std::deque<Process> processes_;

 public:
  Process& client = Add(1);
  Process& server = Add(2);
};

class Cm : public ::testing::Test, public World {
 protected:
  void Establish() {
    client.Connect(server);
    Pass(kMillisecond);
    ASSERT_THAT(client.seen, ElementsAre(kReply));
    ASSERT_THAT(server.seen, ElementsAre(kRequest, kEstablished));
    client.seen.clear();
    server.seen.clear();
  }
};

TEST_F(Cm, ACleanLifeTakesFiveMessagesAndLeavesNothing) {
  Establish();
  client.Disconnect();
  Pass(kTimeWaitLength + kSecond);
  for (Process* end : {&client, &server}) {
    EXPECT_THAT(end->seen, ElementsAre(kDisconnected, kTimeWaitOver));
    end->Release();
    Pass(kSecond);
    EXPECT_EQ(end->agent.size(), 0);
    EXPECT_EQ(end->agent.deadline(), kNever);
  }
  EXPECT_EQ(
      sent,
      (std::map<Kind, int>{
          {Kind::kReq, 1}, {Kind::kRep, 1}, {Kind::kRtu, 1}, {Kind::kDreq, 1}, {Kind::kDrep, 1}}));
}

TEST(CmLoss, AnyOneLossCostsMilliseconds) {
  for (const Kind kind : {Kind::kReq, Kind::kRep, Kind::kRtu, Kind::kDreq, Kind::kDrep}) {
    World world;
    world.drops[kind] = 1;
    world.client.Connect(world.server);
    world.Pass(3 * kMillisecond);
    world.client.Disconnect();
    world.Pass(3 * kMillisecond);
    EXPECT_THAT(world.client.seen, ElementsAre(kReply, kDisconnected));
    EXPECT_THAT(world.server.seen, ElementsAre(kRequest, kEstablished, kDisconnected));
    EXPECT_EQ(world.drops[kind], 0);
  }
}

TEST(CmLoss, EachEventComesOnceWhateverTheNetworkDoes) {
  testing::ForEachSeed(200, [](uint64_t seed) {
    World world(seed);
    world.loss = 0.1;
    world.duplication = 0.3;
    world.jitter = 8 * kMillisecond;
    World::Process &client = world.client, &server = world.server;
    // The client may leave before its RTU arrives, and the server may leave at the same time.
    client.react = [&](auto type) {
      client.Cooperate(type);
      if (type == RDMA_CM_EVENT_CONNECT_RESPONSE && seed % 3 != 0) client.Disconnect();
    };
    server.react = [&](auto type) {
      server.Cooperate(type);
      if (type == RDMA_CM_EVENT_CONNECT_REQUEST && seed % 3 != 1) server.Disconnect();
    };
    client.Connect(server);
    world.Pass(30 * kSecond);
    EXPECT_THAT(client.seen, ElementsAre(kReply, kDisconnected, kTimeWaitOver));
    EXPECT_THAT(server.seen, ElementsAre(kRequest, kEstablished, kDisconnected, kTimeWaitOver));
  });
}

TEST(CmLoss, ReleasingAtAnyMomentEndsBothSides) {
  testing::ForEachSeed(200, [](uint64_t seed) {
    World world(seed);
    world.loss = world.duplication = 0.1;
    world.jitter = kMillisecond;
    world.client.Connect(world.server);
    world.Pass(world.random.Below(3 * kMillisecond));
    world.client.Release();
    world.Pass(30 * kSecond);
    EXPECT_EQ(world.client.agent.size(), 0);
    if (world.server.seen.empty()) return;
    EXPECT_THAT(world.server.seen.back(),
                ::testing::AnyOf(kTimeWaitOver, Rejected(Reason::kTimeout)));
    world.server.Release();
    EXPECT_EQ(world.server.agent.size(), 0);
  });
}

TEST_F(Cm, DataBeforeTheRtuEstablishesOnce) {
  drops[Kind::kRtu] = 1;
  client.Connect(server);
  Pass(kMillisecond);
  EXPECT_THAT(server.seen, ElementsAre(kRequest));
  const auto notify = [&](Connection& connection) { return connection.NoteDataArrived(now); };
  EXPECT_TRUE(server.agent.With(server.id, notify));
  EXPECT_FALSE(server.agent.With(server.id, notify));
  Pass(kSecond);
  EXPECT_THAT(server.seen, ElementsAre(kRequest, kEstablished));
  EXPECT_EQ(sent[Kind::kRep], 1);
}

TEST_F(Cm, SlowProgramsAreWaitedFor) {
  client.react = server.react = nullptr;
  client.Connect(server);
  Pass(60 * kSecond);
  EXPECT_TRUE(server.Accept());
  Pass(60 * kSecond);
  EXPECT_TRUE(client.Confirm());
  Pass(kMillisecond);
  EXPECT_THAT(client.seen, ElementsAre(kReply));
  EXPECT_THAT(server.seen, ElementsAre(kRequest, kEstablished));
}

TEST_F(Cm, ButNotForEver) {
  server.react = nullptr;
  client.Connect(server);
  Pass(80 * kSecond);
  EXPECT_THAT(client.seen, ElementsAre(kTimedOut));
  EXPECT_THAT(server.seen, ElementsAre(kRequest, Rejected(Reason::kTimeout)));
  EXPECT_FALSE(server.Accept());
}

TEST_F(Cm, AFullBacklogDelaysARequest) {
  server.admission = Admission::kBacklogFull;
  client.Connect(server);
  Pass(2 * kPatience);
  server.admission = Admission::kTaken;
  Pass(2 * kLongestRetry);
  EXPECT_THAT(server.seen, ElementsAre(kRequest, kEstablished));
}

TEST_F(Cm, ALostRejectionIsRepeatedFromTimeWait) {
  server.react = [&](auto) {
    server.Reject();
    server.Release();
  };
  drops[Kind::kRej] = 3;
  client.Connect(server);
  Pass(20 * kMillisecond);
  EXPECT_THAT(client.seen, ElementsAre(Rejected(Reason::kConsumer)));
  EXPECT_EQ(client.answer.private_data[0], 42);
  EXPECT_THAT(server.seen, ElementsAre(kRequest));
}

TEST_F(Cm, ARefusalGivesItsReason) {
  for (const Admission admission :
       {Admission::kNoListener, Admission::kWrongTransport, Admission::kWrongMtu}) {
    server.admission = admission;
    client.Connect(server);
    Pass(kMillisecond);
  }
  EXPECT_THAT(client.seen,
              ElementsAre(Rejected(Reason::kInvalidServiceId), Rejected(Reason::kInvalidTransport),
                          Rejected(Reason::kInvalidMtu)));
}

TEST_F(Cm, OnASharedHostOnlyTheOwnerAnswers) {
  Process& neighbour = Add(2);
  neighbour.admission = Admission::kNoListener;
  neighbour.alone = server.alone = false;
  Establish();
  client.Disconnect();
  Pass(kMillisecond);
  EXPECT_EQ(neighbour.agent.counters().unmatched, 3);
  EXPECT_EQ(sent[Kind::kRej], 0);
  EXPECT_EQ(sent[Kind::kDrep], 1);
}

TEST_F(Cm, SilenceEndsEachExchange) {
  Establish();
  server.running = false;
  client.Disconnect();
  Pass(kPatience);
  client.Release();
  client.Connect(server);
  Pass(kPatience);
  client.Connect(server, Kind::kSidrReq);
  Pass(kPatience);
  EXPECT_THAT(client.seen,
              ElementsAre(Seen(RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT), kTimedOut, kTimedOut));
  EXPECT_LE(sent[Kind::kDreq], 16);
}

TEST_F(Cm, AKilledPeerDisconnects) {
  Establish();
  Pass(10 * kSecond);
  EXPECT_THAT(server.seen, IsEmpty());
  client.running = false;
  known_dead = client.guid;
  Pass(2 * kPeerCheckInterval);
  EXPECT_THAT(server.seen, ElementsAre(kDisconnected));
}

TEST_F(Cm, SidrSurvivesLossAndCanBeRefused) {
  server.react = [&](auto) { server.Accept(Kind::kSidrRep); };
  drops = {{Kind::kSidrReq, 1}, {Kind::kSidrRep, 1}};
  client.Connect(server, Kind::kSidrReq);
  Pass(100 * kMillisecond);
  EXPECT_EQ(client.answer.qpn, 18);
  server.react = [&](auto) { server.Reject(); };
  client.Connect(server, Kind::kSidrReq);
  Pass(kPatience + kSecond);
  EXPECT_THAT(client.seen, ElementsAre(kEstablished, Seen(RDMA_CM_EVENT_UNREACHABLE, 2)));
  EXPECT_THAT(server.seen, ElementsAre(kRequest, kRequest));
}

TEST_F(Cm, OnlyThePeerCanEndAConnection) {
  Establish();
  const CmMessage dreq{
      .kind = Kind::kDreq, .local_id = client.id, .remote_id = server.id, .qpn = 18};
  CmMessage other_id = dreq, other_qp = dreq;
  ++other_id.local_id;
  ++other_qp.qpn;
  server.agent.Receive(IpAddress::FromV4(3), dreq.Serialize(), now);
  server.agent.Receive(client.address, other_id.Serialize(), now);
  server.agent.Receive(client.address, other_qp.Serialize(), now);
  EXPECT_THAT(server.seen, IsEmpty());
  server.agent.Receive(client.address, dreq.Serialize(), now);
  EXPECT_THAT(server.seen, ElementsAre(kDisconnected));
}

TEST(CmGarbage, IsCountedAndLeavesNoTimerBehind) {
  testing::ForEachSeed(20, [](uint64_t seed) {
    World world(seed);
    World::Process &client = world.client, &server = world.server;
    client.Connect(server);
    for (int round = 0; round < 300; ++round) {
      Mad mad = CmMessage{.kind = Kind(0x10 + world.random.Below(9)),
                          .local_id = client.id,
                          .remote_id = server.id,
                          .qpn = 18}
                    .Serialize();
      for (int i = 0; i < 8; ++i) mad[world.random.Below(mad.size())] = world.random.Next();
      const size_t size = world.random.Chance(0.1) ? world.random.Below(mad.size()) : mad.size();
      server.agent.Receive(client.address, Bytes(mad).first(size), world.now);
      world.Pass(5 * kMicrosecond);
    }
    world.Pass(400 * kSecond);
    EXPECT_GT(server.agent.counters().malformed, 0);
    const uint64_t expired = server.agent.counters().timers_expired;
    world.Pass(10 * kSecond);
    EXPECT_EQ(server.agent.counters().timers_expired, expired);
  });
}

}  // namespace
}  // namespace spraynic::cm
