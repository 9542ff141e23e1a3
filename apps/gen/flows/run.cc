#include "apps/gen/flows/run.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "apps/common/interrupt.h"
#include "apps/gen/flows/crew.h"
#include "apps/gen/flows/plan.h"
#include "apps/gen/flows/ranks.h"
#include "apps/gen/flows/results.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace spraynic::gen::flows {
namespace {

using workload::FlowOutcome;

constexpr auto kCensusInterval = std::chrono::milliseconds(5);

// How things stand, summed over the ranks.
struct Census {
  bool stopped() const { return stopping > 0; }
  bool at_rest() const {
    return flows.launched == flows.sent + flows.failed && flows.received >= flows.sent;
  }

  Progress::Counts flows;
  uint64_t ungreeted = 0;
  uint64_t stopping = 0;
};

// All pairs share a few cores, so the more there are, the longer each waits for its answers.
uint8_t AckTimeout(const Options& options, const Plan& plan) {
  constexpr size_t kPairsForOneStep = 32;
  constexpr int kMostSteps = 5;
  const int steps = std::min<int>(std::bit_width(plan.pairs.size() / kPairsForOneStep), kMostSteps);
  return options.ack_timeout + (options.ack_timeout_given ? 0 : steps);
}

absl::StatusOr<Ranks> Meet(const Options& options, const Plan& plan) {
  const uint64_t fingerprint = plan.Fingerprint() + options.seed;
  const uint32_t rank = plan.own_hosts.front();
  if (options.listen) return Ranks::Listen(*options.listen, rank, plan.hosts, fingerprint);
  if (options.connect) return Ranks::Join(*options.connect, rank, fingerprint);
  return Ranks();
}

class Session {
 public:
  Session(const Options& options, const Plan& plan, Ranks ranks)
      : options_(options),
        plan_(plan),
        ranks_(std::move(ranks)),
        stage_{plan.workload, Payload(options.seed), Progress(plan.workload, plan.own_hosts),
               static_cast<uint8_t>(options.gid_index), AckTimeout(options, plan)} {}

  absl::Status Run(const std::string& transport) {
    for (const uint32_t number : plan_.own_hosts) {
      ASSIGN_OR_RETURN(hosts_.emplace_back(), Host::Create(number, plan_.DeviceOf(number), stage_));
    }
    RETURN_IF_ERROR(ConnectPairs());
    CatchInterrupts();
    Results results{options_.workload.value_or(""), transport, options_.seed, plan_.hosts.size()};
    absl::Status fault;
    Census last;
    {
      const Crew crew(hosts_, options_.cores);
      ASSIGN_OR_RETURN(last, Conduct(crew));
      results.threads = crew.size();
      fault = crew.status();
    }
    ASSIGN_OR_RETURN(results.summary, Summarize());
    ASSIGN_OR_RETURN(results.totals, Total());
    std::cout << (options_.json ? ResultsJson(results) : ResultsText(results));
    return fault.ok() ? Verdict(results, last.stopped()) : fault;
  }

 private:
  // Null if another process plays it.
  Host* Find(uint32_t number) const {
    const auto place = std::ranges::find(plan_.own_hosts, number);
    return place == plan_.own_hosts.end() ? nullptr : hosts_[place - plan_.own_hosts.begin()].get();
  }

  // End 2p is the source of pair p, and end 2p + 1 its destination.
  absl::Status ConnectPairs() {
    const auto host_at = [this](size_t end) {
      const Pair& pair = plan_.pairs[end / 2];
      return Find(end % 2 == 0 ? pair.source : pair.destination);
    };
    std::vector<Card> cards(2 * plan_.pairs.size());
    for (size_t end = 0; end < cards.size(); ++end) {
      if (Host* host = host_at(end)) {
        ASSIGN_OR_RETURN(cards[end], host->Open(plan_.pairs[end / 2]));
      }
    }
    RETURN_IF_ERROR(ranks_.Sum(std::span(cards)));
    for (size_t end = 0; end < cards.size(); ++end) {
      if (Host* host = host_at(end)) {
        RETURN_IF_ERROR(host->Connect(plan_.pairs[end / 2], cards[end ^ 1]));
      }
    }
    return ranks_.Barrier();
  }

