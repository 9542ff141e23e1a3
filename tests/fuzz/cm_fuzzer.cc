// Two connection managers, whose programs and network do what a script says.
#include <deque>
#include <map>
#include <set>

#include "lib/cm/agent.h"
#include "tests/fuzz/script.h"

namespace spraynic::testing {
namespace {

using cm::Admission;
using cm::Connection;
using cm::ConnectionId;
using Kind = CmMessage::Kind;

enum CmAction : uint8_t {
  kConnect,
  kAccept,
  kConfirm,
  kDisconnect,
  kReject,
  kNoteData,
  kRelease,
  kCarry,
  kLose,
  kWait,
  kChangePolicy,
  kRewrite,  // A message on its way.
  kForge,    // A copy of any earlier one.
  kCmActions
};

constexpr size_t kMostMessagesKept = 64;
constexpr int kMostTimers = 10'000;

struct Datagram {
  int to;
  Data bytes;
};

struct Wire {
  std::deque<Datagram> in_flight;
  std::vector<Datagram> history;
};

void CheckRoundTrip(Bytes mad) {
  const std::optional<CmMessage> message = CmMessage::Parse(mad);
  if (!message) return;
  EXPECT_TRUE(CmMessage::Parse(message->Serialize()) == message);
  const std::optional<IpCmHeader> header = IpCmHeader::Read(message->private_data.data());
  if (!header) return;
  std::array<uint8_t, IpCmHeader::kSize> written{};
  header->Write(written.data());
  EXPECT_TRUE(IpCmHeader::Read(written.data()).value().destination == header->destination);
}

class Manager final : public cm::Owner {
 public:
  Manager(Wire& wire, int number) : wire_(wire), number_(number), agent_(*this, GuidOf(number)) {}

  static IpAddress AddressOf(int number) { return IpAddress::FromV4(0xc0000201 + number); }
  static uint64_t GuidOf(int number) { return 1 + number; }

  cm::Agent& agent() { return agent_; }

  void Connect(Step& step, Nanos now) {
    CmMessage request{.kind = step.Pick({Kind::kReq, Kind::kSidrReq}), .qpn = 17};
    IpCmHeader{AddressOf(number_), AddressOf(1 - number_)}.Write(request.private_data.data());
    const int peer = 1 - number_;
    held_[agent_.Connect(AddressOf(peer), GuidOf(peer), request, now)].kind = request.kind;
  }

  void Act(CmAction action, Step& step, Nanos now) {
    if (held_.empty()) return;
    const auto chosen = std::next(held_.begin(), step.Byte() % held_.size());
    const ConnectionId id = chosen->first;
    const Kind reply = chosen->second.kind == Kind::kReq ? Kind::kRep : Kind::kSidrRep;
    if (action == kRelease) held_.erase(chosen);
    agent_.With(id, [&](Connection& connection) {
      if (action == kAccept) connection.Accept({.kind = reply, .qpn = 18}, now);
      if (action == kConfirm) connection.Confirm();
      if (action == kDisconnect) connection.Disconnect(now);
      if (action == kReject)
        connection.Reject(CmMessage::Reason::kConsumer, Data(step.Byte()), now);
      if (action == kNoteData) connection.NoteDataArrived(now);
      if (action == kRelease) connection.Release(now);
    });
  }

  void ReleaseAll(Nanos now) {
    for (Step first({}); !held_.empty();) Act(kRelease, first, now);
  }

  void ChangePolicy(Step& step) {
    admission_ = static_cast<Admission>(step.Byte() % (1 + static_cast<int>(Admission::kWrongMtu)));
    alone_ = step.Pick({true, false});
    peer_has_ended_ = step.Pick({false, true});
  }

  void Send(const IpAddress& /*peer*/, const CmMessage& message) override {
    if (wire_.history.size() == kMostMessagesKept) return;
    const Mad mad = message.Serialize();
    wire_.history.push_back({1 - number_, {mad.begin(), mad.end()}});
    wire_.in_flight.push_back(wire_.history.back());
  }
  void Report(ConnectionId id, const cm::Event& event) override {
    ASSERT_TRUE(held_.contains(id)) << "an event came for a released ID";
    EXPECT_TRUE(held_[id].events.insert(event.type).second) << "event " << event.type << " repeats";
  }
  Admission Admit(ConnectionId id, const IpAddress& /*peer*/, const CmMessage& request) override {
    if (admission_ == Admission::kTaken) held_[id].kind = request.kind;
    return admission_;
  }
  bool AloneOnHost() override { return alone_; }
  bool HasEnded(uint64_t /*guid*/) override { return peer_has_ended_; }

