// The faults of a run that come and go: dead and flapping links, full rings, and processes that
// are paused or slow to poll.
#pragma once

#include <string>

#include "tests/nic/cluster.h"
#include "tests/nic/random_faults.h"
#include "tests/support/status.h"

namespace spraynic::testing {

// None lasts long enough to use up a QP's retries.
class Saboteur {
 public:
  // If the transport `has_many_paths`, the last fault may be a death for good that some path
  // avoids.
  Saboteur(Cluster& cluster, bool has_many_paths, uint64_t seed)
      : cluster_(cluster),
        random_(seed),
        faults_left_(random_.Below(8)),
        ends_in_death_(has_many_paths && random_.Chance(0.6)) {
    cluster.PollEvery(Pick<Nanos>(random_, {1, 1, kMicrosecond, 5 * kMicrosecond}));
  }

  // Whether it has kept any host from sending, so that timeouts are no sign of a weakness.
  bool has_held_up() const { return has_held_up_; }

  void Step() {
    if (cluster_.now() < next_at_) return;
    next_at_ = cluster_.now() + random_.Below(Pick(random_, {10, 100}) * kMicrosecond);
    if (!down_.empty()) {
      SetUp(std::exchange(down_, ""), true);
    } else if (flaps_left_ > 0) {
      --flaps_left_;
      SetUp(down_ = flapping_, false);
    } else if (faults_left_ > 0) {
      --faults_left_;
      Strike();
    } else {
      if (ends_in_death_) SetUp(AvoidablePart(), false);
      next_at_ = kNever;
    }
    cluster_.SetAlarm(next_at_);
  }

 private:
  void SetUp(const std::string& part, bool up) { Must(cluster_.network().SetUp(part, up)); }

  void Strike() {
    enum Kind : uint8_t { kFlap, kFullRing, kPause, kPauseAll };
    const size_t host = random_.Below(cluster_.host_count());
    const Nanos until =
        cluster_.now() + random_.Below(Pick(random_, {50, 50, 2000, 40'000}) * kMicrosecond);
    const Kind kind =
        Pick(random_, {kFlap, kFlap, kFlap, kFullRing, kFullRing, kPause, kPause, kPauseAll});
    has_held_up_ |= kind != kFlap;
    switch (kind) {
      case kFlap:
        flapping_ = random_.Chance(0.5) ? AnyPart() : AvoidablePart();
        flaps_left_ = Pick(random_, {0, 1, 4});
        return SetUp(down_ = flapping_, false);
      case kFullRing:
        return cluster_.DriverOf(host).Choke(until, random_.Chance(0.3));
      case kPause:
        return cluster_.Pause(host, until);
      case kPauseAll:
        // As when a whole machine is suspended, for longer than any QP waits.
        for (size_t each = 0; each < cluster_.host_count(); ++each) {
          cluster_.Pause(each, cluster_.now() + kSecond);
        }
    }
  }

  std::string AnyPart() {
    const Topology& topology = cluster_.network().topology();
    return topology.PartName(random_.Below(topology.part_count()));
  }

  std::string AvoidablePart() {
    const uint32_t planes = cluster_.network().topology().plane_count();
    const std::string plane = std::to_string(random_.Below(planes));
    if (planes == 1 || random_.Chance(0.5)) return "spine:" + plane + ".1";
    return random_.Chance(0.5) ? "plane:" + plane : "leaf:" + plane + ".0";
  }

  Cluster& cluster_;
  Random random_;
  uint32_t faults_left_;
  bool ends_in_death_;
  bool has_held_up_ = false;
  int flaps_left_ = 0;
  Nanos next_at_ = 3 * kMicrosecond;
  std::string flapping_;
  std::string down_;
};

}  // namespace spraynic::testing
