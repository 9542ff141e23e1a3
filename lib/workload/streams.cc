// The patterns in which a flow waits for nothing but its own last iteration.
#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/workload/patterns.h"
#include "lib/workload/placement.h"

namespace spraynic::workload {
namespace {

void AddStream(Builder& builder, uint32_t source, uint32_t destination, uint64_t bytes) {
  Flow flow{source, destination, bytes};
  for (uint64_t left = builder.iterations(); left-- > 0;) {
    flow.waits_for = flow.on_sent;
    flow.on_sent = left > 0 ? builder.Add(Trigger{}) : kNoTrigger;
    builder.Add(flow);
  }
}

// Every derangement is as likely as any other. It takes e tries on average.
std::vector<uint32_t> Derangement(uint32_t count, Random& random) {
  std::vector<uint32_t> targets(count);
  std::iota(targets.begin(), targets.end(), 0);
  for (uint32_t i = 0; i < count;) {
    if (targets[i] == i) {
      Shuffle(targets, random);
      i = 0;
    } else {
      ++i;
    }
  }
  return targets;
}

std::vector<uint32_t> Shifted(uint32_t count, uint32_t shift) {
  std::vector<uint32_t> targets(count);
  for (uint32_t i = 0; i < count; ++i) targets[i] = (i + shift) % count;
  return targets;
}

// The receiver, the rest of its leaf, and then the hosts that follow: `count` in all.
std::vector<uint32_t> Neighbourhood(const Hosts& hosts, uint32_t receiver, uint32_t count) {
  const uint32_t leaf = receiver - receiver % hosts.per_leaf;
  const uint32_t in_leaf = std::min(hosts.per_leaf, hosts.count - leaf);
  std::vector<uint32_t> near(count);
  for (uint32_t i = 0; i < count; ++i) {
    near[i] = i < in_leaf ? leaf + (receiver - leaf + i) % in_leaf : (leaf + i) % hosts.count;
  }
  return near;
}

// Every host but the destinations, from `first` on and then round from 0.
absl::StatusOr<std::vector<uint32_t>> IncastSources(Builder& builder,
                                                    std::vector<uint32_t> destinations) {
  const Hosts& hosts = builder.hosts();
  // Only traffic that comes down from the spines has links to share with a victim.
  const uint32_t next_leaf = (destinations[0] / hosts.per_leaf + 1) * hosts.per_leaf;
  const bool from_afar = destinations.size() > 1 && next_leaf < hosts.count;
  ASSIGN_OR_RETURN(const uint32_t first, builder.Number("first", 0, from_afar ? next_leaf : 0));
  RETURN_IF_ERROR(builder.NeedHosts(first + 1, absl::StrCat("first=", first)));
  ASSIGN_OR_RETURN(const Placement placement, ParsePlacement(builder.spec()));
  std::vector<uint32_t> sources = Order(builder, placement, first, hosts.count);
  std::ranges::copy(Order(builder, placement, 0, first), std::back_inserter(sources));
  std::ranges::sort(destinations);
  std::erase_if(sources,
                [&](uint32_t host) { return std::ranges::binary_search(destinations, host); });
  return sources;
}

}  // namespace

absl::Status AddFlow(Builder& builder) {
  ASSIGN_OR_RETURN(const uint64_t size, builder.Size("size"));
  ASSIGN_OR_RETURN(const uint32_t from, builder.Number("from", 0, 0));
  const uint32_t last = std::max(builder.hosts().count, 2U) - 1;
  ASSIGN_OR_RETURN(const uint32_t to, builder.Number("to", 0, from == last ? 0 : last));
  if (from == to) return builder.spec().Refuse("to", "another host than from");
  RETURN_IF_ERROR(
      builder.NeedHosts(std::max(from, to) + 1, absl::StrCat("from=", from, ",to=", to)));
  RETURN_IF_ERROR(builder.Reserve(1));
  RETURN_IF_ERROR(builder.BeginGroup({builder.Name("flow")}));
  AddStream(builder, from, to, size);
  return absl::OkStatus();
}

absl::Status AddPermutation(Builder& builder) {
  ASSIGN_OR_RETURN(const uint64_t size, builder.Size("size"));
  ASSIGN_OR_RETURN(const Teams teams, PlaceTeams(builder, "hosts"));
  ASSIGN_OR_RETURN(const uint64_t shift, builder.spec().Whole("shift", 1, teams.size - 1, 0));
  RETURN_IF_ERROR(builder.Reserve(teams.hosts.size()));
  RETURN_IF_ERROR(builder.BeginGroup({builder.Name("permutation")}));
  for (uint32_t team = 0; team < teams.count(); ++team) {
    const std::vector<uint32_t> targets =
        shift > 0 ? Shifted(teams.size, shift) : Derangement(teams.size, builder.random());
    for (uint32_t i = 0; i < teams.size; ++i) {
      AddStream(builder, teams[team][i], teams[team][targets[i]], size);
    }
  }
  return absl::OkStatus();
}

absl::Status AddIncast(Builder& builder) {
  static constexpr absl::string_view kVictimSources[] = {"idle", "sender"};
  const Hosts& hosts = builder.hosts();
  ASSIGN_OR_RETURN(const uint64_t size, builder.Size("size"));
  ASSIGN_OR_RETURN(const uint64_t victim_size, builder.Size("victim-size", size));
  ASSIGN_OR_RETURN(const uint32_t receiver, builder.Number("receiver", 0, 0));
  ASSIGN_OR_RETURN(const uint32_t victims, builder.Number("victims", 0, 0));
  ASSIGN_OR_RETURN(const bool from_senders, builder.spec().Choice("victim-from", kVictimSources));
  const uint32_t others = 1 + victims * (from_senders ? 1 : 2);
  ASSIGN_OR_RETURN(const uint32_t senders,
                   builder.Number("senders", 1, std::max(hosts.count, others + 1) - others));
  RETURN_IF_ERROR(builder.NeedHosts(receiver + 1, absl::StrCat("receiver=", receiver)));
  RETURN_IF_ERROR(builder.NeedHosts(
      senders + others,
      absl::StrCat("senders=", senders, victims > 0 ? absl::StrCat(",victims=", victims) : "")));
  RETURN_IF_ERROR(builder.Reserve(senders + victims));

  const std::vector<uint32_t> destinations = Neighbourhood(hosts, receiver, 1 + victims);
  ASSIGN_OR_RETURN(const std::vector<uint32_t> sources, IncastSources(builder, destinations));
  RETURN_IF_ERROR(builder.BeginGroup({builder.Name("incast")}));
  for (uint32_t i = 0; i < senders; ++i) AddStream(builder, sources[i], receiver, size);
  if (victims > 0) RETURN_IF_ERROR(builder.BeginGroup({"victims"}));
  for (uint32_t i = 0; i < victims; ++i) {
    AddStream(builder, sources[from_senders ? i % senders : senders + i], destinations[1 + i],
              victim_size);
  }
  return absl::OkStatus();
}

}  // namespace spraynic::workload
