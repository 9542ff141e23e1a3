// Sends RoCEv2 packets to one QP of one address, over one path.
#pragma once

#include <bit>
#include <cstdint>

#include "lib/roce/dcqcn.h"
#include "lib/transport/node.h"
#include "lib/wire/roce_packet.h"

namespace spraynic::roce {

class Channel {
 public:
  struct Spec {
    friend bool operator==(const Spec&, const Spec&) = default;

    IpAddress remote;
    uint32_t remote_qpn = 0;
    uint32_t own_qpn = 0;
    uint8_t traffic_class = 0;
  };

  Channel(Node& node, const Spec& spec)
      : Channel(node, spec, node.route_to(spec.remote, spec.remote_qpn)) {}

  Node& node() const { return *node_; }
  const Spec& spec() const { return spec_; }
  Nanos base_rtt() const { return base_rtt_; }
  NextHop next_hop() const { return next_hop_; }
  void Count(Counter counter, uint64_t amount = 1) const { node_->counters.Add(counter, amount); }

  // The largest payload that fits the port's frames with any headers.
  uint32_t MaxPayload() const;

  // Calls `send()`, which returns false once it has nothing more, while `room`, `limit` and the
  // rate allow. Returns how many packets went.
  template <typename SendOne>
  uint32_t SendRun(const TxRoom& room, uint32_t limit, Nanos now, SendOne send) {
    run_budget_ = Budget(room);
    run_packets_ = limit;
    for (run_bytes_ = 0; run_bytes_ < run_budget_ && run_packets_ != 0 && !paced_; --run_packets_) {
      const uint32_t before = run_bytes_;
      if (!send()) break;
      dcqcn_.OnSend(run_bytes_ - before, now);
      paced_ = dcqcn_.next_send() > now;
    }
    Count(Counter::kTxDataPackets, limit - run_packets_);
    return limit - run_packets_;
  }

  // For `send`, after a packet: how many more the run has room for. None while it is paced.
  uint32_t RepeatsAllowed() const {
    if (dcqcn_.limited() || run_bytes_ >= run_budget_) return 0;
    return std::min(run_packets_ - 1, (run_budget_ - run_bytes_ + latest_size_ - 1) / latest_size_);
  }

  // Follows that packet, a middle one, with the next `count`, whose payloads follow its own.
  void Repeat(uint32_t count, Bth bth) {
    node_->tx_burst.Repeat(count, [&, offset = envelope_.size()](TxFrame& frame, uint32_t /*n*/) {
      ++bth.psn;
      bth.WriteOverAlike(&frame.header[offset]);
    });
    SpendOnCopies(count);
  }

  // Follows it with up to `most` of the same opcode and size, and returns how many. `next()`
  // changes `headers` to those of the next and returns its payload, or null if there is no other.
  template <typename NextPacket>
  uint32_t SendAlike(uint32_t most, const Headers& headers, NextPacket next) {
    const uint32_t count = node_->tx_burst.Copy(most, [&](TxFrame& frame, uint32_t /*n*/) {
      const uint8_t* data = next();
      if (data != nullptr)
        headers.Write(envelope_.Refill(frame, headers.size(), {data, headers.length}));
      return data != nullptr;
    });
    SpendOnCopies(count);
    return count;
  }

  // Whether data must wait for deadline().
  bool paced() const { return paced_; }
  Nanos deadline() const { return paced_ ? dcqcn_.next_send() : kNever; }
  void OnTimer(Nanos now) { paced_ &= dcqcn_.next_send() > now; }

  // Fills in the destination QP and the padding.
  void Send(Headers& headers, Bytes payload = {}) {
    Emit(headers, payload, TrafficClass(DscpOf(spec_.traffic_class), ecn::kCapable));
  }

  // The two ends of congestion notification: a marked packet has come, or a CNP has.
  void OnMarked(Nanos now);
  void OnNotified(Nanos now);

 private:
  Channel(Node& node, const Spec& spec, const Route& route);

  // The QP keeps to its plane for as long as that port has a link.
  uint8_t Port() const {
    const PortMask live = node_->live_ports;
    return HasPort(live, plane_) || live == 0 ? plane_ : std::countr_zero(live);
  }

  uint32_t Budget(const TxRoom& room) const;

  void Emit(Headers& headers, Bytes payload, uint8_t traffic_class) {
    TxFrame& frame = node_->tx_burst.Add();
    uint8_t* at = envelope_.Start(frame, {.entropy = entropy_, .port = Port()}, traffic_class,
                                  headers.size(), payload);
    headers.bth.qpn = spec_.remote_qpn;
    headers.bth.pad = PadSize(payload.size());
    headers.Write(at);
    latest_size_ = frame.size();
    run_bytes_ += latest_size_;
  }
  void SpendOnCopies(uint32_t count) {
    run_bytes_ += count * latest_size_;
    run_packets_ -= count;
  }

  Node* node_;
  Spec spec_;
  Nanos base_rtt_;
  NextHop next_hop_;
  EnvelopeWriter envelope_;
  Entropy entropy_;
  uint8_t plane_;
  bool paced_ = false;
  uint16_t latest_size_ = 0;  // Of a frame.
  uint32_t run_budget_ = 0;
  uint32_t run_bytes_ = 0;
  uint32_t run_packets_ = 0;  // Still allowed, the one being sent included.
  Dcqcn dcqcn_;
  Nanos next_notification_ = 0;
};

}  // namespace spraynic::roce
