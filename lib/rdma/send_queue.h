// The send queue of a QP: work requests from posting to completion, whatever carries them.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "lib/rdma/completion_queue.h"
#include "lib/rdma/fifo.h"
#include "lib/rdma/memory_table.h"

namespace spraynic {

inline constexpr uint64_t kMaxMessageSize = uint64_t{1} << 31;

struct SendRequest {
  uint64_t id;
  uint64_t remote_address;
  uint32_t rkey;
  uint32_t length;
  uint32_t immediate;  // In host byte order.
  ibv_wr_opcode opcode;
  uint8_t segment_count;  // 0 if the data is inline.
  bool signaled;
  bool solicited;

  // The transport fills these in when it starts on the request.
  uint16_t receive_number;  // How many requests so far have used a receive at the peer.
  uint32_t first_psn;
  uint32_t last_psn;
};

class SendQueue {
 public:
  struct Spec {
    uint32_t qpn = 0;
    Domain domain = 0;
    uint32_t depth = 0;
    uint32_t max_segments = 0;
    uint32_t max_inline = 0;
    bool signal_all = false;
  };

  SendQueue(const Spec& spec, const MemoryTable& memory, CompletionQueue& completions);

  bool empty() const { return requests_.empty(); }
  uint32_t size() const { return requests_.size(); }
  uint32_t begin_index() const { return requests_.begin_index(); }
  uint32_t end_index() const { return requests_.end_index(); }
  SendRequest& operator[](uint32_t index) { return requests_[index]; }
  const SendRequest& operator[](uint32_t index) const { return requests_[index]; }

  absl::Status Push(const ibv_send_wr& request);

  // Whether the keys of a request cover all of its data.
  bool Readable(uint32_t index) const;

  // Part of a request's data: where it lies if it is in one piece, or else copied to the buffer
  // that `scratch()` returns. Null if its key no longer covers it. `size` is not 0.
  template <typename Scratch>
  const uint8_t* Read(uint32_t index, uint32_t offset, uint32_t size, Scratch scratch) const {
    const std::span<const ibv_sge> segments = SegmentsOf(index);
    if (segments.empty()) return InlineDataOf(index) + offset;
    if (offset + size <= segments[0].length) return Resolve(segments[0], offset, size);
    return Gather(segments, offset, {scratch(), size});
  }

  // Ends the oldest request. False if its completion was lost to an overrun.
  bool Complete(ibv_wc_status status);
  void Flush();
  void Clear() { requests_.Clear(); }

 private:
  ibv_sge* StorageOf(uint32_t index) const { return &storage_[requests_.SlotOf(index) * stride_]; }
  uint8_t* InlineDataOf(uint32_t index) const {
    return reinterpret_cast<uint8_t*>(StorageOf(index));
  }
  std::span<const ibv_sge> SegmentsOf(uint32_t index) const {
    return {StorageOf(index), requests_[index].segment_count};
  }
  const uint8_t* Resolve(const ibv_sge& segment, uint32_t offset, uint32_t size) const {
    return memory_.Resolve(segment.lkey, spec_.domain, segment.addr + offset, size, 0);
  }
  const uint8_t* Gather(std::span<const ibv_sge> segments, uint32_t offset,
                        std::span<uint8_t> out) const;

  Spec spec_;
  const MemoryTable& memory_;
  CompletionQueue& completions_;
  Fifo<SendRequest> requests_;
  size_t stride_;
  std::unique_ptr<ibv_sge[]> storage_;  // Each request's segments, or its inline data.
};

}  // namespace spraynic
