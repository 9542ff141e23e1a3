#include "lib/runtime/inspector.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "lib/base/clock.h"
#include "lib/base/service_thread.h"

namespace spraynic {
namespace {

constexpr size_t kQpsPerTurn = 128;
// However often watchers ask.
constexpr auto kRest = std::chrono::milliseconds(50);

// Thousands of QPs have millions of EVs, and mostly the same paths. So it reads a sample of the
// sets, in which those with bad EVs have a share of their own.
class PathSurvey {
 public:
  // False if the set is left out.
  bool Add(const IpAddress& peer, const SprayedPaths& paths) {
    const EvSet& evs = paths.evs;
    const bool ailing = evs.bad_count() != 0;
    if (evs_read_[ailing] >= kMostEvs || !seen_.insert(&evs).second ||
        sets_read_[{peer, ailing}]++ >= kSetsPerPeer) {
      return false;
    }
    evs_read_[ailing] += evs.size();
    for (uint32_t index = 0; index < evs.size(); ++index) {
      PathRecord& record = RecordOf(peer, paths.map.PathOf(evs.At(index)));
      const EvState state = evs.StateOf(evs.At(index));
      ++record.evs;
      record.congested += state == EvState::kSkip ? 1 : 0;
      record.bad += state == EvState::kAssumedBad ? 1 : 0;
      record.denied += state == EvState::kDenied ? 1 : 0;
    }
    return true;
  }

  std::vector<PathRecord> Records() const {
    std::vector<PathRecord> records;
    records.reserve(records_.size());
    for (const auto& [key, record] : records_) records.push_back(record);
    return records;
  }

 private:
  static constexpr uint32_t kSetsPerPeer = 4;
  static constexpr uint32_t kMostEvs = 1 << 14;

  PathRecord& RecordOf(const IpAddress& peer, const Path& path) {
    PathRecord blank{.peer = peer, .plane = path.port};
    StoreSegment(blank.usids.bytes.data(), path.usids);
    if (blank.usids == IpAddress{}) blank.source_port = SourcePortIn(path.entropy);
    const Key key{peer, blank.usids, blank.source_port, blank.plane};
    return records_.try_emplace(key, blank).first->second;
  }

  using Key = std::tuple<IpAddress, IpAddress, uint16_t, uint16_t>;

  absl::flat_hash_set<const EvSet*> seen_;
  absl::flat_hash_map<std::pair<IpAddress, bool>, uint32_t> sets_read_;
  std::array<uint32_t, 2> evs_read_{};
  absl::flat_hash_map<Key, PathRecord> records_;
};

// True if that was slow, because it read the QP's EVs.
bool Describe(const QueuePair& qp, QpRecord& record, PathSurvey& survey) {
  record = {.qpn = qp.qpn(),
            .type = qp.type(),
            .state = qp.state(),
            .transport = qp.transport(),
            .unfinished = qp.unfinished_sends(),
            .sent_bytes = qp.sent_bytes(),
            .received_bytes = qp.received_bytes()};
  Connection* connection = qp.connection();
  if (connection == nullptr) return false;
  record.peer = IpAddress::FromV6(qp.attributes().ah_attr.grh.dgid.raw);
  record.peer_qpn = qp.attributes().dest_qp_num;
  record.status = connection->Status();
  const std::optional<SprayedPaths> paths = connection->Paths();
  if (!paths) return false;
  record.evs = paths->evs.size();
  record.bad_evs = paths->evs.bad_count();
  return survey.Add(record.peer, *paths);
}

Inspection Inspect(Device& device) {
  Inspection inspection{.begun_at = MonotonicNow()};
  std::vector<uint32_t> numbers;
  {
    const Device::Access nic = device.Lock();
    inspection.live_ports = nic->driver().LivePorts(inspection.begun_at) & ~nic->disabled_ports();
    inspection.rings = nic->driver().SendRings();
    numbers = nic->QpNumbers();
  }
  inspection.qps.reserve(numbers.size());
  PathSurvey survey;
  for (auto next = numbers.begin(); next != numbers.end(); std::this_thread::yield()) {
    const Device::Access nic = device.Lock();
    for (size_t left = kQpsPerTurn; left > 0 && next != numbers.end(); --left) {
      const QueuePair* qp = nic->FindQp(*next++);
      if (qp != nullptr && Describe(*qp, inspection.qps.emplace_back(), survey)) break;
    }
  }
  inspection.paths = survey.Records();
  return inspection;
}

}  // namespace

Inspector::Inspector(Device& device, CounterPage& page)
    : device_(device), page_(page), thread_(ServiceThread("spraynic-top", [this] { Run(); })) {}

Inspector::~Inspector() {
  stopping_ = true;
  page_.doorbell().Ring();
  thread_.join();
}

void Inspector::Run() {
  while (true) {
    page_.doorbell().Arm();
    if (!stopping_) page_.doorbell().Wait(kNever);
    if (stopping_) return;
    // With no memory for the answer there is none, which is what the watcher shows.
    page_.Publish(Inspect(device_)).IgnoreError();
    std::this_thread::sleep_for(kRest);
  }
}

}  // namespace spraynic
