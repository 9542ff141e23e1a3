// Keeps what arrived early until everything before it has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

#include "lib/base/bytes.h"
#include "lib/transport/psn.h"
#include "lib/transport/reorder_pool.h"

namespace spraynic {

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
  const Held* back() const { return back_; }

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
