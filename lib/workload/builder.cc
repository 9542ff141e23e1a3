#include "lib/workload/builder.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/workload/quantity.h"

namespace spraynic::workload {

using absl::string_view;

absl::StatusOr<Builder> Builder::Create(const Spec& spec, const Hosts& hosts, Random& random,
                                        Workload& workload) {
  Builder builder(spec, hosts, random, workload);
  const std::optional<Nanos> start = ParseStart(spec.Find("start-us").value_or("0"), kMicrosecond);
  if (!start) return spec.Refuse("start-us", "from 0 microseconds to an hour");
  builder.start_ = *start;
  ASSIGN_OR_RETURN(builder.iterations_, spec.Whole("iterations", 1, kMaxFlows, 1));
  return builder;
}

std::string Builder::Name(string_view fallback) const {
  return std::string(spec_.Find("name").value_or(fallback));
}

absl::StatusOr<uint64_t> Builder::Size(string_view key, std::optional<uint64_t> fallback) const {
  const std::optional<string_view> text = spec_.Find(key);
  const uint64_t size = (text ? ParseSize(*text) : fallback).value_or(0);
  if (size >= 1 && size <= kMaxFlowBytes) return size;
  return spec_.Refuse(key, kSizeExpected);
}

absl::StatusOr<uint32_t> Builder::Number(string_view key, uint32_t least,
                                         std::optional<uint32_t> fallback) const {
  ASSIGN_OR_RETURN(const uint64_t number, spec_.Whole(key, least, kMaxFlows, fallback));
  return static_cast<uint32_t>(number);
}

absl::Status Builder::NeedHosts(uint64_t count, string_view who) const {
  if (count <= hosts_.count) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat(who, " needs ", count, " hosts, and there are ", hosts_.count));
}

absl::Status Builder::Reserve(uint64_t flows_in_iteration) {
  std::vector<Flow>& flows = workload_.flows;
  if (flows_in_iteration > (kMaxFlows - flows.size()) / iterations_) {
    return absl::InvalidArgumentError(absl::StrCat("that makes more than the limit of ", kMaxFlows,
                                                   " flows; use fewer hosts or iterations"));
  }
  const size_t wanted = flows.size() + flows_in_iteration * iterations_;
  if (wanted > flows.capacity()) flows.reserve(std::clamp(2 * flows.size(), wanted, kMaxFlows));
  return absl::OkStatus();
}

absl::Status Builder::BeginGroup(Group group) {
  std::vector<Group>& groups = workload_.groups;
  if (groups.size() == kMaxGroups) {
    return absl::InvalidArgumentError(
        absl::StrCat("that makes more than the limit of ", kMaxGroups, " patterns"));
  }
  const std::string wanted = group.name;
  for (int copy = 2; std::ranges::count(groups, group.name, &Group::name) > 0; ++copy) {
    group.name = absl::StrCat(wanted, "-", copy);
  }
  groups.push_back(std::move(group));
  return absl::OkStatus();
}

void Builder::Add(Flow flow) {
  if (flow.waits_for == kNoTrigger) flow.start += start_;
  flow.group = workload_.groups.size() - 1;
  workload_.flows.push_back(flow);
}

TriggerId Builder::Add(Trigger trigger) {
  workload_.triggers.push_back(trigger);
  return workload_.triggers.size() - 1;
}

}  // namespace spraynic::workload
