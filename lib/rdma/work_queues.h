// The part of a QP that its transport works on.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>

#include "lib/rdma/landing.h"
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
  // Where a peer's request points, or null if the QP or the key denies it `access`. Under XRC the
  // keys are those of the domain of the shared queue that the request names.
  uint8_t* RemoteTarget(uint32_t rkey, uint64_t address, uint64_t length, uint32_t access,
                        const ReceiveQueue* xrc = nullptr) const {
    if ((attributes.qp_access_flags & access) == 0) return nullptr;
    return memory.Resolve(rkey, xrc != nullptr ? xrc->spec().domain : domain, address, length,
                          access, qpn);
  }
  // The same bytes, if they may be touched directly: see MemoryTable::Expose.
  std::span<uint8_t> ExposeRemote(uint32_t rkey, uint64_t address, uint64_t length,
                                  uint32_t access) const {
    if ((attributes.qp_access_flags & access) == 0) return {};
    return memory.Expose(rkey, domain, address, length, access, qpn);
  }

  // Completes the oldest send request, which has succeeded.
  void CompleteSend() {
    const SendRequest& request = send[send.begin_index()];
    (request.opcode == IBV_WR_RDMA_READ ? received_bytes : sent_bytes) += request.length;
    if (!send.Complete(IBV_WC_SUCCESS)) fault = {.event = IBV_EVENT_QP_FATAL};
  }

  uint32_t qpn;
  Domain domain;
  MemoryTable& memory;
  SendQueue send;
  ReceiveQueue* receives;  // The QP's own or a shared one. Null under XRC.
  Landing landing;
  ibv_qp_attr attributes{};
  uint64_t sent_bytes = 0;      // Of its completed requests, but for Reads.
  uint64_t received_bytes = 0;  // Of those Reads, and of the peer's Sends and Writes.
  bool contacted = false;       // Whether a packet has come for it.
  std::optional<Fault> fault;   // Set by the transport, and acted on by the QP.
};

}  // namespace spraynic
