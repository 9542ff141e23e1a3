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

  // The frame holds whatever was there before, and may move at the next Add.
  TxFrame& Add() {
    if (count_ == frames_.size()) frames_.resize(2 * count_);
    return frames_[count_++];
  }

  // Adds `count` frames like the last, each with the next payload of the same size. `adjust(frame,
  // n)` makes the nth, counting from 1, what it should be. This is far cheaper than building each.
  template <typename Adjust>
  void Repeat(uint32_t count, Adjust adjust) {
    if (count_ + count > frames_.size()) frames_.resize(std::bit_ceil(count_ + count));
    TxFrame* const first = &frames_[count_ - 1];
    count_ += count;
    for (uint32_t n = 1; n <= count; ++n) {
      TxFrame& frame = first[n];
      std::memcpy(frame.header.data(), first->header.data(), kLongestHeaders);
      frame.payload = first->payload + n * first->payload_size;
      frame.payload_size = first->payload_size;
      frame.header_size = first->header_size;
      frame.ip_offset = first->ip_offset;
      frame.next_hop = first->next_hop;
      frame.port = first->port;
      frame.trailer = first->trailer;
      frame.sealer = first->sealer;
      adjust(frame, n);
    }
  }

  // Room for one payload that is not in one piece. Valid until Clear.
  uint8_t* Scratch() {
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

  void Clear() { count_ = scratch_used_ = 0; }

 private:
  using Block = std::array<uint8_t, kMaxFrameSize>;

  std::vector<TxFrame> frames_{1};
  size_t count_ = 0;
  std::vector<std::unique_ptr<Block>> scratch_;
  size_t scratch_used_ = 0;
  bool blank_payloads_;
};

}  // namespace spraynic
