#include "lib/transport/path_map.h"

namespace spraynic {

PathMap::PathMap(const Route& route, EvMode mode, bool has_flow_label, uint32_t salt)
    : mode_(mode),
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