 private:
  struct Held {
    Kind kind{};
    std::set<rdma_cm_event_type> events;
  };

  Wire& wire_;
  int number_;
  cm::Agent agent_;
  std::map<ConnectionId, Held> held_;
  Admission admission_ = Admission::kTaken;
  bool alone_ = true;
  bool peer_has_ended_ = false;
};

class Conversation {
 public:
  void Take(Step step) {
    const auto action = static_cast<CmAction>(step.Byte() % kCmActions);
    const uint8_t which = step.Byte();
    Manager& manager = managers_[which % 2];
    if (action == kConnect) return manager.Connect(step, now_);
    if (action == kChangePolicy) return manager.ChangePolicy(step);
    if (action < kCarry) return manager.Act(action, step, now_);
    if (action == kWait) return RunUntil(now_ + (kMillisecond << which % 15));
    if (action == kForge) {
      if (!wire_.history.empty()) Deliver(wire_.history[which % wire_.history.size()], step);
    } else if (!wire_.in_flight.empty()) {
      const auto place = wire_.in_flight.begin() + which % wire_.in_flight.size();
      Datagram datagram = std::move(*place);
      wire_.in_flight.erase(place);
      Step unchanged({});
      if (action != kLose) Deliver(std::move(datagram), action == kRewrite ? step : unchanged);
    }
  }

  void End() {
    for (Manager& manager : managers_) manager.ReleaseAll(now_);
    RunUntil(now_ + 3600 * kSecond);
    for (Manager& manager : managers_) {
      EXPECT_EQ(manager.agent().size(), 0) << "a released connection stays for good";
      EXPECT_EQ(manager.agent().deadline(), kNever);
    }
  }

 private:
  void Deliver(Datagram datagram, Step& step) {
    std::vector<uint64_t> ids = {0, UINT64_MAX};
    for (const Datagram& each : wire_.history) ids.push_back(Load32(&each.bytes[24]));
    for (int i = 0; i < 2; ++i) Tamper(datagram.bytes, 0, step, ids);
    datagram.bytes.shrink_to_fit();
    CheckRoundTrip(datagram.bytes);
    const int source = step.Byte() == 0xff ? 2 : 1 - datagram.to;
    managers_[datagram.to].agent().Receive(Manager::AddressOf(source), datagram.bytes, now_);
  }

  void RunUntil(Nanos end) {
    for (Manager& manager : managers_) {
      cm::Agent& agent = manager.agent();
      for (int timers = 0; agent.deadline() <= end; ++timers) {
        ASSERT_LT(timers, kMostTimers) << "the timers never end";
        agent.Expire(std::max(now_, agent.deadline()));
      }
    }
    now_ = end;
  }

  Wire wire_;
  std::array<Manager, 2> managers_{{{wire_, 0}, {wire_, 1}}};
  Nanos now_ = kSecond;
};

}  // namespace

Corpus MakeCorpus() {
  Corpus corpus{.longest = 24 * Step::kSize};
  for (const int datagram : {0, 1}) {
    for (const CmAction answer : {kAccept, kReject}) {
      Data& script = corpus.seeds.emplace_back();
      AddStep(script, {kConnect, 0, datagram});
      const std::pair<CmAction, int> kTurns[] = {
          {answer, 1}, {kConfirm, 0}, {kDisconnect, 0}, {kDisconnect, 1}, {kWait, 12}};
      for (const auto& [action, which] : kTurns) {
        AddStep(script, {kCarry});
        AddStep(script, {action, which});
      }
    }
  }
  return corpus;
}

void Fuzz(Bytes input) {
  Conversation conversation;
  for (const Step& step : StepsOf(input)) conversation.Take(step);
  conversation.End();
}

}  // namespace spraynic::testing

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return spraynic::testing::MutateSteps(data, size, most, seed);
}
