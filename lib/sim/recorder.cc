#include "lib/sim/recorder.h"

#include <algorithm>
#include <utility>

namespace spraynic::sim {
namespace {

constexpr size_t kMostIntervals = 1024;
constexpr size_t kMostSurveyedQps = 512;
constexpr size_t kMostStandIns = 256;
constexpr size_t kTraceCount = 6;

}  // namespace

Recorder::Recorder(const Topology& topology, double link_gbps, const Connections& connections,
                   const Counters& counters)
    : topology_(topology),
      link_gbps_(link_gbps),
      connections_(connections),
      counters_(counters),
      loads_(topology.channel_count()) {
  for (uint32_t host = 0; host < topology.host_count(); ++host) {
    for (uint32_t port = 0; port < topology.port_count(); ++port) {
      loads_[topology.Uplink(host, port).queue()].traceable = false;
    }
  }
}

// When there are too many, pairs of intervals become one.
void Recorder::EndInterval() {
  auto& [interval, bytes, paths, links, queues] = details_;
  bytes.push_back(counters_[Counter::kRxPayloadBytes] -
                  std::exchange(delivered_, counters_[Counter::kRxPayloadBytes]));
  paths.push_back(SurveyPaths());
  paths.back().at = static_cast<Nanos>(bytes.size()) * interval;
  if (bytes.size() < kMostIntervals) return;
  for (size_t i = 0; i < kMostIntervals / 2; ++i) {
    bytes[i] = bytes[2 * i] + bytes[2 * i + 1];
    paths[i] = paths[2 * i + 1];
  }
  bytes.resize(kMostIntervals / 2);
  paths.resize(kMostIntervals / 2);
  interval *= 2;
}

PathStates Recorder::SurveyPaths() const {
  PathStates states;
  const std::deque<Connections::Lane>& lanes = connections_.lanes();
  // Odd, so that it does not always land on the same QP of each flow, or the same host of each
  // leaf.
  const size_t stride = (lanes.size() / kMostSurveyedQps) | 1;
  for (size_t index = 0; index < lanes.size(); index += stride) {
    // The next that is sending stands in for an idle one, so that a few stragglers still show.
    const auto first = lanes.begin() + index;
    const auto last = first + std::min({stride, lanes.size() - index, kMostStandIns});
    const auto lane = std::find_if(first, last, [](const auto& each) { return each.open != 0; });
    if (lane == last) continue;
    const std::optional<SprayedPaths> paths = lane->near->connection()->Paths();
    for (uint32_t number = 0; paths && number < paths->evs.size(); ++number) {
      const Ev ev = paths->evs.At(number);
      const EvState state = paths->evs.StateOf(ev);
      states.good += state == EvState::kGood ? 1 : 0;
      states.congested += state == EvState::kSkip ? 1 : 0;
      states.bad += state == EvState::kAssumedBad ? 1 : 0;
      states.bad_by_plane[ev.plane] += state == EvState::kAssumedBad ? 1 : 0;
    }
  }
  return states;
}

void Recorder::OnQueued(const Channel& channel, uint32_t size, uint32_t depth, Nanos now) {
  Load& load = loads_[channel.queue()];
  load.bytes += size;
  load.peak = std::max(load.peak, depth);
  if (!load.traceable || load.peak < least_traced_peak_) return;
  std::vector<QueueTrace::Sample>& samples = traces_[channel.queue()];
  const auto microsecond = static_cast<uint32_t>(now / kMicrosecond);
  if (!samples.empty() && samples.back().microsecond == microsecond) {
    samples.back().bytes = std::max(samples.back().bytes, depth);
    return;
  }
  // A queue that is busy for seconds shows its first ones.
  if (samples.size() == kMostSamples / (2 * kTraceCount)) return;
  samples.push_back({microsecond, depth});
  if (++sample_count_ >= kMostSamples || traces_.size() >= kMostSamples / 64) {
    KeepDeepest(std::max(traces_.size() / 2, kTraceCount));
  }
}

void Recorder::KeepDeepest(size_t count) {
  if (traces_.size() <= count) return;
  std::vector<std::pair<uint32_t, uint32_t>> peaks;
  for (const auto& [queue, samples] : traces_) peaks.emplace_back(loads_[queue].peak, ~queue);
  std::ranges::sort(peaks, std::greater());
  least_traced_peak_ = peaks[count].first + 1;
  for (const auto& [peak, inverse] : std::span(peaks).subspan(count)) {
    sample_count_ -= traces_.extract(~inverse).mapped().size();
  }
}

Details Recorder::Finish() && {
  EndInterval();
  for (uint32_t queue = 0; queue < loads_.size(); ++queue) {
    const Load& load = loads_[queue];
    if (load.bytes == 0) continue;
    details_.links.push_back(
        {queue, load.bytes, load.peak, link_gbps_ * topology_.DescribeChannel(queue).kind.speed});
  }
  KeepDeepest(kTraceCount);
  for (auto& [queue, samples] : traces_) details_.queues.push_back({queue, std::move(samples)});
  std::ranges::sort(details_.queues, std::greater(), [this](const QueueTrace& trace) {
    return std::pair(loads_[trace.queue].peak, ~trace.queue);
  });
  return std::move(details_);
}

}  // namespace spraynic::sim
