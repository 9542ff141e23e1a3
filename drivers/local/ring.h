// A queue of frames from one process to one other, in shared memory.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>

#include "drivers/local/shared_file.h"
#include "lib/base/nanos.h"
#include "lib/base/prefetch.h"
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

  // Records fill whole cache lines.
  static uint32_t EndOf(uint32_t position, uint32_t frame_size) {
    return (position + std::max(frame_size, kLine + 1) + kLine - 1) & -kLine;
  }

  // Entries lie apart from the frames, so that the reader can start to fetch a whole burst at once
  // instead of finding each frame through a cache miss on the one before.
  struct Entry {
    // Where the next record starts.
    uint32_t end() const { return EndOf(position, size); }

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
  explicit RingEnd(Mapping mapping) : mapping_(std::move(mapping)) {
    const uint32_t capacity = Ring::CapacityOf(mapping_.get_deleter().size);
    const uint32_t entry_count = capacity / Ring::kMinRecord;
    auto* entries = reinterpret_cast<Ring::Entry*>(&ring() + 1);
    layout_ = {entries, reinterpret_cast<uint8_t*>(entries + entry_count), entry_count - 1,
               capacity - 1};
  }

  uint32_t capacity() const { return layout_.position_mask + 1; }

 protected:
  // A loop keeps a copy, which its stores cannot change.
  struct Layout {
    Ring::Entry& EntryAt(uint32_t index) const { return entries[index & entry_mask]; }
    uint8_t* RecordAt(uint32_t position) const { return records + (position & position_mask); }

    Ring::Entry* entries;
    uint8_t* records;
    uint32_t entry_mask;
    uint32_t position_mask;
  };

  Ring& ring() const { return *reinterpret_cast<Ring*>(mapping_.get()); }
  const Layout& layout() const { return layout_; }

 private:
  Mapping mapping_;
  Layout layout_;
};

class RingWriter : public RingEnd {
 public:
  using RingEnd::RingEnd;

  // Looks at the reader's position only if fewer than `wanted` bytes are known to be free.
  uint32_t FreeBytes(uint32_t wanted) {
    if (known_free() < wanted) released_ = ring().released_position.load(std::memory_order_acquire);
    return known_free();
  }
  uint32_t Backlog() { return capacity() - FreeBytes(capacity()); }
  // Whether it holds more than 768 to 1,024 frames, a quarter of what the largest ring could.
  bool HoldsManyFrames() {
    const uint32_t span = position_ - marks_[(appended_ / kFramesPerMark + 1) % marks_.size()];
    return span < capacity() && FreeBytes(capacity() - span) < capacity() - span;
  }
  uint32_t released_position() const { return released_; }

  // Starts to take from the reader's core the lines that so many frames are about to fill.
  void Claim(uint32_t count, uint32_t frame_size) const {
    const Layout layout = this->layout();
    const uint32_t end = position_ + count * Ring::EndOf(0, frame_size);
    for (uint32_t at = position_; at != end; at += Ring::kLine)
      PrefetchToWrite(layout.RecordAt(at));
    ClaimEntries(count);
  }
  void ClaimEntries(uint32_t count) const {
    const Layout layout = this->layout();
    constexpr uint32_t kEntriesPerLine = Ring::kLine / sizeof(Ring::Entry);
    const uint32_t skipped = appended_ % kEntriesPerLine;
    for (uint32_t later = 0; later < skipped + count; later += kEntriesPerLine) {
      PrefetchToWrite(reinterpret_cast<const uint8_t*>(&layout.EntryAt(appended_ + later)));
    }
  }

  // Where to write a frame so that its byte `aligned_byte` starts a cache line; null if the ring is
  // full. This sets the entry's position.
  uint8_t* Append(const Ring::Entry& entry, uint32_t aligned_byte) {
    uint8_t* place = nullptr;
    Append(entry, aligned_byte, {&entry.port, 1}, &place);
    return place;
  }
  // The same for frames that differ only in their `ports`. False unless there is room for all.
  bool Append(Ring::Entry entry, uint32_t aligned_byte, std::span<const uint8_t> ports,
              uint8_t** places) {
    const uint32_t padding = -aligned_byte % Ring::kLine;
    const uint32_t length = Ring::EndOf(padding, entry.size), total = length * ports.size();
    if (FreeBytes(total) < total) [[unlikely]]
      return false;
    const Layout layout = this->layout();
    uint32_t index = std::exchange(appended_, appended_ + ports.size());
    entry.position = std::exchange(position_, position_ + total) + padding;
    marks_[appended_ / kFramesPerMark % marks_.size()] = position_;
    for (const uint8_t port : ports) {
      entry.port = port;
      layout.EntryAt(index++) = entry;
      *places++ = layout.RecordAt(entry.position);
      entry.position += length;
    }
    return true;
  }

  void Publish() { ring().published_entries.store(appended_, std::memory_order_release); }

 private:
  static constexpr uint32_t kFramesPerMark = 256;

  uint32_t known_free() const { return capacity() - (position_ - released_); }

  std::array<uint32_t, 4> marks_{};  // Where each of the latest runs of so many frames ended.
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

  // Calls `take(entry, bytes)` for up to `most` frames, and returns how many. The bytes are valid
  // until Release.
  template <typename TakeFrame>
  uint32_t Take(uint32_t most, TakeFrame take) {
    const uint32_t count = std::min(most, Available(most));
    if (count == 0) return 0;
    const Layout layout = this->layout();
    // The first frame is known to start here, so it need not wait for its entry.
    for (uint32_t line = 0; line < 3; ++line) {
      __builtin_prefetch(layout.RecordAt(position_) + line * Ring::kLine);
    }
    for (uint32_t index = taken_, end = index + count; index != end; ++index) {
      const Ring::Entry& entry = layout.EntryAt(index);
      take(entry, Bytes(layout.RecordAt(entry.position), entry.size));
    }
    taken_ += count;
    position_ = layout.EntryAt(taken_ - 1).end();
    return count;
  }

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
