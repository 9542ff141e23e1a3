// The receive queue of a QP.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "absl/status/status.h"
#include "lib/rdma/completion_queue.h"
#include "lib/rdma/fifo.h"

namespace spraynic {

// A Write-with-Immediate uses up a request but not its buffers, so only the ids are kept.
class ReceiveQueue {
 public:
  ReceiveQueue(uint32_t qpn, uint32_t depth, uint32_t max_segments, CompletionQueue& completions)
      : qpn_(qpn), max_segments_(max_segments), completions_(completions), ids_(depth) {}

  bool empty() const { return ids_.empty(); }

  absl::Status Push(const ibv_recv_wr& request);

  // Ends the oldest request. False if its completion was lost to an overrun.
  bool CompleteWrite(uint32_t length, uint32_t immediate, uint32_t source_qpn, bool solicited);
  void Flush();
  void Clear() { ids_.Clear(); }

 private:
  bool Complete(ibv_wc completion, bool solicited);

  uint32_t qpn_;
  uint32_t max_segments_;
  CompletionQueue& completions_;
  Fifo<uint64_t> ids_;
};

}  // namespace spraynic
