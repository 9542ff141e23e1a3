// The frames that transports have built and the driver has not yet been given.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lib/base/ports.h"
#include "lib/wire/frame.h"

namespace spraynic {

class TxBurst {
 public:
  // See DriverInfo::blank_payloads.
  explicit TxBurst(bool blank_payloads) : blank_payloads_(blank_payloads) {}

  bool empty() const { return count_ == 0; }
  std::span<TxFrame> frames() { return {frames_.data(), count_}; }
  uint32_t PayloadBytesFrom(size_t first) const {
    uint32_t bytes = 0;
    for (size_t i = first; i < count_; ++i) bytes += frames_[i].payload_size;
    return bytes;
  }

  // The frame holds whatever was there before, and may move at the next Add.
  TxFrame& Add() {
    Reserve(1);
    return frames_[count_++];
  }

  // Adds up to `most` copies of the last frame, which is far cheaper than building each, and
  // returns how many. `adjust(frame, n)` makes the nth, counting from 1, what it should be, or else
  // returns false to end the run without it. It adds no frames of its own.
  template <typename Adjust>
  uint32_t Copy(uint32_t most, Adjust adjust) {
    Reserve(most);
    TxFrame* const original = &frames_[count_ - 1];
    uint32_t n = 1;
    for (; n <= most; ++n) {
      original[n].CopyFrom(*original);
      if (!adjust(original[n], n)) break;
    }
    count_ += n - 1;
    return n - 1;
  }

  // The same for `count` frames, each with the payload that follows the last one's in memory.
  template <typename Adjust>
  void Repeat(uint32_t count, Adjust adjust) {
    Copy(count, [&](TxFrame& frame, uint32_t n) {
      frame.payload += n * frame.payload_size;
      adjust(frame, n);
      return true;
    });
  }

  // Room for one payload that is not in one piece. Valid until Clear.
  [[gnu::noinline]] uint8_t* Scratch() {
    if (scratch_used_ == scratch_.size()) scratch_.push_back(std::make_unique<Block>());
    return scratch_[scratch_used_++]->data();
  }

  // A copy that stays the same while its frame is checksummed and written, whatever the program
  // does to the original.
  Bytes Snapshot(Bytes payload) {
    if (payload.size() <= TxFrame::kMaxInlinePayload || blank_payloads_) return payload;
    return {static_cast<uint8_t*>(std::memcpy(Scratch(), payload.data(), payload.size())),
            payload.size()};
  }

  // Takes out the frames for those ports, and returns how many.
  size_t Drop(PortMask ports) {
    const size_t dropped = std::ranges::remove_if(frames(), [ports](const TxFrame& frame) {
                             return HasPort(ports, frame.port);
                           }).size();
    count_ -= dropped;
    return dropped;
  }

  // Has each frame's CRC fetch a later payload. Where the burst ends in payloads that follow one
  // another in memory, more of them are taken to follow.
  void SetLeads() {
    ptrdiff_t lead = 0;
    for (TxFrame *frame = frames_.data(), *end = frame + count_; frame != end; ++frame) {
      if (end - frame > kPayloadsAhead) {
        lead = LeadTo(frame[kPayloadsAhead].payload_bytes(), frame->payload_bytes());
      } else if (lead != kPayloadsAhead * frame->payload_size) {
        lead = 0;
      }
      frame->lead = lead;
    }
  }

  void Clear() { count_ = scratch_used_ = 0; }

 private:
  using Block = std::array<uint8_t, kMaxFrameSize>;

  void Reserve(size_t more) {
    if (count_ + more > frames_.size()) [[unlikely]]
      Grow(count_ + more);
  }
  [[gnu::noinline]] void Grow(size_t size) { frames_.resize(std::bit_ceil(size)); }

  std::vector<TxFrame> frames_{1};
  size_t count_ = 0;
  std::vector<std::unique_ptr<Block>> scratch_;
  size_t scratch_used_ = 0;
  bool blank_payloads_;
};

}  // namespace spraynic
