// The receive that a QP has claimed for the message now arriving.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <span>
#include <vector>

#include "lib/rdma/receive_queue.h"

namespace spraynic {

class Landing {
 public:
  // What a completion says of a message, beyond its status.
  struct Summary {
    ibv_wc_opcode opcode = IBV_WC_RECV;
    uint32_t length = 0;
    uint32_t source_qpn = 0;
    uint32_t flags = 0;      // ibv_wc_flags.
    uint32_t immediate = 0;  // In host byte order. Or the key that was invalidated.
    uint8_t service_level = 0;
    bool solicited = false;
  };

  // `completions` may be null if every source has its own.
  Landing(uint32_t qpn, const MemoryTable& memory, CompletionQueue* completions)
      : qpn_(qpn), memory_(memory), completions_(completions) {}

  bool claimed() const { return source_ != nullptr; }
  uint64_t capacity() const { return capacity_; }
  uint32_t length() const { return length_; }

  // Starts a message. A receive left over from one that was abandoned is used again. False if none
  // is posted.
  bool Claim(ReceiveQueue& source);

  // Success, or the status that the receive must complete with.
  ibv_wc_status Append(Bytes data, bool ends_message);

  // For packets that come in any order, within the capacity. False if a key does not allow it.
  bool Place(uint32_t offset, Bytes data, bool ends_message) const {
    return memory_.Scatter(segments_, source_->spec().domain, offset, data, ends_message);
  }
  // Empty unless they lie in one piece that may be written, and that stays mapped.
  std::span<uint8_t> FirstBytes(uint32_t size) const;
  // Ends the claimed receive. False if its completion was lost to an overrun.
  bool Complete(const Summary& summary, ibv_wc_status status = IBV_WC_SUCCESS);

  // Completes the claimed receive in error, and then those of `own`, which may be null.
  void Flush(ReceiveQueue* own);

  // Gives up the claim, if it is on `source`.
  void Forget(const ReceiveQueue* source) {
    if (source == source_) source_ = nullptr;
  }

 private:
  uint32_t qpn_;
  const MemoryTable& memory_;
  CompletionQueue* completions_;
  const ReceiveQueue* source_ = nullptr;
  uint64_t id_ = 0;
  uint64_t capacity_ = 0;
  uint32_t length_ = 0;
  std::vector<ibv_sge> segments_;
};

}  // namespace spraynic
