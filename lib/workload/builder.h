// What the patterns share: their common keys, and adding flows that depend on each other.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "lib/base/random.h"
#include "lib/base/spec.h"
#include "lib/workload/traffic_spec.h"
#include "lib/workload/workload.h"

namespace spraynic::workload {

// Adds one pattern to a workload.
class Builder {
 public:
  static absl::StatusOr<Builder> Create(const Spec& spec, const Hosts& hosts, Random& random,
                                        Workload& workload);

  const Spec& spec() const { return spec_; }
  const Hosts& hosts() const { return hosts_; }
  Random& random() { return random_; }
  uint64_t iterations() const { return iterations_; }
  // The key `name`, if it is given.
  std::string Name(absl::string_view fallback) const;

  absl::StatusOr<uint64_t> Size(absl::string_view key,
                                std::optional<uint64_t> fallback = std::nullopt) const;
  // A host's number, or a number of hosts. Whether there are so many is for NeedHosts to say.
  absl::StatusOr<uint32_t> Number(absl::string_view key, uint32_t least,
                                  std::optional<uint32_t> fallback = std::nullopt) const;
  // `who` names the keys at fault. This is the only source of the code kOutOfRange.
  absl::Status NeedHosts(uint64_t count, absl::string_view who) const;

  // Refuses what would pass kMaxFlows, and so comes before the flows are worked out.
  absl::Status Reserve(uint64_t flows_in_iteration);
  // The flows that follow belong to it. Its name is made unique.
  absl::Status BeginGroup(Group group);
  void Add(Flow flow);
  TriggerId Add(Trigger trigger);
  Trigger& trigger(TriggerId id) { return workload_.triggers[id]; }

 private:
  Builder(const Spec& spec, const Hosts& hosts, Random& random, Workload& workload)
      : spec_(spec), hosts_(hosts), random_(random), workload_(workload) {}

  const Spec& spec_;
  const Hosts& hosts_;
  Random& random_;
  Workload& workload_;
  Nanos start_ = 0;
  uint64_t iterations_ = 1;
};

}  // namespace spraynic::workload