  absl::StatusOr<Census> TakeCensus(const Crew& crew, Nanos deadline) {
    std::this_thread::sleep_for(kCensusInterval);
    Census census{stage_.progress.counts(), stage_.ungreeted,
                  interrupted != 0 || MonotonicNow() >= deadline || !crew.status().ok()};
    RETURN_IF_ERROR(ranks_.Sum(std::span(&census, 1)));
    return census;
  }

  // Returns the last census, once nothing more will happen or some rank wants to stop.
  absl::StatusOr<Census> Conduct(const Crew& crew) {
    Census census{.ungreeted = 1};
    while (census.ungreeted > 0 && !census.stopped()) {
      ASSIGN_OR_RETURN(census, TakeCensus(crew, kNever));
    }
    if (census.stopped()) return census;
    const Nanos origin = MonotonicNow();
    const double seconds = options_.traffic.seconds;
    const Nanos deadline = seconds > 0 ? origin + static_cast<Nanos>(seconds * kSecond) : kNever;
    stage_.progress.Begin(origin);
    // Ranks count at different moments, so only the same counts twice show that all are at rest.
    for (std::optional<Progress::Counts> before;; before = census.flows) {
      ASSIGN_OR_RETURN(census, TakeCensus(crew, deadline));
      if (census.stopped() || (census.at_rest() && before == census.flows)) return census;
    }
  }

  // Only the rank of a flow's source knows its outcome, and the others add nothing to it.
  absl::StatusOr<workload::RunSummary> Summarize() {
    std::vector<FlowOutcome> outcomes = stage_.progress.Outcomes();
    std::vector<std::array<Nanos, 3>> words;
    words.reserve(outcomes.size());
    for (const FlowOutcome& outcome : outcomes) {
      words.push_back({kNever - outcome.started, kNever - outcome.finished, outcome.failed});
    }
    RETURN_IF_ERROR(ranks_.Sum(std::span(words)));
    std::ranges::transform(words, outcomes.begin(), [](const std::array<Nanos, 3>& sum) {
      return FlowOutcome{kNever - sum[0], kNever - sum[1], sum[2] != 0};
    });
    return workload::Summarize(plan_.workload, outcomes);
  }

  absl::StatusOr<Totals> Total() {
    Totals totals{0, stage_.verified_bytes, stage_.wrong_bytes};
    for (const auto& host : hosts_) totals.retransmits += host->retransmits();
    RETURN_IF_ERROR(ranks_.Sum(std::span(&totals, 1)));
    return totals;
  }

  static absl::Status Verdict(const Results& results, bool stopped) {
    if (results.totals.wrong_bytes > 0) return absl::DataLossError("another rank got wrong bytes");
    const workload::GroupSummary& all = results.summary.all;
    if (all.unfinished() == 0) return absl::OkStatus();
    std::string message =
        absl::StrCat(all.unfinished(), " of ", all.flows, " flows are unfinished");
    if (all.failed > 0) absl::StrAppend(&message, "; ", all.failed, " ran out of retries");
    if (const uint64_t others = all.unfinished() - all.failed; others > 0) {
      absl::StrAppend(&message, "; ", others,
                      stopped ? " were cut short" : " waited for something that never came");
    }
    return absl::UnavailableError(message);
  }

  const Options& options_;
  const Plan& plan_;
  Ranks ranks_;
  Stage stage_;
  std::vector<std::unique_ptr<Host>> hosts_;  // In the order of the plan's own hosts.
};

}  // namespace

absl::Status Run(const Options& options, const std::string& transport) {
  ASSIGN_OR_RETURN(const Plan plan, Plan::Make(options));
  ASSIGN_OR_RETURN(Ranks ranks, Meet(options, plan));
  return Session(options, plan, std::move(ranks)).Run(transport);
}

}  // namespace spraynic::gen::flows
