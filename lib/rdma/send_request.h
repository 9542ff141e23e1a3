// A work request of a send queue, as the NIC keeps it.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "lib/rdma/memory_table.h"

namespace spraynic {

inline constexpr uint64_t kMaxMessageSize = uint64_t{1} << 31;
inline constexpr uint32_t kAtomicSize = 8;

// What `wr.ud.ah` of a request points to.
struct AddressHandle : ibv_ah {
  ibv_global_route route{};
};

constexpr bool IsSend(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_SEND_WITH_INV;
}
constexpr bool IsAtomic(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}
// Whether the request's scatter list is written rather than read.
constexpr bool FetchesData(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_RDMA_READ || IsAtomic(opcode);
}
// Whether it is carried out here, and sends nothing.
constexpr bool IsLocal(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_BIND_MW || opcode == IBV_WR_LOCAL_INV;
}

struct SendRequest {
  struct Atomic {
    uint64_t compare_or_add;
    uint64_t swap;
  };

  struct Datagram {
    ibv_gid destination;
    uint32_t qpn;
    uint32_t qkey;
    uint8_t traffic_class;
  };

  uint64_t id;
  uint64_t remote_address;
  uint32_t rkey;
  uint32_t length;
  uint32_t immediate;  // In host byte order. Or the key to invalidate.
  uint32_t xrc_srq;
  ibv_wr_opcode opcode;
  uint8_t segment_count;  // 0 if the data is inline.
  bool signaled;
  bool solicited;
  bool waits;  // For every earlier request to complete.

  // The transport fills these in when it starts on the request.
  uint16_t receive_number;  // How many requests so far have used a receive at the peer.
  uint32_t first_psn;
  uint32_t last_psn;

  union {
    Atomic atomic;
    Datagram datagram;
    WindowBinding binding;
  };
};

}  // namespace spraynic
