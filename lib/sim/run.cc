#include "lib/sim/run.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/base/status.h"
#include "lib/sim/servers.h"
#include "lib/transport/retry_timer.h"

namespace spraynic::sim {
namespace {

using Errand = Station::Errand;

// Of hosts and windows, between two calls of the progress watcher.
constexpr size_t kTurnsPerReport = 1 << 12;
constexpr Nanos kLongestPacingGap = 10 * kMillisecond;

}  // namespace

Run::Run(const Scenario& scenario, const workload::Workload& workload)
    : scenario_(scenario),
      workload_(workload),
      network_(scenario.fabric, scenario.seed,
               {.blank_payloads = true, .windows = true, .lossless = scenario.lossless()}),
      stations_(network_.topology().host_count()),
      connections_(scenario, workload),
      launcher_(workload),
      activated_at_(workload.triggers.size()),
      awaited_(workload.flows.size()) {
  outcome_.flows.resize(workload.flows.size());
  for (const Change& change : scenario.changes) changes_.emplace(change.at, &change);
  for (FlowId id = 0; id < workload.flows.size(); ++id) {
    if (workload.flows[id].waits_for == workload::kNoTrigger) timed_flows_.push_back(id);
  }
  std::ranges::sort(timed_flows_, std::greater(),
                    [&](FlowId id) { return std::pair(workload.flows[id].start, id); });
  open_flows_ = timed_flows_.size();
  if (scenario.detailed) {
    network_.SetMeter(
        recorder_.emplace(network_.topology(), scenario.fabric.link_gbps, connections_, counters_));
  }
}

absl::StatusOr<Outcome> Run::Complete(const ProgressWatcher& watcher) && {
  const uint64_t total_bytes =
      std::transform_reduce(workload_.flows.begin(), workload_.flows.end(), uint64_t{0},
                            std::plus(), [](const workload::Flow& flow) { return flow.bytes; });
  size_t turns = 0;
  const auto count_turn = [&] {
    if (++turns % kTurnsPerReport != 0 || !watcher) return;
    outcome_.cut_short |= !watcher(
        {network_.now(), counters_[Counter::kRxPayloadBytes] + copied_bytes_, total_bytes});
  };

  while (open_flows_ != 0 && !outcome_.cut_short) {
    const Nanos next = NextMoment();
    if (StuckForGood(next)) {
      outcome_.end = std::max(outcome_.end, lively_until_);
      break;
    }
    outcome_.cut_short = next > scenario_.time_limit;
    if (outcome_.cut_short) {
      outcome_.end = scenario_.time_limit;
      break;
    }
    const Nanos end = network_.EndOfWindow(next);
    const Nanos start = end - network_.window() + 1;
    if (recorder_) recorder_->Reach(start);
    ApplyChanges(start);
    StartTimedFlows(end);
    network_.AdvanceTo(end);
    const std::vector<int> hosts = network_.TakeWokenHosts();
    for (size_t i = 0; i < hosts.size(); ++i) {
      if (i + 2 < hosts.size()) {
        stations_[hosts[i + 2]]->PrefetchOwn();
        Prefetch(&network_.Attach(hosts[i + 2]), sizeof(VirtualHost));
      }
      if (i + 1 < hosts.size()) stations_[hosts[i + 1]]->PrefetchRest();
      RETURN_IF_ERROR(Work(*stations_[hosts[i]]));
      count_turn();
    }
    count_turn();
    if (outcome_.cut_short) outcome_.end = end;
  }

  std::ranges::transform(counters_.all, outcome_.counters.begin(), &Tally::value);
  std::ranges::transform(network_.counters().all, outcome_.fabric_counters.begin(), &Tally::value);
  for (const PortCounters& port : counters_.ports) outcome_.frames += port.tx_frames.value();
  outcome_.deadlocked = network_.Deadlocked();
  outcome_.pauses = network_.pauses();
  if (recorder_) outcome_.details = std::move(*recorder_).Finish();
  return std::move(outcome_);
}

Station& Run::StationAt(uint32_t host) {
  if (stations_[host] == nullptr) {
    stations_[host] =
        std::make_unique<Station>(host, network_.Attach(host), scenario_, memory_, counters_);
  }
  return *stations_[host];
}

// A change that falls inside a window waits for the next.
Nanos Run::NextMoment() const {
  const Nanos event = network_.NextEvent();
  return std::min({event == kNever ? kNever : event - network_.window() + 1,
                   timed_flows_.empty() ? kNever : workload_.flows[timed_flows_.back()].start,
                   changes_.empty() ? kNever : changes_.begin()->first + network_.window() - 1});
}

// A paused QP spends no retries, so it never fails. One that is free to send does so within a
// timeout, and so two timeouts of stillness show that none is left.
bool Run::StuckForGood(Nanos next) {
  if (!network_.Deadlocked() || !timed_flows_.empty() || !changes_.empty()) {
    lively_until_ = std::max(lively_until_, std::min(next, scenario_.time_limit));
    return false;
  }
  // A short timeout may be less than the gap between the packets of a slowed QP.
  const Nanos timeout = RetryPolicy::ForRc(scenario_.timeout, 0, kLongestPacingGap).base();
  return next - lively_until_ > 2 * timeout;
}

void Run::ApplyChanges(Nanos now) {
  if (changes_.empty() || changes_.begin()->first > now) return;
  for (; !changes_.empty() && changes_.begin()->first <= now; changes_.erase(changes_.begin())) {
    const Change& change = *changes_.begin()->second;
    const Part part = network_.topology().FindPart(change.part).value();
    network_.state().SetUp(part, change.up);
    network_.state().Degrade(part, {.rate = change.rate, .loss = change.loss});
  }
  for (const std::unique_ptr<Station>& station : stations_) {
    if (station == nullptr) continue;
    const PortMask live = station->nic().driver().LivePorts(now);
    if (std::exchange(station->polled_ports, live) != live) {
      Plan(*station, {.at = now, .kind = Errand::kPoll});
    }
  }
}

void Run::StartTimedFlows(Nanos until) {
  for (; !timed_flows_.empty(); timed_flows_.pop_back()) {
    const workload::Flow& flow = workload_.flows[timed_flows_.back()];
    if (flow.start > until) break;
    Plan(StationAt(flow.source), {flow.start, timed_flows_.back(), Errand::kStart});
  }
}

// The hosts take turns to run through a window, so one can reach another only in the next.
void Run::Plan(Station& station, Errand errand) {
  if (working_ != nullptr && working_ != &station) errand.at = network_.now() + 1;
  station.Plan(errand);
  if (working_ != &station) SetAlarm(station, errand.at);
}

// An alarm that has become too early is left to go off for nothing.
void Run::SetAlarm(Station& station, Nanos at) {
  if (at >= station.alarm) return;
  station.alarm = at;
  network_.WakeAt(station.host(), at);
}

absl::Status Run::Work(Station& station) {
  working_ = &station;
  const Nanos end = network_.now();
  Nanos now = end - network_.window() + 1;
  if (station.alarm <= end) station.alarm = kNever;
  while ((now = std::max(now, station.NextActivity())) <= end) {
    while (const std::optional<Errand> errand = station.TakeErrand(now)) {
      if (errand->kind == Errand::kStart) RETURN_IF_ERROR(Start(errand->flow, station, now));
      if (errand->kind == Errand::kEndCopy) {
        copied_bytes_ += workload_.flows[errand->flow].bytes;
        Activate(workload_.flows[errand->flow].on_received, now);
        End(errand->flow, false, now);
      }
    }
    station.nic().Poll(now);
    for (ibv_wc completion; station.TakeCompletion(completion);) {
      RETURN_IF_ERROR(OnCompletion(completion, now));
    }
  }
  working_ = nullptr;
  station.EndTurn();
  SetAlarm(station, now);
  return absl::OkStatus();
}

absl::Status Run::Start(FlowId id, Station& station, Nanos now) {
  const workload::Flow& flow = workload_.flows[id];
  const Topology& topology = network_.topology();
  FlowOutcome& result = outcome_.flows[id];
  result.started = std::min(result.started, now);
  if (topology.hosts_per_server() > 1 && InOneServer(topology, flow.source, flow.destination)) {
    CopyLocally(id, station, now);
    return absl::OkStatus();
  }
  const std::optional<Carriers> carriers =
      ChooseCarriers(topology, network_.state(), flow.source, flow.destination);
  if (!carriers) {
    End(id, true, now);
  } else if (carriers->sender != station.host()) {
    Plan(StationAt(carriers->sender), {now, id, Errand::kStart});
  } else {
    ASSIGN_OR_RETURN(const uint32_t writes,
                     connections_.Start(id, station, StationAt(carriers->receiver)));
    awaited_[id] = {writes, writes};
  }
  return absl::OkStatus();
}

void Run::CopyLocally(FlowId id, Station& station, Nanos now) {
  station.copying_until = std::max(station.copying_until, now) +
                          std::llround(8.0 * workload_.flows[id].bytes / scenario_.server_gbps);
  const Nanos end = station.copying_until + scenario_.fabric.hop_delay;
  lively_until_ = std::max(lively_until_, end);
  Plan(station, {end, id, Errand::kEndCopy});
}

// An error says nothing of its opcode. Only senders have them, since only they can give up.
absl::Status Run::OnCompletion(const ibv_wc& completion, Nanos now) {
  const FlowId id = Connections::FlowOf(completion);
  const bool succeeded = completion.status == IBV_WC_SUCCESS;
  if (succeeded && completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
    if (--awaited_[id].received == 0) Activate(workload_.flows[id].on_received, now);
    return absl::OkStatus();
  }
  outcome_.flows[id].failed |= !succeeded;
  if (--awaited_[id].sent == 0) End(id, outcome_.flows[id].failed, now);
  return connections_.OnWritten(completion);
}

void Run::End(FlowId id, bool failed, Nanos now) {
  --open_flows_;
  outcome_.end = std::max(outcome_.end, now);
  outcome_.flows[id].failed = failed;
  if (failed) return;
  outcome_.flows[id].finished = now;
  Activate(workload_.flows[id].on_sent, now);
}

// Within a window, the activation that comes last in turn need not be the last in time.
void Run::Activate(workload::TriggerId trigger, Nanos now) {
  if (trigger == workload::kNoTrigger) return;
  now = activated_at_[trigger] = std::max(activated_at_[trigger], now);
  for (const FlowId id : launcher_.Activate(trigger)) {
    ++open_flows_;
    Plan(StationAt(workload_.flows[id].source), {now, id, Errand::kStart});
  }
}

}  // namespace spraynic::sim
