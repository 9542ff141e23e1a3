// A queue of frames from one process to one other, in shared memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <utility>

#include "drivers/local/shared_file.h"
#include "lib/base/nanos.h"
#include "lib/wire/frame.h"

namespace spraynic {

// How many bytes of records a ring holds: a power of two, and the largest unless memory is short.
inline constexpr uint32_t kRingBytes = 512 << 10;
inline constexpr uint32_t kSmallestRingBytes = 32 << 10;

// The start of a ring's file, which its entries and then its records follow. All zeros is an empty
// ring. Positions and indices run freely and wrap at 2^32.
struct Ring {
  static constexpr uint32_t kLine = 64;
  static constexpr uint32_t kMinRecord = 2 * kLine;
  static constexpr uint32_t kMaxRecord = kMaxFrameSize + 2 * kLine;

  // Entries lie apart from the frames, so that the reader can start to fetch a whole burst at once
  // instead of finding each frame through a cache miss on the one before.
  struct Entry {
    // Where the next record starts. Records fill whole cache lines.
    uint32_t end() const {
      return (position + std::max<uint32_t>(size, kLine + 1) + kLine - 1) & -kLine;
    }

    Nanos arrival;
    uint32_t position;
    uint16_t size;
    uint8_t port;
    bool delayed;  // Whether the reader must keep it until `arrival`.
  };

  // The last record runs on past the end, so that no frame is split.
  static constexpr size_t FileSize(uint32_t capacity) {
    return sizeof(Ring) + capacity / kMinRecord * sizeof(Entry) + capacity + kMaxRecord;
  }
  static constexpr uint32_t CapacityOf(size_t file_size) { return std::bit_floor(file_size); }

  // Two lines each, because processors fetch lines in pairs.
  alignas(2 * kLine) std::atomic<uint32_t> published_entries;
  alignas(2 * kLine) std::atomic<uint32_t> released_position;
};
static_assert(Ring::CapacityOf(Ring::FileSize(kSmallestRingBytes)) == kSmallestRingBytes);

// One end's view of a ring.
class RingEnd {
 public:
  explicit RingEnd(Mapping mapping)
      : mapping_(std::move(mapping)),
        capacity_(Ring::CapacityOf(mapping_.get_deleter().size)),
        entry_mask_(capacity_ / Ring::kMinRecord - 1),
        records_(reinterpret_cast<uint8_t*>(&EntryAt(entry_mask_) + 1)) {}

  uint32_t capacity() const { return capacity_; }

 protected:
  Ring& ring() const { return *reinterpret_cast<Ring*>(mapping_.get()); }
  Ring::Entry& EntryAt(uint32_t index) const {
    return reinterpret_cast<Ring::Entry*>(&ring() + 1)[index & entry_mask_];
  }
  uint8_t* RecordAt(uint32_t position) const { return records_ + (position & (capacity_ - 1)); }

 private:
  Mapping mapping_;
  uint32_t capacity_;
  uint32_t entry_mask_;
  uint8_t* records_;
};

class RingWriter : public RingEnd {
 public:
  using RingEnd::RingEnd;

  // Looks at the reader's position only if fewer than `wanted` bytes are known to be free.
  uint32_t FreeBytes(uint32_t wanted) {
    if (known_free() < wanted) released_ = ring().released_position.load(std::memory_order_acquire);
    return known_free();
  }
  uint32_t released_position() const { return released_; }

  // Where to write a frame so that its byte `aligned_byte` starts a cache line; null if the ring is
  // full. This sets the entry's position.
  uint8_t* Append(Ring::Entry entry, uint32_t aligned_byte) {
    entry.position = position_ + (-aligned_byte % Ring::kLine);
    const uint32_t length = entry.end() - position_;
    if (FreeBytes(length) < length) [[unlikely]]
      return nullptr;
    position_ += length;
    EntryAt(appended_++) = entry;
    return RecordAt(entry.position);
  }

  void Publish() { ring().published_entries.store(appended_, std::memory_order_release); }

 private:
  uint32_t known_free() const { return capacity() - (position_ - released_); }

  uint32_t appended_ = 0;
  uint32_t position_ = 0;
  uint32_t released_ = 0;
};

class RingReader : public RingEnd {
 public:
  using RingEnd::RingEnd;

  // Looks at the writer's index only if fewer than `wanted` frames are known to be there.
  uint32_t Available(uint32_t wanted = 1) {
    if (published_ - taken_ < wanted)
      published_ = ring().published_entries.load(std::memory_order_acquire);
    return published_ - taken_;
  }

  // One of those available. It and its bytes are valid until Release.
  const Ring::Entry& Take() {
    const Ring::Entry& entry = EntryAt(taken_++);
    position_ = entry.end();
    return entry;
  }
  Bytes BytesOf(const Ring::Entry& entry) const { return {RecordAt(entry.position), entry.size}; }

  void Release() {
    if (std::exchange(released_, position_) == position_) return;
    ring().released_position.store(position_, std::memory_order_release);
  }

 private:
  uint32_t published_ = 0;
  uint32_t taken_ = 0;
  uint32_t position_ = 0;
  uint32_t released_ = 0;
};

}  // namespace spraynic
