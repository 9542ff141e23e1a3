#include "lib/fabric/route_table.h"

#include <algorithm>
#include <array>
#include <utility>

namespace spraynic {

RouteTable::RouteTable(std::vector<RouteEntry> entries)
    : entries_(std::move(entries)), slots_(2 * kNodeSize, kNothing) {
  std::ranges::sort(entries_, {}, [](const RouteEntry& each) { return each.prefix.length; });
  for (size_t i = 0; i < entries_.size(); ++i) Insert(entries_[i].prefix, ~static_cast<Slot>(i));

  const auto sid = std::ranges::find_if(entries_, &RouteEntry::is_sid);
  const IpAddress common = sid == entries_.end() ? IpAddress() : sid->prefix.address;
  block_ = LoadRaw<uint32_t>(common.bytes.data());
  for (size_t i = 0; i < sizeof block_ && block_slot_ >= 0; ++i) {
    block_slot_ = slots_[block_slot_ + common.bytes[i]];
  }
}

const RouteEntry* RouteTable::FindForAllUnder(Bytes start) const {
  Slot slot = kIpv6Root;
  for (const uint8_t byte : start) {
    slot = slots_[slot + byte];
    if (slot < 0) return Descend(slot, nullptr);
  }
  return nullptr;
}

// Shorter prefixes come first, so a new node inherits its slots and no node is ever overwritten.
void RouteTable::Insert(const IpPrefix& prefix, Slot leaf) {
  const IpAddress network = prefix.Network().address;
  const bool v4 = prefix.address.is_v4();
  const uint8_t* byte = &network.bytes[v4 ? 12 : 0];
  Slot node = v4 ? kIpv4Root : kIpv6Root;
  int bits = prefix.written_length();
  for (; bits > 8; bits -= 8) {
    const size_t at = node + *byte++;
    if (const Slot inherited = slots_[at]; inherited < 0) {
      slots_[at] = slots_.size();
      slots_.resize(slots_.size() + kNodeSize, inherited);
    }
    node = slots_[at];
  }
  std::fill_n(&slots_[node + *byte], kNodeSize >> bits, leaf);
}

}  // namespace spraynic
