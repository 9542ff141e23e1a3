// Keeps what arrived early until everything before it has.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <vector>

#include "lib/base/bytes.h"
#include "lib/transport/psn.h"

namespace spraynic {

// The memory that all QPs of a NIC share for early packets. Freed blocks are reused newest first,
// while they are still in cache.
class ReorderPool {
 public:
  static constexpr size_t kHeaderSize = 128;
  static constexpr size_t kSmallPayload = 192;

  // Blank payloads (see DriverInfo) count against the limit, but take no memory.
  explicit ReorderPool(size_t limit_bytes, bool blank_payloads = false)
      : limit_(limit_bytes), blank_payloads_(blank_payloads) {}
  ReorderPool(const ReorderPool&) = delete;
  ReorderPool& operator=(const ReorderPool&) = delete;
  ~ReorderPool() { ReleaseSpares(); }

  // From 0 to 1.
  double occupancy() const { return limit_ == 0 ? 0 : static_cast<double>(used_) / limit_; }

  // Room for a header and then the payload, or null at the limit.
  void* Take(size_t payload_size);
  void Give(void* block, size_t payload_size);
  // Puts the payload in its block, and returns where it can be read.
  const uint8_t* Keep(void* block, Bytes payload) const;

  // Returns the blocks that are not in use to the heap.
  void ReleaseSpares();

 private:
  std::vector<void*>& SparesFor(size_t payload_size);

  size_t limit_;
  bool blank_payloads_;
  size_t used_ = 0;
  std::array<std::vector<void*>, 2> spares_;  // Small blocks, and those of a whole MTU.
};

// One QP's early packets, in PSN order. `Note` is what its transport must remember of each.
template <typename Note>
class ReorderBuffer {
 public:
  struct Held {
    Bytes payload() const { return {data, payload_size}; }

    Held* previous;
    Held* next;
    const uint8_t* data;
    Psn psn;
    uint32_t payload_size;
    Note note;
  };
  static_assert(sizeof(Held) <= ReorderPool::kHeaderSize && std::is_trivially_destructible_v<Note>);

  explicit ReorderBuffer(ReorderPool& pool) : pool_(pool) {}
  ReorderBuffer(const ReorderBuffer&) = delete;
  ReorderBuffer& operator=(const ReorderBuffer&) = delete;
  ~ReorderBuffer() { Clear(); }

  // Null if there is none.
  const Held* front() const { return front_; }

  // Copies the payload. False if the pool has no room. The PSN must not be held already.
  bool Insert(Psn psn, const Note& note, Bytes payload) {
    void* block = pool_.Take(payload.size());
    if (block == nullptr) return false;
    const uint8_t* data = pool_.Keep(block, payload);
    Held* previous = LastBefore(psn);
    Held*& from_before = previous != nullptr ? previous->next : front_;
    Held* held = new (block)
        Held{previous, from_before, data, psn, static_cast<uint32_t>(payload.size()), note};
    from_before = held;
    (held->next != nullptr ? held->next->previous : back_) = held;
    return true;
  }

  void PopFront() {
    Held* held = front_;
    front_ = held->next;
    (front_ != nullptr ? front_->previous : back_) = nullptr;
    pool_.Give(held, held->payload_size);
  }

  void Clear() {
    while (front_ != nullptr) PopFront();
  }

 private:
  // New packets belong near the back and retransmissions near the front, so walk from the nearer.
  Held* LastBefore(Psn psn) const {
    if (front_ == nullptr || Before(psn, front_->psn)) return nullptr;
    Held* at = Distance(front_->psn, psn) < Distance(psn, back_->psn) ? front_ : back_;
    while (Before(psn, at->psn)) at = at->previous;
    while (at->next != nullptr && Before(at->next->psn, psn)) at = at->next;
    return at;
  }

  ReorderPool& pool_;
  Held* front_ = nullptr;
  Held* back_ = nullptr;
};

}  // namespace spraynic
