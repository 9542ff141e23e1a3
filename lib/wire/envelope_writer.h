// Writes the envelope of outgoing frames: a prebuilt header, with the few changing fields patched.
#pragma once

#include <array>
#include <cstdint>

#include "lib/wire/address.h"
#include "lib/wire/frame.h"
#include "lib/wire/ip.h"

namespace spraynic {

// Where the entropy value sits (MRC §9).
enum class EvMode : uint8_t { kUdpPort, kStructured, kSrv6, kSrv6Srh };

constexpr bool UsesSrv6(EvMode mode) { return mode == EvMode::kSrv6 || mode == EvMode::kSrv6Srh; }

// An IPv6 address as two numbers, the more significant half first.
using Segment = std::array<uint64_t, 2>;

inline void StoreSegment(uint8_t* at, const Segment& segment) {
  Store64(at, segment[0]);
  Store64(at + 8, segment[1]);
}

// Everything that steers one packet.
struct Path {
  Entropy entropy = 0;
  uint8_t port = 0;
  Segment usids{};    // The outer destination, under SRv6.
  Segment segment{};  // The further uSIDs in the SRH.
};

class EnvelopeWriter {
 public:
  struct Spec {
    IpAddress source;
    IpAddress destination;   // Of the same family.
    IpAddress outer_source;  // IPv6, and used only under SRv6.
    EvMode mode = EvMode::kUdpPort;
    uint16_t udp_port = 0;
    NextHop next_hop = 0;
    TrailerKind trailer = TrailerKind::kIcrc;
    uint8_t protocol = protocol::kUdp;
  };

  // Where the fields that make a path lie.
  struct Layout {
    // Puts a frame that Start made, or a copy of one, on another path.
    void Steer(TxFrame& frame, const Path& path, uint8_t traffic_class) const {
      uint8_t* start = frame.header.data();
      const uint32_t first_word = ipv6::FirstWord(traffic_class, FlowLabelIn(path.entropy));
      frame.port = path.port;
      if (UsesSrv6(mode)) {
        uint8_t* outer = start + ethernet::kSize;
        Store32(outer, first_word);
        StoreSegment(outer + ipv6::kDestination, path.usids);
        if (mode == EvMode::kSrv6Srh) {
          StoreSegment(outer + ipv6::kSize + srh::kSegments, path.segment);
        }
      }
      if (!is_v4) Store32(start + ip_offset, first_word);
      Store16(start + udp_offset + udp::kSourcePort, SourcePortIn(path.entropy));
    }

    EvMode mode;
    bool is_v4;
    uint8_t ip_offset;
    uint8_t udp_offset;
  };

  explicit EnvelopeWriter(const Spec& spec);

  const Layout& layout() const { return layout_; }

  // From the start of the frame to the end of the UDP header, or of what stands in for it.
  uint32_t size() const { return size_; }
  uint32_t port_header_size() const { return size_ - layout_.udp_offset; }

  // Sets up `frame` for `header_size` bytes of transport headers, and returns where they go.
  uint8_t* Start(TxFrame& frame, const Path& path, uint8_t traffic_class, uint32_t header_size,
                 Bytes payload = {}) const {
    frame.payload = payload.data();
    frame.payload_size = payload.size();
    frame.header_size = size() + header_size;
    frame.ip_offset = layout_.ip_offset;
    frame.next_hop = next_hop_;
    frame.trailer = trailer_;
    uint8_t* start = frame.header.data();
    std::memcpy(start, prototype_.data(), prototype_.size());
    if (!payload.empty() && payload.size() <= TxFrame::kMaxInlinePayload) {
      Store32(start + frame.header_size + (payload.size() - 1) / 4 * 4, 0);
      std::memcpy(start + frame.header_size, payload.data(), payload.size());
      frame.header_size += payload.size() + frame.pad_size();
      frame.payload_size = 0;
    }

    const uint32_t udp_length = frame.size() - layout_.udp_offset;
    if (UsesSrv6(layout_.mode)) {
      Store16(start + ethernet::kSize + ipv6::kPayloadLength,
              frame.size() - ethernet::kSize - ipv6::kSize);
    }
    uint8_t* ip = start + layout_.ip_offset;
    if (layout_.is_v4) {
      const uint32_t varying = uint32_t{traffic_class} << 16 | (ipv4::kSize + udp_length);
      Store32(ip, uint32_t{ipv4::kVersionAndLength} << 24 | varying);
      Store16(ip + ipv4::kChecksum, ipv4::FoldChecksum(uint64_t{fixed_sum_} + varying));
    } else {
      Store16(ip + ipv6::kPayloadLength, udp_length);
    }
    uint8_t* udp_header = start + layout_.udp_offset;
    // With an entropy header this falls on the transport's, which is yet to be written.
    Store16(udp_header + udp::kLength, udp_length);
    layout_.Steer(frame, path, traffic_class);
    return start + size_;
  }

  // The same for a copy of a frame that Start made, with another payload of the same size.
  uint8_t* Refill(TxFrame& frame, uint32_t header_size, Bytes payload) const {
    uint8_t* at = &frame.header[size_];
    frame.payload = payload.data();
    if (frame.payload_size == 0) std::memcpy(at + header_size, payload.data(), payload.size());
    return at;
  }

 private:
  std::array<uint8_t, 128> prototype_{};  // The longest envelope is 126 bytes.
  NextHop next_hop_;
  uint16_t fixed_sum_ = 0;  // Of the IPv4 header's words that never change.
  Layout layout_;
  uint8_t size_;
  TrailerKind trailer_;
};

}  // namespace spraynic
