// Which hosts a pattern takes, and in what order.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/workload/builder.h"

namespace spraynic::workload {

enum class Placement : uint8_t { kConsecutive, kStrided, kRandom, kRails };

absl::StatusOr<Placement> ParsePlacement(const Spec& spec);

// Every host from `first` to just before `end`.
std::vector<uint32_t> Order(Builder& builder, Placement placement, uint32_t first, uint32_t end);

// Equal teams of hosts, such as the communicators of a collective.
struct Teams {
  uint32_t count() const { return hosts.size() / size; }
  std::span<const uint32_t> operator[](size_t team) const {
    return std::span(hosts).subspan(team * size, size);
  }

  uint32_t size = 0;  // At least 2.
  std::vector<uint32_t> hosts;
};

// Follows the keys `first`, `placement` and `groups`, and `size_key` for the hosts in a team.
absl::StatusOr<Teams> PlaceTeams(Builder& builder, absl::string_view size_key);

void Shuffle(std::span<uint32_t> values, Random& random);

}  // namespace spraynic::workload
