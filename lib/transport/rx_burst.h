// The frames that the driver has lent and the NIC has yet to handle.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "lib/wire/envelope_pattern.h"
#include "lib/wire/frame.h"

namespace spraynic {

class RxBurst {
 public:
  // `envelope` is where that of the frame in hand is kept. For `cached`, see
  // DriverInfo::frames_are_cached.
  RxBurst(std::span<const RxFrame> frames, Envelope& envelope, bool cached)
      : next_(frames.data()),
        end_(next_ + frames.size()),
        envelope_(envelope),
        is_long_(frames.size() > kLongestShort),
        cached_(cached) {}

  bool empty() const { return next_ == end_; }
  // Takes the next frame in hand, and parses its envelope.
  ParseResult Advance() { return ParseEnvelope((next_++)->bytes, envelope_); }
  const RxFrame& frame() const { return next_[-1]; }
  const Envelope& envelope() const { return envelope_; }
  bool cached() const { return cached_; }
  // From the frame in hand to a later one: see payload_crc.h. A long burst is taken to be part of a
  // stream that goes on at the same stride. The frames of a short one are each wanted at once.
  ptrdiff_t lead() const {
    if (!is_long_) return empty() ? 0 : LeadTo(next_->bytes, frame().bytes);
    const RxFrame* from = std::min(&frame(), end_ - 1 - kPayloadsAhead);
    return LeadTo(from[kPayloadsAhead].bytes, from->bytes);
  }

  // Header prediction: most frames differ from the one before in a few fields, and need no parsing
  // or lookup of their own. This takes frames in hand and calls `take(frame)`, for as long as they
  // fit the EnvelopePattern of the one now in hand and their UDP payloads are `alike`.
  template <typename Alike, typename Take>
  void ForEachAlike(Alike alike, Take take) {
    if (empty()) return;
    Envelope& envelope = envelope_;
    const EnvelopePattern pattern(frame().bytes, envelope);
    while (!empty() && pattern.Fits(next_->bytes) && alike(pattern.UdpPayloadOf(next_->bytes))) {
      const RxFrame& taken = *next_++;
      pattern.Apply(taken.bytes, envelope);
      take(taken);
    }
  }

  // Where frames are cached, placing one payload and checking the next frame can share a loop. This
  // makes `copy`, by `copy_and_check(copy, packet)` if the next frame may prove to be alike.
  template <typename CopyAndCheck>
  void CopyAndCheckNext(const SideCopy& copy, CopyAndCheck copy_and_check) {
    const Bytes bytes = frame().bytes, udp_payload = envelope_.udp_payload;
    if (!cached_ || empty() || checked_ == next_ || next_->bytes.size() != bytes.size()) {
      return copy.MakeAlone();
    }
    const Bytes packet = next_->bytes.subspan(
        envelope_.ip - bytes.data(), udp_payload.data() + udp_payload.size() - envelope_.ip);
    if (copy_and_check(copy, packet)) checked_ = next_;
  }
  // Whether that found the CRC of the frame in hand right. Only for one that ForEachAlike took,
  // since the CRC of any other may cover other bytes.
  bool checked() const { return checked_ == &frame(); }

 private:
  static constexpr size_t kLongestShort = 8;

  const RxFrame* next_;
  const RxFrame* end_;
  const RxFrame* checked_ = nullptr;
  Envelope& envelope_;
  const bool is_long_;
  const bool cached_;
};

}  // namespace spraynic
