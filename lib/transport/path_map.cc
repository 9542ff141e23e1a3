#include "lib/transport/path_map.h"

#include <utility>

namespace spraynic {
namespace {

void Put(uint64_t usid, int place, Segment& segment) {
  const int field = 2 + place;  // The block is as wide as two uSIDs.
  segment[field / 4] |= usid << (48 - 16 * (field % 4));
}

}  // namespace

PathMap::PathMap(const Route& route, EvMode mode, bool has_flow_label, uint32_t salt)
    : formula_{.mode = mode,
               .choices = route.choices,
               .first_slot = static_cast<uint16_t>(salt % ev_layout::kSlotCount),
               .label_salt = static_cast<uint16_t>(salt >> 16),
               .label_mask = static_cast<uint16_t>(has_flow_label ? 0xffff : 0)},
      source_routed_(UsesSrv6(mode) && (route.usids.hop_count != 0 || route.finder != nullptr)),
      crosses_planes_(route.crosses_planes),
      source_host_(route.source),
      destination_host_(route.destination),
      finder_(UsesSrv6(mode) ? route.finder : nullptr) {
  const int hops = route.usids.hop_count;
  const int split = HopsInAddress(hops);
  formula_.destination = Pack(route.usids, 0, split);
  formula_.segment = Pack(route.usids, split, hops);
}

[[gnu::flatten]] void PathMap::Steer(std::span<TxFrame> frames, const Ev* evs,
                                     const EnvelopeWriter& envelope, uint8_t traffic_class) const {
  // These are copies, since a store to a frame might change anything else.
  const EnvelopeWriter::Layout layout = envelope.layout();
  const Formula formula = formula_;
  if (listed() || finder_ != nullptr || formula.mode != EvMode::kSrv6 ||
      layout.mode != EvMode::kSrv6) {
    for (TxFrame& frame : frames) layout.Steer(frame, PathOf(*evs++), traffic_class);
    return;
  }
  for (TxFrame& frame : frames) {
    const Ev ev = *evs++;
    layout.Steer(frame, formula.At(ev.plane, formula.SlotOf(ev)), traffic_class);
  }
}

// With an SRH the route is cut in two, and a switch on the way promotes the second half.
int PathMap::HopsInAddress(int hops) const {
  return formula_.mode == EvMode::kSrv6Srh ? (hops + 1) / 2 : hops;
}

Segment PathMap::Found(uint32_t plane, uint32_t slot, bool for_srh) const {
  const UsidList path = finder_->Find(source_host_, destination_host_, plane, slot);
  const int split = HopsInAddress(path.count);
  const int first = for_srh ? split : 0, end = for_srh ? path.count : split;
  Segment segment = formula_.destination.base;  // Only the block.
  for (int hop = first; hop < end; ++hop) Put(path.usids[hop], hop - first, segment);
  return segment;
}

std::optional<uint32_t> PathMap::CrossingTo(Ev ev) const {
  if (!crosses_planes_ || finder_ == nullptr || listed()) return std::nullopt;
  return finder_->ArrivalPort(ev.plane, formula_.SlotOf(ev));
}

void PathMap::Follow(std::shared_ptr<const PathTable> table) {
  // So that an EV is the same path in every QP that the controller speaks of.
  formula_.first_slot = 0;
  listed_ = table->derived() ? nullptr : std::move(table);
}

PathMap::Container PathMap::Pack(const UsidTemplate& usids, int first_hop, int end_hop) {
  Container container{.base = {uint64_t{usids.block} << 32, 0}};
  for (int hop = first_hop; hop < end_hop; ++hop) {
    Put(usids.hops[hop].base, hop - first_hop, container.base);
    Put(usids.hops[hop].per_plane, hop - first_hop, container.per_plane);
    Put(usids.hops[hop].per_choice, hop - first_hop, container.per_choice);
  }
  return container;
}

std::optional<Ev> PathMap::EvOf(Entropy entropy) const {
  const uint16_t port = SourcePortIn(entropy);
  const Ev ev{.plane = static_cast<uint16_t>(ev_layout::PlaneOf(port)),
              .slot = static_cast<uint16_t>((ev_layout::SlotOf(port) - formula_.first_slot) %
                                            ev_layout::kSlotCount)};
  if (PathOf(ev).entropy != entropy) return std::nullopt;
  return ev;
}

}  // namespace spraynic
