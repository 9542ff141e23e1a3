// The EVs that a controller has chosen, in place of those that a NIC would derive from its routes.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lib/transport/ev_set.h"
#include "lib/wire/envelope_writer.h"

namespace spraynic {

// Never changes, and is shared by all the QPs that use it. It has the shape of their EV sets, so
// planes with fewer EVs than others are filled up with denied ones.
class PathTable {
 public:
  struct Entry {
    Path path;
    uint16_t number = 0;  // Its place in the controller's list.
    bool denied = false;
  };

  // At least one of `entries` is allowed. If `derived`, they hold only ports, and the rest of each
  // path comes from the QP's route.
  PathTable(std::span<const Entry> entries, bool derived);

  bool derived() const { return derived_; }
  uint32_t planes() const { return planes_; }
  uint32_t size() const { return grid_.size(); }
  const Entry& At(Ev ev) const { return grid_[ev.slot * planes_ + ev.plane]; }

  // An allowed path for the answer to a packet: if possible on the same plane, and then if possible
  // with the same source port.
  const Path& ReplyPath(Entropy entropy, uint8_t port) const;

 private:
  static uint32_t Key(Entropy entropy, uint32_t port) { return port << 16 | SourcePortIn(entropy); }

  bool derived_;
  uint32_t planes_ = 0;
  std::vector<Entry> grid_;
  // These two hold the allowed entries' places in `grid_`.
  std::array<std::vector<uint16_t>, kMaxPorts> by_plane_;
  absl::flat_hash_map<uint32_t, uint16_t> by_source_port_;
};

}  // namespace spraynic
