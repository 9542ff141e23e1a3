#include "apps/sim/chart_data.h"

#include <algorithm>
#include <iterator>

namespace spraynic::sim {
namespace {

constexpr size_t kCurvePoints = 500;
// A queue keeps every microsecond within this many samples of its peak. Beyond them it has about as
// many steps again, however long the run.
constexpr ptrdiff_t kExactSamples = 10'000;

CompletionCurve CurveOf(const std::string& group, std::vector<Nanos> times) {
  std::ranges::sort(times);
  const size_t finished = std::ranges::lower_bound(times, kNever) - times.begin();
  CompletionCurve curve{group};
  // The steps shrink towards the end, so that the tail is exact.
  for (size_t i = 0; i < finished;
       i += std::min(finished / kCurvePoints, (finished - i) / 16) + 1) {
    curve.points.emplace_back(times[i],
                              static_cast<double>(i + 1) / static_cast<double>(times.size()));
  }
  return curve;
}

std::vector<CompletionCurve> CurvesOf(const workload::Workload& workload, const Outcome& outcome) {
  std::vector<std::vector<Nanos>> times(workload.groups.size());
  for (size_t id = 0; id < workload.flows.size(); ++id) {
    const auto& flow = outcome.flows[id];
    times[workload.flows[id].group].push_back(flow.completed() ? flow.finished - flow.started
                                                               : kNever);
  }
  std::vector<CompletionCurve> curves;
  curves.reserve(times.size());
  for (size_t i = 0; i < times.size(); ++i) {
    curves.push_back(CurveOf(workload.groups[i].name, std::move(times[i])));
  }
  return curves;
}

// `trace` is not empty.
QueueSteps StepsOf(const QueueTrace& trace) {
  const std::vector<QueueTrace::Sample>& samples = trace.samples;
  const auto peak = std::ranges::max_element(samples, {}, &QueueTrace::Sample::bytes);
  const uint32_t span = samples.back().microsecond - samples.front().microsecond;
  const uint32_t coarse_length = std::ssize(samples) > 2 * kExactSamples ? span / kExactSamples : 1;
  QueueSteps steps{.queue = trace.queue, .peak_microsecond = peak->microsecond};
  uint32_t start = 0, end = 0;  // Of the latest step.
  for (auto sample = samples.begin(); sample != samples.end(); ++sample) {
    const bool exact = std::abs(sample - peak) <= kExactSamples / 2;
    if (exact || steps.bytes.empty() || sample->microsecond - start >= coarse_length) {
      start = sample->microsecond;
      steps.gaps.push_back(start - end);
      steps.lengths.emplace_back();
      steps.bytes.emplace_back();
    }
    end = sample->microsecond + 1;
    steps.lengths.back() = end - start;
    steps.bytes.back() = std::max(steps.bytes.back(), sample->bytes);
  }
  return steps;
}

}  // namespace

ChartData::ChartData(const PlannedRun& run, const Outcome& outcome)
    : completion(CurvesOf(*run.workload, outcome)) {
  if (!outcome.details) return;
  const Details& details = *outcome.details;
  interval = details.interval;
  for (const uint64_t bytes : details.delivered_bytes) {
    // The run may end within the last interval.
    const Nanos length = std::min(interval, outcome.end - std::ssize(goodput_gbps) * interval);
    if (length <= 0) break;
    goodput_gbps.push_back(8 * static_cast<double>(bytes) / static_cast<double>(length));
  }
  // Nothing is sending at the end of the last.
  std::ranges::copy_if(details.paths, std::back_inserter(paths),
                       [&](const PathStates& states) { return states.at < outcome.end; });
  for (const QueueTrace& trace : details.queues) {
    if (!trace.samples.empty()) queues.push_back(StepsOf(trace));
  }
  links = MapLinkHeat(*run.cabling, details.links, outcome.end);
}

}  // namespace spraynic::sim
