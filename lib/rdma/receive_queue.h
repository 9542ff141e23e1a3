// Posted receives: a QP's own queue, or a shared one.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "lib/rdma/completion_queue.h"
#include "lib/rdma/fifo.h"
#include "lib/rdma/memory_table.h"

namespace spraynic {

class ReceiveQueue {
 public:
  struct Spec {
    Domain domain = 0;
    uint32_t depth = 0;
    uint32_t max_segments = 0;
    // Only for an XRC queue: where its completions go, and the XRC domain whose QPs may use it.
    CompletionQueue* xrc_completions = nullptr;
    Domain xrc_domain = 0;
    // May be empty. Called from inside the NIC, and must not call back into it.
    std::function<void()> on_limit;
  };

  // Valid until the next Push.
  struct Request {
    uint64_t id;
    std::span<const ibv_sge> segments;
  };

  explicit ReceiveQueue(Spec spec, uint32_t number = 0);

  const Spec& spec() const { return spec_; }
  uint32_t number() const { return number_; }  // By which XRC senders name a shared queue.
  bool empty() const { return entries_.empty(); }

  // `on_limit` is called once, when fewer than this many requests are left. 0 is never.
  uint32_t limit() const { return limit_; }
  void SetLimit(uint32_t limit) { limit_ = limit; }

  absl::Status Push(const ibv_recv_wr& request);
  Request Take();
  void Clear() { entries_.Clear(); }

 private:
  struct Entry {
    uint64_t id;
    uint32_t segment_count;
  };

  ibv_sge* SegmentsOf(uint32_t index) const {
    return segments_.get() + entries_.SlotOf(index) * spec_.max_segments;
  }

  Spec spec_;
  uint32_t number_;
  uint32_t limit_ = 0;
  Fifo<Entry> entries_;
  std::unique_ptr<ibv_sge[]> segments_;
};

}  // namespace spraynic
