// The send queue of a QP: work requests from posting to completion, whatever carries them.
#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "lib/base/prefetch.h"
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
  // The usual request: a Write, Send or Read of one segment.
  static bool IsPlain(const ibv_send_wr& request) {
    return request.opcode <= IBV_WR_RDMA_READ && request.num_sge == 1;
  }
  // As Push, and quicker. False, with no change, unless it IsPlain, has data, is for a connected
  // QP, and would not be refused.
  bool PushPlain(const ibv_send_wr& request) {
    if (!IsPlain(request) || !takes_plain_ || requests_.full()) {
      return false;
    }
    const ibv_sge& segment = *request.sg_list;
    const bool is_inline = IsInline(request);
    if (segment.length == 0 || segment.length > (is_inline ? spec_.max_inline : kMaxMessageSize))
      return false;
    ibv_sge* storage = StorageOf(requests_.end_index());
    SendRequest& kept = requests_.Push();
    kept.length = segment.length;
    kept.segment_count = is_inline ? 0 : 1;
    TakeBasics(request, kept);
    if (is_inline) {
      std::memcpy(storage, reinterpret_cast<const void*>(segment.addr), segment.length);
    } else {
      *storage = segment;
    }
    return true;
  }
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
  void PrefetchNext() const {
    if (cursor_ == requests_.end_index()) return;
    Prefetch(&requests_[cursor_], sizeof(SendRequest));
    Prefetch(StorageOf(cursor_), sizeof(ibv_sge));
  }
  SendRequest& Begin() { return requests_[cursor_++]; }
  // Begins the next request if it has this opcode and length, which is not 0, and no flag but
  // IBV_SEND_SIGNALED or IBV_SEND_INLINE. Returns its data as Read does, or else null.
  template <typename Scratch>
  const uint8_t* BeginAlike(ibv_wr_opcode opcode, uint32_t length, Scratch scratch) {
    if (cursor_ == requests_.end_index() || paused_) return nullptr;
    const SendRequest& request = requests_[cursor_];
    if (request.opcode != opcode || request.length != length || request.waits || request.solicited)
      return nullptr;
    const uint8_t* data = Read(cursor_, 0, length, scratch);
    if (data != nullptr) ++cursor_;
    return data;
  }
  // The request that was begun last.
  SendRequest& newest() { return requests_[cursor_ - 1]; }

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
  static bool IsInline(const ibv_send_wr& request) {
    return (request.send_flags & IBV_SEND_INLINE) != 0 && !FetchesData(request.opcode);
  }
  void TakeBasics(const ibv_send_wr& from, SendRequest& to) const {
    const unsigned flags = from.send_flags;
    to.id = from.wr_id;
    to.opcode = from.opcode;
    to.immediate = be32toh(from.imm_data);
    to.xrc_srq = from.qp_type.xrc.remote_srqn;
    to.remote_address = from.wr.rdma.remote_addr;
    to.rkey = from.wr.rdma.rkey;
    to.receive_number = 0;
    to.signaled = spec_.signal_all || (flags & IBV_SEND_SIGNALED) != 0;
    to.solicited = (flags & IBV_SEND_SOLICITED) != 0;
    to.waits = (flags & IBV_SEND_FENCE) != 0;
  }
  absl::Status TakeData(const ibv_send_wr& from, SendRequest& to);
  absl::Status TakeOperands(const ibv_send_wr& from, SendRequest& to) const;

  Spec spec_;
  MemoryTable& memory_;
  Fifo<SendRequest> requests_;
  uint32_t cursor_ = 0;
  bool paused_ = false;
  bool takes_plain_;
  size_t stride_;
  std::unique_ptr<ibv_sge[]> storage_;  // Each request's segments, or its inline data.
};

}  // namespace spraynic
