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
#include "lib/rdma/send_request.h"

namespace spraynic {

// The transport begins requests in order, at cursor(), and completes them in order. It never sees
// fences, draining or local operations: to it, the next request is just not there yet.
class SendQueue {
 public:
  struct Spec {
    uint32_t qpn = 0;
    Domain domain = 0;
    uint32_t depth = 0;
    uint32_t max_segments = 0;
    uint32_t max_inline = 0;
    bool signal_all = false;
    bool datagrams = false;
    CompletionQueue* completions = nullptr;  // Null only with a depth of 0.
  };

  SendQueue(const Spec& spec, MemoryTable& memory);

  bool empty() const { return requests_.empty(); }
  uint32_t size() const { return requests_.size(); }
  uint32_t room() const { return requests_.capacity() - size(); }
  uint32_t begin_index() const { return requests_.begin_index(); }
  uint32_t cursor() const { return cursor_; }
  SendRequest& operator[](uint32_t index) { return requests_[index]; }
  const SendRequest& operator[](uint32_t index) const { return requests_[index]; }

  absl::Status Push(const ibv_send_wr& request);
  // Takes back the newest requests, which the transport has had no chance to see.
  void Unpush(uint32_t count) { requests_.PopBack(count); }

  // Whether every request that was begun has completed.
  bool drained() const { return cursor_ == begin_index(); }
  void SetPaused(bool paused) { paused_ = paused; }

  bool CanBegin() const {
    if (cursor_ == requests_.end_index() || paused_) return false;
    const SendRequest& request = requests_[cursor_];
    return !request.waits || (drained() && !IsLocal(request.opcode));
  }
  SendRequest& Begin() { return requests_[cursor_++]; }

  // Whether the oldest request is a local operation, to be carried out by RunLocal and completed
  // with the status that it returns.
  bool LocalIsDue() const {
    return !empty() && IsLocal(requests_[begin_index()].opcode) && !paused_;
  }
  ibv_wc_status RunLocal();

  // Whether the keys of a request cover all of its data.
  bool Accessible(uint32_t index) const;

  // Part of a request's data: where it lies if it is in one piece, or else copied to the buffer
  // that `scratch()` returns. Null if its key no longer covers it. `size` is not 0.
  template <typename Scratch>
  const uint8_t* Read(uint32_t index, uint32_t offset, uint32_t size, Scratch scratch) const {
    const std::span<const ibv_sge> segments = SegmentsOf(index);
    if (segments.empty()) return InlineDataOf(index) + offset;
    if (offset + size <= segments[0].length) {
      return memory_.Lend(Resolve(segments[0], offset, size), size, scratch);
    }
    return Gather(segments, offset, {scratch(), size});
  }

  // Whether that part lies in one piece of memory, so that pointers into it need no further check.
  bool InOnePiece(uint32_t index, uint32_t offset, uint32_t size) const {
    const std::span<const ibv_sge> segments = SegmentsOf(index);
    return !segments.empty() && offset + size <= segments[0].length &&
           Resolve(segments[0], offset, size) != nullptr && memory_.resident();
  }

  // Stores part of what a Read or an atomic fetched. False if its key no longer allows that.
  bool Write(uint32_t index, uint32_t offset, Bytes data) const {
    return memory_.Scatter(SegmentsOf(index), spec_.domain, offset, data,
                           offset + data.size() == requests_[index].length);
  }

  // Ends the oldest request. False if its completion was lost to an overrun.
  bool Complete(ibv_wc_status status) {
    const SendRequest& request = requests_.front();
    if (drained()) ++cursor_;
    requests_.Pop();
    return (!request.signaled && status == IBV_WC_SUCCESS) || Report(request, status);
  }
  void Flush();
  void Clear();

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
  bool Report(const SendRequest& request, ibv_wc_status status) const;
  absl::Status TakeData(const ibv_send_wr& from, SendRequest& to);
  absl::Status TakeOperands(const ibv_send_wr& from, SendRequest& to) const;

  Spec spec_;
  MemoryTable& memory_;
  Fifo<SendRequest> requests_;
  uint32_t cursor_ = 0;
  bool paused_ = false;
  size_t stride_;
  std::unique_ptr<ibv_sge[]> storage_;  // Each request's segments, or its inline data.
};

}  // namespace spraynic
