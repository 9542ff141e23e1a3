#include "lib/fabric/usid_shortcuts.h"

#include <algorithm>
#include <array>

namespace spraynic {
namespace {

bool IsOwnUsid(const RouteEntry& entry) {
  return entry.action == RouteEntry::kNextCsid && entry.adjacencies.empty() &&
         entry.format.block_bits == 32 && entry.format.csid_bits == 16;
}

}  // namespace

UsidShortcuts::UsidShortcuts(const RouteTable& routes) {
  const auto sid = std::ranges::find_if(routes.entries(), IsOwnUsid);
  if (sid == routes.entries().end()) return;
  own_ = Load64(sid->prefix.address.bytes.data()) >> 16;
  by_next_usid_.resize(UINT16_MAX + 1, {.port = kNone});

  std::array<uint8_t, 8> before{};
  Store64(before.data(), own_ << 16);
  std::array<uint8_t, 6> after{};
  std::copy_n(before.begin(), after.size(), after.begin());
  // uSID 0 ends the container.
  for (uint32_t usid = 1; usid <= UINT16_MAX; ++usid) {
    Store16(&before[6], usid);
    Store16(&after[4], usid);
    const RouteEntry* next = routes.FindForAllUnder(after);
    if (routes.FindForAllUnder(before) == &*sid && next != nullptr &&
        next->action == RouteEntry::kForward && next->adjacencies.size() == 1) {
      by_next_usid_[usid] = next->adjacencies[0];
    }
  }
}

}  // namespace spraynic
