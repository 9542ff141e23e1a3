// Builds the frames that go to one remote address.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/transport/node.h"
#include "lib/transport/path_map.h"
#include "lib/wire/mrc_packet.h"

namespace spraynic::mrc {

// A packet that has passed the checks which need no QP.
struct Received {
  Packet packet;
  Nanos arrival = 0;
  uint8_t port = 0;
};

class Channel {
 public:
  // The node must have an address of the same family as `remote`.
  Channel(Node& node, const IpAddress& remote, uint32_t remote_qpn, std::optional<EvMode> mode,
          uint32_t salt);

  Node& node() const { return node_; }
  const IpAddress& remote() const { return remote_; }
  const PathMap& paths() const { return paths_; }
  PathMap& paths() { return paths_; }
  Nanos base_rtt() const { return base_rtt_; }
  NextHop next_hop() const { return next_hop_; }

  // The largest payload that fits the port's frames with every optional header.
  uint32_t MaxPayload() const;

  void SendWrite(Bth bth, const WriteHeader& header, Bytes payload, const Path& path,
                 uint8_t dscp) {
    uint8_t* at = envelope_.Start(node_.tx_burst.Add(), path, TrafficClass(dscp, ecn::kCapable),
                                  HeadersSize(bth), payload);
    bth.pad = PadSize(payload.size());
    bth.Write(at);
    header.Write(bth, at + Bth::kSize);
  }

  // Follows the Write packet just sent, a middle one, with the next `count` of its message.
  void RepeatWrite(uint32_t count, Bth bth, uint64_t address) {
    const uint32_t psn = bth.psn;
    node_.tx_burst.Repeat(count, [&, bth_offset = envelope_.size()](TxFrame& frame, uint32_t n) {
      bth.psn = psn + n;
      bth.WriteOverAlike(&frame.header[bth_offset]);
      Store64(&frame.header[frame.header_size - WriteHeader::kRethSize],
              address + n * frame.payload_size);
    });
  }

  // Follows the Write packet just sent, a whole message with no immediate value and this `bth`,
  // with up to `most` of the same size, and returns how many. `next()` returns the payload of the
  // next, or null if there is no other, and changes `header` to suit.
  template <typename NextPacket>
  uint32_t SendAlike(uint32_t most, Bth bth, const WriteHeader& header, NextPacket next) {
    const uint32_t headers_size = HeadersSize(bth), length = header.message_length;
    return node_.tx_burst.Copy(most, [&](TxFrame& frame, uint32_t /*n*/) {
      const uint8_t* data = next();
      if (data == nullptr) return false;
      uint8_t* at = envelope_.Refill(frame, headers_size, {data, length});
      ++bth.psn;
      bth.WriteOverAlike(at);
      header.WriteOverAlike(at + Bth::kSize, at + headers_size);
      return true;
    });
  }
  // Sets the AckReq bit of the packet just sent.
  void AskForAck() { Bth::SetAckRequest(&node_.tx_burst.frames().back().header[envelope_.size()]); }

  // Gives the copies that RepeatWrite or SendAlike has just made a path each.
  void Spray(std::span<const Ev> evs, uint8_t dscp) {
    paths_.Steer(node_.tx_burst.frames().last(evs.size()), evs.data(), envelope_,
                 TrafficClass(dscp, ecn::kCapable));
  }

  // Sends any packet but a Write. It goes in the control class unless `data_dscp` is given.
  // Returns its UDP header, which is valid until the next frame is built.
  template <typename Header>
  uint8_t* Send(Bth bth, const Header& header, const Path& path,
                std::optional<uint8_t> data_dscp = std::nullopt) {
    const uint8_t traffic_class = data_dscp
                                      ? TrafficClass(*data_dscp, ecn::kCapable)
                                      : TrafficClass(node_.wire.dscp.control, ecn::kNotCapable);
    uint8_t* at =
        envelope_.Start(node_.tx_burst.Add(), path, traffic_class, Bth::kSize + Header::kSize);
    bth.opcode = Header::kOpcode;
    if (Header::kOpcode != Opcode::kAck) bth.pkey = node_.wire.control_pkey;
    bth.Write(at);
    header.Write(at + Bth::kSize);
    return at - udp::kSize;
  }

 private:
  Channel(Node& node, const IpAddress& remote, const Route& route, EvMode mode, uint32_t salt);

  static uint32_t HeadersSize(const Bth& bth) {
    return Bth::kSize + WriteHeader::SizeFor(bth.opcode, bth.has_timestamp);
  }

  Node& node_;
  IpAddress remote_;
  Nanos base_rtt_;
  NextHop next_hop_;
  PathMap paths_;
  EnvelopeWriter envelope_;
};

}  // namespace spraynic::mrc
