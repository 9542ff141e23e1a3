#include "lib/transport/path_table.h"

#include <algorithm>

namespace spraynic {

PathTable::PathTable(std::span<const Entry> entries, bool derived) : derived_(derived) {
  std::array<uint32_t, kMaxPorts> slots{};
  for (const Entry& entry : entries) {
    ++slots[entry.path.port];
    planes_ = std::max<uint32_t>(planes_, entry.path.port + 1);
  }
  Entry filler = entries.front();
  filler.denied = true;
  grid_.resize(planes_ * std::ranges::max(slots), filler);

  slots = {};
  for (const Entry& entry : entries) {
    const uint32_t plane = entry.path.port;
    const uint32_t place = slots[plane]++ * planes_ + plane;
    grid_[place] = entry;
    if (entry.denied) continue;
    by_plane_[plane].push_back(place);
    by_source_port_.emplace(Key(entry.path.entropy, plane), place);
  }
}

const Path& PathTable::ReplyPath(Entropy entropy, uint8_t port) const {
  if (const auto same = by_source_port_.find(Key(entropy, port)); same != by_source_port_.end()) {
    return grid_[same->second].path;
  }
  // With no EV on that plane, the hash picks another, so that answers do not all share one fate.
  const uint64_t hash = MixBits(entropy);
  uint32_t plane = by_plane_[port].empty() ? (hash >> 32) % kMaxPorts : port;
  while (by_plane_[plane].empty()) plane = (plane + 1) % kMaxPorts;
  return grid_[by_plane_[plane][hash % by_plane_[plane].size()]].path;
}

}  // namespace spraynic
