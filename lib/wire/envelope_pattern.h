// Recognises the frames of one flow without parsing them.
#pragma once

#include <cstdint>

#include "lib/base/bytes.h"
#include "lib/wire/envelope.h"

namespace spraynic {

// A frame fits if ParseEnvelope would find in it what it found in the model, but for its path: the
// entropy, and the rest of any SRv6 headers.
class EnvelopePattern {
 public:
  // `envelope` is that of `model`, which has at least four bytes of UDP payload and outlives this.
  EnvelopePattern(Bytes model, const Envelope& envelope)
      : model_(model),
        is_v4_(IpVersionOf(envelope.ip) == 4),
        ip_(envelope.ip - model.data()),
        ports_(ip_ + (is_v4_ ? ipv4::kSize : ipv6::kSize)),
        payload_(envelope.udp_payload.data() - model.data()),
        has_srh_(envelope.routing != nullptr),
        after_source_port_(htobe64(envelope.ip_only ? 0xffff00000000 : 0xffffffffffff)) {}

  bool Fits(Bytes frame) const {
    if (frame.size() != model_.size()) return false;
    const auto difference = [&]<typename Word>(size_t at, Word bits) -> uint64_t {
      return (LoadRaw<Word>(&frame[at]) ^ LoadRaw<Word>(&model_[at])) & bits;
    };
    constexpr uint64_t kLong = UINT64_MAX;
    constexpr uint32_t kWord = UINT32_MAX;
    // The EtherType, and the version, class and next header of any outer IPv6 header.
    uint64_t differs = difference(ethernet::kType, htobe32(0xfffffff0)) |
                       difference(ethernet::kSize + ipv6::kNextHeader, uint8_t{UINT8_MAX}) |
                       difference(ip_ + 4, kLong) | difference(ip_ + 12, kLong) |
                       difference(ports_, after_source_port_);
    if (has_srh_) differs |= difference(ethernet::kSize + ipv6::kSize, kWord);
    if (is_v4_) return (differs | difference(ip_, kWord)) == 0;
    return (differs | difference(ip_, htobe32(0xfff00000)) | difference(ip_ + 20, kLong) |
            difference(ip_ + 28, kLong) | difference(ip_ + 36, kWord)) == 0;
  }

  // These two are for a frame that fits.
  const uint8_t* UdpPayloadOf(Bytes frame) const { return frame.data() + payload_; }
  // Makes `envelope`, which is of the model or of another frame that fits, that of `frame`. Its
  // `outer` and `routing` stay where they were.
  void Apply(Bytes frame, Envelope& envelope) const {
    envelope.ip = &frame[ip_];
    envelope.udp_payload = {UdpPayloadOf(frame), envelope.udp_payload.size()};
    envelope.entropy = PackEntropy(is_v4_ ? 0 : ipv6::FlowLabelOf(envelope.ip),
                                   Load16(&frame[ports_ + udp::kSourcePort]));
  }

 private:
  Bytes model_;
  bool is_v4_;
  size_t ip_;  // This and the next two are offsets.
  size_t ports_;
  size_t payload_;
  bool has_srh_;
  uint64_t after_source_port_;  // The bits that count, of eight bytes from `ports_`.
};

}  // namespace spraynic
