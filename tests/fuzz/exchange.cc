#include "tests/fuzz/exchange.h"

#include <algorithm>
#include <deque>
#include <map>

#include "lib/fabric/frame_view.h"
#include "lib/uet/engine.h"
#include "tests/fuzz/party.h"
#include "tests/fuzz/repair.h"
#include "tests/nic/random_faults.h"

namespace spraynic::testing {
namespace {

enum Action : uint8_t {
  kRequest,
  kReceive,
  kCarry,
  kLose,
  kOvertake,
  kCongest,
  kWait,
  kDisturb,
  kReconnect,
  kRewrite,  // A frame on its way.
  kForge,    // A copy of any earlier frame.
};
// By the first byte of a step. Each is at its own value, and the repeats make some more likely.
constexpr std::array kActions = {kRequest, kReceive, kCarry,   kLose,      kOvertake,
                                 kCongest, kWait,    kDisturb, kReconnect, kRewrite,
                                 kForge,   kRewrite, kForge,   kRewrite,   kForge,
                                 kRewrite, kRequest, kRequest, kCarry,     kCarry};

constexpr size_t kMostFramesKept = 256;
constexpr int kMostTimersInAWait = 16;
constexpr int kMostTimersToRest = 1000;

class Exchange {
 public:
  Exchange(Step setup, const std::function<void(const Data&)>& on_sent)
      : setup_(setup), parties_{{{setup_, 1}, {setup_, 2}}} {
    for (const int from : {0, 1}) {
      parties_[from].driver().on_sent = [=, this](const Data& bytes, uint8_t port, Nanos) {
        EXPECT_FALSE(Arena::HoldsSecret(bytes)) << "a frame carries memory that was not lent";
        if (on_sent) on_sent(bytes);
        if (history_.size() == kMostFramesKept) return;
        in_flight_.push_back(history_.emplace_back(Frame{bytes, 1 - from, port}));
      };
    }
    Party::Connect(parties_[0], parties_[1]);
  }

  void Take(Step step) {
    const Action action = kActions[step.Byte() % kActions.size()];
    const uint8_t which = step.Byte();
    Party& party = parties_[which % 2];
    switch (action) {
      case kRequest:
        party.PostRequest(step, parties_[1 - which % 2]);
        break;
      case kReceive:
        party.PostReceive(step);
        break;
      case kDisturb:
        party.Disturb(step);
        break;
      case kReconnect:
        Reconnect(party, step);
        break;
      case kCarry:
        Carry(1 + which % 32, step.Byte() % 2 != 0);
        break;
      case kWait:
        Wait(kMicrosecond << which % 12);
        break;
      case kForge:
        if (!history_.empty())
          Rewrite(history_[history_.size() - 1 - which % history_.size()], step);
        break;
      default:
        if (!in_flight_.empty()) Intercept(action, which % in_flight_.size(), step);
    }
    Poll(now_ + 100);
  }

  void End() {
    Carry(32, false);
    const auto unfinished = [&] {
      return std::ranges::any_of(parties_, &Party::has_unfinished_requests);
    };
    RunWhile(unfinished);
    EXPECT_FALSE(unfinished()) << "a request never ends: " << Counts();
    for (Party& party : parties_) party.Disconnect();
    RunWhile([] { return true; });
    EXPECT_EQ(deadline(), kNever) << "a NIC never comes to rest: " << Counts();
    for (Party& party : parties_) {
      EXPECT_EQ(party.nic().uet().pdcs().size(), 0) << Counts();
      party.arena().RevokeAllAndCheck();
    }
  }

 private:
  struct Frame {
    Data bytes;
    int to;
    uint8_t port;
  };

  Nanos deadline() { return std::min(parties_[0].nic().deadline(), parties_[1].nic().deadline()); }
  std::string Counts() {
    return Summary(parties_[0].nic().counters()) + "/ " + Summary(parties_[1].nic().counters());
  }

  void Poll(Nanos time) {
    now_ = std::max(now_, time);
    for (Party& party : parties_) party.Poll(now_);
  }

  // The timers run ever later, as on a busy machine, or a minute of probes would take long.
  template <typename Condition>
  void RunWhile(Condition condition, int most_timers = kMostTimersToRest) {
    const Nanos start = now_;
    for (; most_timers > 0 && deadline() != kNever && condition(); --most_timers) {
      Poll(std::max(deadline(), now_ + std::min((now_ - start) / 4, 10 * kSecond)));
    }
  }

  void Wait(Nanos time) {
    const Nanos end = now_ + time;
    RunWhile([&] { return deadline() < end; }, kMostTimersInAWait);
    Poll(end);
  }

  void Deliver(const Frame& frame) {
    parties_[frame.to].driver().inbox.push_back({frame.bytes, now_, frame.port});
  }

  void Carry(int count, bool as_one_burst) {
    for (; count > 0 && !in_flight_.empty(); --count) {
      Deliver(in_flight_.front());
      in_flight_.pop_front();
      if (!as_one_burst) Poll(now_ + 100);
    }
  }

  void Reconnect(Party& first, Step& step) {
    first.Disconnect();
    if (step.Byte() % 4 == 1) return;
    for (Party& party : parties_) party.Disconnect();
    Party::Connect(parties_[0], parties_[1]);
  }

