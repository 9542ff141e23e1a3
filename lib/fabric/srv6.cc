#include "lib/fabric/srv6.h"

#include <cstring>

namespace spraynic {
namespace {

SegmentStep WithoutSrh(const FrameView& frame) {
  return frame.ip()[ipv6::kNextHeader] == protocol::kRouting ? SegmentStep::kMalformed
                                                             : SegmentStep::kLast;
}

const uint8_t* EntryOf(const uint8_t* routing, int index) {
  return routing + srh::kSegments + index * srh::kSegmentSize;
}

bool ListFits(const uint8_t* routing) {
  return EntryOf(routing, routing[srh::kLastEntry] + 1) <= routing + srh::SizeOf(routing);
}

// kAdvanced if the packet may go on to entry `index` of its list.
SegmentStep MayUseEntry(const FrameView& frame, const uint8_t* routing, int index) {
  if (frame.ip()[ipv6::kHopLimit] <= 1) return SegmentStep::kHopLimit;
  return ListFits(routing) && index <= routing[srh::kLastEntry] ? SegmentStep::kAdvanced
                                                                : SegmentStep::kBadSegmentsLeft;
}

// Slot 0 is the most significant.
uint32_t CsidIn(const uint8_t* entry, int slot, int csid_bits) {
  return csid_bits == 16 ? Load16(entry + 2 * slot) : Load32(entry + 4 * slot);
}

}  // namespace

SegmentStep NextSegment(const FrameView& frame) {
  uint8_t* routing = FindSrh(frame);
  if (routing == nullptr) return WithoutSrh(frame);
  uint8_t& left = routing[srh::kSegmentsLeft];
  if (left == 0) return SegmentStep::kLast;
  const SegmentStep step = MayUseEntry(frame, routing, left - 1);
  if (step == SegmentStep::kAdvanced) {
    std::memcpy(frame.ip() + ipv6::kDestination, EntryOf(routing, --left), srh::kSegmentSize);
  }
  return step;
}

SegmentStep ExpectLastSegment(const FrameView& frame) {
  const uint8_t* routing = FindSrh(frame);
  if (routing == nullptr) return WithoutSrh(frame);
  return routing[srh::kSegmentsLeft] == 0 ? SegmentStep::kLast : SegmentStep::kBadSegmentsLeft;
}

// The last bits of the address hold the slot of its CSID. Slots are used from the highest down.
SegmentStep ReplaceCsid(const FrameView& frame, const CsidFormat& format) {
  uint8_t* routing = FindSrh(frame);
  if (routing == nullptr) return WithoutSrh(frame);
  uint8_t* destination = frame.ip() + ipv6::kDestination;
  uint8_t& left = routing[srh::kSegmentsLeft];
  const int highest_slot = kAddressBits / format.csid_bits - 1;
  const int slot = destination[srh::kSegmentSize - 1] & highest_slot;
  if (slot != 0) {
    if (!ListFits(routing) || left > routing[srh::kLastEntry]) return SegmentStep::kBadSegmentsLeft;
    // An empty slot ends the run of CSIDs, and the next entry is a whole SID.
    if (CsidIn(EntryOf(routing, left), slot - 1, format.csid_bits) == 0) return NextSegment(frame);
  } else if (left == 0) {
    return SegmentStep::kLast;
  }
  const int entry = slot == 0 ? left - 1 : left;
  const SegmentStep step = MayUseEntry(frame, routing, entry);
  if (step != SegmentStep::kAdvanced) return step;

  left = entry;
  const int next_slot = (slot - 1) & highest_slot;
  const absl::uint128 csid = CsidIn(EntryOf(routing, entry), next_slot, format.csid_bits);
  const absl::uint128 kept =
      (format.block_mask | format.argument_mask) & ~absl::uint128(highest_slot);
  Store128(destination, (Load128(destination) & kept) |
                            csid << (kAddressBits - format.block_bits - format.csid_bits) |
                            next_slot);
  return step;
}

}  // namespace spraynic
