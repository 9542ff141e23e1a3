#include "lib/transport/path_map.h"

#include <utility>

namespace spraynic {

PathMap::PathMap(const Route& route, EvMode mode, bool has_flow_label, uint32_t salt)
    : mode_(mode),
      source_routed_(UsesSrv6(mode) && route.usids.hop_count != 0),
      choices_(route.choices),
      first_slot_(salt % ev_layout::kSlotCount),
      label_salt_(salt >> 16),
      label_mask_(has_flow_label ? 0xffff : 0) {
  // With an SRH the route is cut in two, and a switch on the way promotes the second half.
  const int hops = route.usids.hop_count;
  const int split = mode == EvMode::kSrv6Srh ? (hops + 1) / 2 : hops;
  destination_ = Pack(route.usids, 0, split);
  segment_ = Pack(route.usids, split, hops);
}

void PathMap::Follow(std::shared_ptr<const PathTable> table) {
  first_slot_ = 0;  // So that an EV is the same path in every QP that the controller speaks of.
  listed_ = table->derived() ? nullptr : std::move(table);
}

PathMap::Container PathMap::Pack(const UsidTemplate& usids, int first_hop, int end_hop) {
  constexpr int kBlockFields = 2;  // The block is as wide as two uSIDs.
  Container container{.base = {uint64_t{usids.block} << 32, 0}};
  for (int hop = first_hop; hop < end_hop; ++hop) {
    const int field = kBlockFields + hop - first_hop;
    const int half = field / 4;
    const int shift = 48 - 16 * (field % 4);
    container.base[half] |= uint64_t{usids.hops[hop].base} << shift;
    container.per_plane[half] |= uint64_t{usids.hops[hop].per_plane} << shift;
    container.per_choice[half] |= uint64_t{usids.hops[hop].per_choice} << shift;
  }
  return container;
}

std::optional<Ev> PathMap::EvOf(Entropy entropy) const {
  const uint16_t port = SourcePortIn(entropy);
  const Ev ev{.plane = static_cast<uint16_t>(ev_layout::PlaneOf(port)),
              .slot = static_cast<uint16_t>((ev_layout::SlotOf(port) - first_slot_) %
                                            ev_layout::kSlotCount)};
  if (PathOf(ev).entropy != entropy) return std::nullopt;
  return ev;
}

}  // namespace spraynic
