// The frames that the driver has lent and the NIC has yet to handle.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "lib/wire/envelope_pattern.h"
#include "lib/wire/frame.h"
#include "lib/wire/infiniband.h"
#include "lib/wire/uet_packet.h"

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
        checks_ahead_(frames.size() > 1 && (cached || SideCopy::IsFree(kMaxPathMtu))) {}

  bool empty() const { return next_ == end_; }
  // Takes the next frame in hand, and parses its envelope.
  ParseResult Advance() {
    check_ = nullptr;
    return ParseEnvelope((next_++)->bytes, envelope_);
  }
  const RxFrame& frame() const { return next_[-1]; }
  const Envelope& envelope() const { return envelope_; }

  // As infiniband.h's and uet_packet.h's, for the frame in hand.
  bool IcrcMatches() {
    return WasChecked(CopyAndCheckIcrc) || spraynic::IcrcMatches(envelope_, LeadFrom(&frame()));
  }
  std::optional<Bytes> CheckedBody() {
    if (WasChecked(CopyAndCheckCrc32c) && !uet::HasUdpChecksum(envelope_) &&
        envelope_.udp_payload.size() >= kCrc32cSize) {
      return envelope_.udp_payload.first(envelope_.udp_payload.size() - kCrc32cSize);
    }
    return uet::CheckedBody(envelope_, LeadFrom(&frame()));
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

  // Whether Copy is worth calling in place of memcpy.
  bool checks_ahead() const { return checks_ahead_; }
  // Placing one payload and checking the next frame can share a loop. This guesses that a frame of
  // the same size has its packet in the same place, and the same kind of CRC.
  void Copy(uint8_t* to, Bytes from) {
    if (!checks_ahead_ || check_ == nullptr || empty() || guess_.frame == next_ ||
        next_->bytes.size() != frame().bytes.size()) {
      return SideCopy{to, from}.MakeAlone();
    }
    const Bytes model = packet();
    guess_.frame = next_;
    guess_.packet = next_->bytes.subspan(model.data() - frame().bytes.data(), model.size());
    guess_.passed = check_({to, from, LeadFrom(next_)}, guess_.packet) ? check_ : nullptr;
  }

 private:
  using CopyAndCheck = bool (*)(const SideCopy& copy, Bytes packet);

  static constexpr size_t kLongestShort = 8;

  // Of the frame in hand, from its inner IP header to the end of its CRC.
  Bytes packet() const {
    return {envelope_.ip, envelope_.udp_payload.data() + envelope_.udp_payload.size()};
  }

  // Whether Copy found right the very CRC that is now wanted.
  bool WasChecked(CopyAndCheck check) {
    check_ = check;
    return guess_.passed == check && guess_.packet.data() == envelope_.ip &&
           guess_.packet.size() == packet().size();
  }

  // To a later frame: see payload_crc.h. A long burst is taken to be part of a stream that goes on
  // at the same stride. The frames of a short one are each wanted at once. A loop that copies
  // too lasts long enough to fetch the very next frame.
  ptrdiff_t LeadFrom(const RxFrame* from) const {
    if (!is_long_) return from + 1 == end_ ? 0 : LeadTo(from[1].bytes, from->bytes);
    const ptrdiff_t ahead = checks_ahead_ ? 1 : kPayloadsAhead;
    from = std::min(from, end_ - 1 - ahead);
    return LeadTo(from[ahead].bytes, from->bytes);
  }

  const RxFrame* next_;
  const RxFrame* end_;
  Envelope& envelope_;
  const bool is_long_;
  const bool checks_ahead_;
  CopyAndCheck check_ = nullptr;  // For the kind of CRC that the frame in hand has.
  struct {
    const RxFrame* frame = nullptr;
    Bytes packet;
    CopyAndCheck passed = nullptr;
  } guess_;
};

}  // namespace spraynic
