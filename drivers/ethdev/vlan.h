// IEEE 802.1Q tags, put on and taken off in software so that every port behaves alike.
#pragma once

#include <rte_ether.h>
#include <rte_mbuf.h>

#include "drivers/ethdev/ethdev.h"

namespace spraynic::ethdev {

inline constexpr uint16_t kVlanIdMask = 0xfff;

// `mbuf` has one segment, and its headroom.
inline void AddTag(rte_mbuf* mbuf, VlanTag tag) {
  constexpr int kPriorityShift = 13;
  mbuf->vlan_tci = tag.priority << kPriorityShift | tag.id;
  rte_vlan_insert(&mbuf);
}

// Returns the frame's VLAN, which is 0 if it had no tag.
inline uint16_t RemoveTag(rte_mbuf* mbuf) {
  if ((mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) == 0 &&
      (mbuf->data_len < RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN || rte_vlan_strip(mbuf) != 0)) {
    return 0;
  }
  return mbuf->vlan_tci & kVlanIdMask;
}

}  // namespace spraynic::ethdev
