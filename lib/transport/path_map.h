// Turns an EV into the header fields that steer a packet, and an echoed entropy back into its EV.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "lib/transport/ev_set.h"
#include "lib/transport/path_table.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/route.h"

namespace spraynic {

// Holds one template for the destination and nothing for each EV. Under SRv6 the uSIDs are gone by
// the time a packet arrives, so in every mode the UDP port names the EV too.
class PathMap {
 public:
  // `salt` sets QPs apart: it picks the first slot and the flow labels.
  PathMap(const Route& route, EvMode mode, bool has_flow_label, uint32_t salt);

  size_t state_bytes() const { return sizeof *this; }

  // Takes its EVs from a controller's table from now on.
  void Follow(std::shared_ptr<const PathTable> table);
  // Whether that table lists whole paths. Several EVs may then have the same entropy.
  bool listed() const { return listed_ != nullptr; }

  Path PathOf(Ev ev) const {
    if (listed()) [[unlikely]]
      return listed_->At(ev).path;
    return Build(ev.plane, formula_.SlotOf(ev));
  }

  // Puts each of `frames`, which `envelope` started, on the path of its EV.
  void Steer(std::span<TxFrame> frames, const Ev* evs, const EnvelopeWriter& envelope,
             uint8_t traffic_class) const;

  // See Route::crosses_planes.
  bool crosses_planes() const { return crosses_planes_; }
  // The port of arrival on such a route. Nothing if switches or a controller choose the path.
  std::optional<uint32_t> CrossingTo(Ev ev) const;

  // The way back for an answer to a packet that came in on `port`. On a source-routed fabric it is
  // that packet's own path in reverse, which has just been seen to work.
  Path ReplyPath(Entropy entropy, uint8_t port) const {
    if (listed() && !source_routed_) [[unlikely]]
      return listed_->ReplyPath(entropy, port);
    return Build(port, ev_layout::SlotOf(SourcePortIn(entropy)));
  }

  // Whether an answer with this entropy can be to a packet that was sent on `ev`.
  bool Echoes(Ev ev, Entropy entropy) const {
    return (PathOf(ev).entropy & PackEntropy(formula_.label_mask, UINT16_MAX)) == entropy;
  }
  // Unless listed. Nothing if no EV has that entropy. The caller checks that its set reaches as
  // far.
  std::optional<Ev> EvOf(Entropy entropy) const;

 private:
  // An address as a linear function of the plane and of the choice of path within it.
  struct Container {
    Segment At(uint64_t plane, uint64_t choice) const {
      return {base[0] + plane * per_plane[0] + choice * per_choice[0],
              base[1] + plane * per_plane[1] + choice * per_choice[1]};
    }

    Segment base{};
    Segment per_plane{};
    Segment per_choice{};
  };

  // The paths, unless a table lists them or a finder knows their uSIDs.
  struct Formula {
    uint32_t SlotOf(Ev ev) const { return (first_slot + ev.slot) % ev_layout::kSlotCount; }
    Path At(uint32_t plane, uint32_t slot) const {
      const uint16_t source_port = ev_layout::SourcePort(slot, plane);
      Path path{.entropy = PackEntropy((source_port ^ label_salt) & label_mask, source_port),
                .port = static_cast<uint8_t>(plane)};
      if (!UsesSrv6(mode)) return path;
      const uint32_t choice = slot % choices;
      path.usids = destination.At(plane, choice);
      if (mode == EvMode::kSrv6Srh) path.segment = segment.At(plane, choice);
      return path;
    }

    EvMode mode;
    uint16_t choices;
    uint16_t first_slot;
    uint16_t label_salt;
    uint16_t label_mask;
    Container destination;
    Container segment;
  };

  static Container Pack(const UsidTemplate& usids, int first_hop, int end_hop);
  int HopsInAddress(int hops) const;
  // Returned in registers, so that a Path need not be in memory.
  Segment Found(uint32_t plane, uint32_t slot, bool for_srh) const;

  Path Build(uint32_t plane, uint32_t slot) const {
    Path path = formula_.At(plane, slot);
    if (finder_ != nullptr) [[unlikely]] {
      path.usids = Found(plane, slot, false);
      if (formula_.mode == EvMode::kSrv6Srh) path.segment = Found(plane, slot, true);
    }
    return path;
  }

  Formula formula_;
  bool source_routed_;
  bool crosses_planes_;
  uint32_t source_host_;
  uint32_t destination_host_;
  const PathFinder* finder_;  // Only under SRv6.
  std::shared_ptr<const PathTable> listed_;
};

}  // namespace spraynic
