// The fixed-capacity FIFO behind work and completion queues.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>

namespace spraynic {

// Entries keep their index from Push to Pop. Indices count up and wrap at 2^32.
template <typename T>
class Fifo {
 public:
  // Slots start uninitialised, so a deep queue costs no memory until it is used.
  explicit Fifo(uint32_t capacity)
      : capacity_(capacity),
        mask_(std::bit_ceil(capacity) - 1),
        slots_(std::make_unique_for_overwrite<T[]>(mask_ + size_t{1})) {}

  uint32_t capacity() const { return capacity_; }
  uint32_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }
  bool full() const { return size() == capacity_; }
  uint32_t begin_index() const { return begin_; }
  uint32_t end_index() const { return end_; }

  // For storage kept beside the queue.
  size_t slot_count() const { return mask_ + size_t{1}; }
  size_t SlotOf(uint32_t index) const { return index & mask_; }

  T& operator[](uint32_t index) { return slots_[SlotOf(index)]; }
  const T& operator[](uint32_t index) const { return slots_[SlotOf(index)]; }
  T& front() { return (*this)[begin_]; }

  T& Push() { return (*this)[end_++]; }
  void Pop() { ++begin_; }
  void PopBack(uint32_t count) { end_ -= count; }
  void Clear() { begin_ = end_; }

 private:
  uint32_t capacity_;
  uint32_t mask_;
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  std::unique_ptr<T[]> slots_;
};

}  // namespace spraynic