  void Intercept(Action action, size_t index, Step& step) {
    Frame frame = std::move(in_flight_[index]);
    in_flight_.erase(in_flight_.begin() + index);
    if (action == kLose) return;
    if (action == kRewrite) return Rewrite(std::move(frame), step);
    if (action == kCongest) {
      const auto size = static_cast<uint32_t>(frame.bytes.size());
      FrameView view{frame.bytes.data(), size, size};
      const uint8_t dscp = step.Pick({DscpPlan().trimmed, DscpPlan().trimmed_last_hop, uint8_t{0}});
      if (dscp == 0 || !Trim(view, dscp)) {
        SetTrafficClass(view, TrafficClassOf(view) | ecn::kCongested);
      }
      frame.bytes.resize(view.size);
    }
    Deliver(frame);
  }

  void Rewrite(Frame frame, Step& step) {
    const uint8_t flags = step.Byte();
    Envelope envelope;
    ASSERT_EQ(ParseEnvelope(frame.bytes, envelope), ParseResult::kOk);
    const size_t body = envelope.udp_payload.data() - frame.bytes.data();
    const std::vector<uint64_t> landmarks = parties_[frame.to].Landmarks();
    // Mostly in the transport's headers, whose size is well under a byte's reach.
    for (int i = 0; i < 2; ++i) {
      const uint8_t kind = step.Byte();
      const bool anywhere = flags >= 0xe0 && i == 0;
      const std::array<uint8_t, 4> change = {
          kind, static_cast<uint8_t>(step.Byte() % (anywhere ? body : 64)), step.Byte(),
          step.Byte()};
      Step tampering(change);
      Tamper(frame.bytes, anywhere ? 0 : body, tampering, landmarks);
    }
    Repair(frame.bytes, flags % 32 == 31);
    Deliver(frame);
  }

  const Setup setup_;
  std::array<Party, 2> parties_;
  std::deque<Frame> in_flight_;
  std::vector<Frame> history_;
  Nanos now_ = kSecond;
};

// `mishap` befalls the request's first frame.
Data HonestScript(int kind, int operation, Action mishap, Random& random) {
  const auto any = [&] { return static_cast<int>(random.Below(256)); };
  const int size = kind == Setup::kEndpoint && random.Chance(0.3) ? 0xf0 : random.Below(3);
  Data script;
  AddStep(script, {kind, any(), any(), any(), any(), any(), any()});
  AddStep(script, {kRequest, 0, operation, any() & ~3, size, any(),
                   operation == 8 ? Party::kWindow : 0, 0, 2, 7});
  if (mishap != kWait) AddStep(script, {kReceive, 1, operation % 2 | 4, size | 5, 0});
  AddStep(script, {mishap, mishap == kOvertake ? 1 : 0});
  AddStep(script, {kCarry, 7});
  AddStep(script, {kReceive, 1, operation % 2 | 4, size | 5, 0});
  AddStep(script, {kWait, 5});
  AddStep(script, {kCarry, 31});
  AddStep(script, {kDisturb, 0, 1});  // Takes a port down.
  return script;
}

}  // namespace

void RunExchange(Bytes script, const std::function<void(const Data&)>& on_sent) {
  const std::vector<Step> steps = StepsOf(script);
  const auto exchange = std::make_unique<Exchange>(steps.front(), on_sent);
  for (const Step& step : std::span(steps).subspan(1)) exchange->Take(step);
  exchange->End();
}

std::vector<Data> HonestScripts() {
  constexpr std::array<int, Setup::kKinds> kOperations = {9, 9, 9, 4, 4, 9, 12, 3};
  Random random(1);
  std::vector<Data> scripts;
  for (int kind = 0; kind < Setup::kKinds; ++kind) {
    for (int operation = 0; operation < kOperations[kind]; ++operation) {
      for (const Action mishap : {kLose, kOvertake, kCongest, kWait}) {
        scripts.push_back(HonestScript(kind, operation, mishap, random));
      }
    }
  }
  return scripts;
}

std::vector<Data> TrespassingScripts() {
  std::vector<Data> scripts;
  for (int kind = 0; kind < Setup::kKinds; ++kind) {
    for (const int operation : {0, 3, 4, 5}) {
      for (int region = 0; region < Party::kRegions; ++region) {
        // Both the flag for counting from the region's end, and how far past it to go.
        const int overrun = region == Party::kOpen || region == Party::kWindow ? 1 : 0;
        Data& script = scripts.emplace_back();
        AddStep(script, {kind});
        AddStep(script, {kDisturb, 1});  // Withdraws the revocable key.
        AddStep(script, {kRequest, 0, operation, overrun, 1, 50, region, overrun});
        AddStep(script, {kCarry, 7});
      }
    }
  }
  return scripts;
}

std::vector<Data> SampleFrames() {
  std::map<std::array<size_t, 3>, Data> shortest;
  const auto keep = [&](const Data& frame) {
    Envelope envelope;
    ASSERT_EQ(ParseEnvelope(frame, envelope), ParseResult::kOk);
    const Bytes body = envelope.udp_payload;
    uet::Packet packet;
    const bool is_uet = uet::IsUet(envelope, uet::kDefaultUdpPort) &&
                        uet::ParseBody(body, packet) == ParseResult::kOk;
    Data& kept = shortest[{static_cast<size_t>(body.data() - frame.data()), body[0],
                           is_uet ? 1U + *packet.ses * (packet.next() != uet::Next::kNone) : 0}];
    if (kept.empty() || frame.size() < kept.size()) kept = frame;
  };
  for (const Data& script : HonestScripts()) RunExchange(script, keep);
  std::vector<Data> frames;
  frames.reserve(shortest.size());
  for (auto& [kind, frame] : shortest) frames.push_back(std::move(frame));
  return frames;
}

}  // namespace spraynic::testing
