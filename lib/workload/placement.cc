#include "lib/workload/placement.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace spraynic::workload {
namespace {

// In the order of Placement.
constexpr std::array<absl::string_view, 4> kPlacements = {"consecutive", "strided", "random",
                                                          "rails"};

// Team after team takes the next rail of the same servers, until those have no rail left.
std::vector<uint32_t> OnRails(uint32_t first, uint32_t rails, uint32_t teams, uint32_t size) {
  std::vector<uint32_t> hosts;
  for (uint32_t team = 0; team < teams; ++team) {
    for (uint32_t rank = 0; rank < size; ++rank) {
      hosts.push_back(first + (team / rails * size + rank) * rails + team % rails);
    }
  }
  return hosts;
}

}  // namespace

absl::StatusOr<Placement> ParsePlacement(const Spec& spec) {
  ASSIGN_OR_RETURN(const size_t choice, spec.Choice("placement", kPlacements));
  return static_cast<Placement>(choice);
}

std::vector<uint32_t> Order(Builder& builder, Placement placement, uint32_t first, uint32_t end) {
  uint32_t stride = 1;
  if (placement == Placement::kStrided) stride = builder.hosts().per_leaf;
  if (placement == Placement::kRails) stride = builder.hosts().per_server;
  std::vector<uint32_t> order;
  for (uint32_t offset = 0; offset < stride; ++offset) {
    for (uint32_t host = first + offset; host < end; host += stride) order.push_back(host);
  }
  if (placement == Placement::kRandom) Shuffle(order, builder.random());
  return order;
}

absl::StatusOr<Teams> PlaceTeams(Builder& builder, absl::string_view size_key) {
  const Hosts& hosts = builder.hosts();
  ASSIGN_OR_RETURN(const Placement placement, ParsePlacement(builder.spec()));
  const uint32_t rails = placement == Placement::kRails ? hosts.per_server : 1;
  ASSIGN_OR_RETURN(const uint32_t first, builder.Number("first", 0, 0));
  ASSIGN_OR_RETURN(const uint32_t count, builder.Number("groups", 1, rails));
  const uint64_t rounded_count = (count + rails - 1) / rails * uint64_t{rails};
  const uint32_t all_that_fit = (hosts.count - std::min(first, hosts.count)) / rounded_count;
  ASSIGN_OR_RETURN(const uint32_t size, builder.Number(size_key, 2, std::max(all_that_fit, 2U)));

  const std::string who =
      absl::StrCat(size_key, "=", size, count > 1 ? absl::StrCat(",groups=", count) : "",
                   first > 0 ? absl::StrCat(",first=", first) : "", rails > 1 ? " on rails" : "");
  RETURN_IF_ERROR(builder.NeedHosts(first + rounded_count * size - (rounded_count - count), who));
  if (rails > 1) return Teams{size, OnRails(first, rails, count, size)};
  Teams teams{size, Order(builder, placement, first, hosts.count)};
  teams.hosts.resize(size_t{count} * size);
  return teams;
}

void Shuffle(std::span<uint32_t> values, Random& random) {
  // std::shuffle gives another order with another library.
  for (size_t left = values.size(); left > 1; --left) {
    std::swap(values[left - 1], values[random.Below(left)]);
  }
}

}  // namespace spraynic::workload
