// Builds the UET frames that go to one remote address.
#pragma once

#include <cstdint>

#include "lib/transport/node.h"
#include "lib/transport/path_map.h"
#include "lib/uet/config.h"

namespace spraynic::uet {

// A packet that has passed its CRC or authentication, or that was trimmed.
struct Received {
  bool congested() const { return envelope->congested(); }
  // UET's EV is the source port alone.
  Entropy entropy() const { return SourcePortIn(envelope->entropy); }
  // What a reply says of it.
  uint8_t EchoedFlags() const {
    return (packet.pds.flags & flag::kRetransmission) | (congested() ? flag::kMarked : 0);
  }
  NackCode TrimCode(const DscpPlan& plan) const {
    return DscpOf(envelope->traffic_class) == plan.trimmed_last_hop ? NackCode::kTrimmedLastHop
                                                                    : NackCode::kTrimmed;
  }

  const Envelope* envelope = nullptr;
  Packet packet;
  Nanos arrival = 0;
  uint8_t port = 0;
  bool trimmed = false;
};

class Channel {
 public:
  // The node must have an address of the same family as `remote`.
  Channel(Node& node, const Config& config, const IpAddress& remote, const Route& route,
          uint32_t salt);

  const IpAddress& remote() const { return remote_; }
  const PathMap& paths() const { return paths_; }
  Nanos base_rtt() const { return base_rtt_; }
  NextHop next_hop() const { return next_hop_; }
  bool encrypts() const { return protection_ != nullptr; }

  // The largest payload that fits the port's frames with the longest headers.
  uint32_t MaxPayload() const;
  // The largest power of two within that.
  uint32_t mtu() const { return mtu_; }
  // Of a packet with this many bytes from its PDS header to the end of its payload.
  uint32_t Nominal(uint32_t body_size) const { return nominal_overhead_ + body_size; }
  // Of the longest packet.
  uint32_t nominal_mtu() const { return nominal_mtu_; }
  // The size of that packet's frame over its nominal size.
  float ShareOnWire() const {
    const uint32_t frame = nominal_mtu_ - nominal_overhead_ + envelope_.size() + ProtectionSize();
    return static_cast<float>(frame) / static_cast<float>(nominal_mtu_);
  }

  // A switch would leave too little of an encrypted packet to tell which it was.
  uint8_t DataClass(bool resent) const {
    const DscpPlan& plan = node_.wire.dscp;
    const uint8_t trimmable = resent ? plan.retransmit : plan.trimmable;
    return TrafficClass(encrypts() ? plan.no_trim : trimmable, ecn::kCapable);
  }
  uint8_t UntrimmedClass() const { return TrafficClass(node_.wire.dscp.no_trim, ecn::kCapable); }
  uint8_t ControlClass() const { return TrafficClass(node_.wire.dscp.control, ecn::kNotCapable); }

  // A reply has the EV of the packet that caused it.
  Path PathBack(Entropy entropy, uint8_t port) const {
    Path path = paths_.ReplyPath(entropy, port);
    path.entropy = entropy;
    return path;
  }

  // `write(at)` fills in `header_size` bytes of PDS and SES headers.
  template <typename Write>
  void Send(const Path& path, uint8_t traffic_class, uint32_t header_size, Bytes payload,
            Write write) {
    TxFrame& frame = node_.tx_burst.Add();
    frame.sealer = protection_;
    write(envelope_.Start(frame, path, traffic_class, header_size, payload));
  }
  void Send(const Path& path, uint8_t traffic_class, const Pds& pds) {
    Send(path, traffic_class, pds.size(), {}, [&](uint8_t* at) { pds.Write(at); });
  }
  // Refuses a packet. `source_id` is 0 if there is no PDC for it.
  void SendNack(const Received& received, NackCode code, uint16_t source_id, uint32_t payload = 0);

  // Follows the packet just sent with `count` copies that carry the next payloads. `adjust(at, n)`
  // patches the headers of the nth.
  template <typename Adjust>
  void Repeat(uint32_t count, Adjust adjust) {
    node_.tx_burst.Repeat(count, [&, offset = envelope_.size()](TxFrame& frame, uint32_t n) {
      adjust(&frame.header[offset], n);
    });
  }

  // Follows it with up to `most` copies that have other payloads of the same `length`, and returns
  // how many. `next(n)` gives the nth payload, or null if there is none, and `adjust(at, n)` then
  // patches the `header_size` bytes before it.
  template <typename NextPayload, typename Adjust>
  uint32_t SendAlike(uint32_t most, uint32_t header_size, uint32_t length, NextPayload next,
                     Adjust adjust) {
    return node_.tx_burst.Copy(most, [&](TxFrame& frame, uint32_t n) {
      const uint8_t* data = next(n);
      if (data != nullptr) adjust(envelope_.Refill(frame, header_size, {data, length}), n);
      return data != nullptr;
    });
  }

  // Gives the copies that Repeat or SendAlike has just made a path each.
  void Spray(std::span<const Ev> evs) {
    paths_.Steer(node_.tx_burst.frames().last(evs.size()), evs.data(), envelope_, DataClass(false));
  }

 private:
  uint32_t ProtectionSize() const { return encrypts() ? kLongestProtection : kCrc32cSize; }

  Node& node_;
  Protection* protection_;
  IpAddress remote_;
  Nanos base_rtt_;
  NextHop next_hop_;
  PathMap paths_;
  EnvelopeWriter envelope_;
  uint32_t nominal_overhead_;
  uint32_t mtu_;
  uint32_t nominal_mtu_;
};

}  // namespace spraynic::uet
