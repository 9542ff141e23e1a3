// The part of a QP that its transport works on.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>

#include "lib/rdma/memory_table.h"
#include "lib/rdma/receive_queue.h"
#include "lib/rdma/send_queue.h"

namespace spraynic {

// Why a QP must enter the error state.
struct Fault {
  ibv_wc_status send_status = IBV_WC_WR_FLUSH_ERR;  // For the oldest send request.
  std::optional<ibv_event_type> event;              // For a fault that no completion explains.
};

struct WorkQueues {
  // Where a peer's write goes, or null if the QP or the key forbids it.
  uint8_t* RemoteTarget(uint32_t rkey, uint64_t address, uint64_t length) const {
    if ((access & IBV_ACCESS_REMOTE_WRITE) == 0) return nullptr;
    return memory.Resolve(rkey, domain, address, length, IBV_ACCESS_REMOTE_WRITE);
  }

  uint32_t qpn;
  Domain domain;
  const MemoryTable& memory;
  SendQueue send;
  ReceiveQueue receive;
  uint32_t access = 0;         // What peers may do: ibv_access_flags.
  std::optional<Fault> fault;  // Set by the transport, and acted on by the QP.
};

}  // namespace spraynic
