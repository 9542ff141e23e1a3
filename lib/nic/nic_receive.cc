// From received frames to their QPs.
#include "lib/nic/nic.h"
#include "lib/uet/engine.h"

namespace spraynic {
namespace {

Counter CounterFor(ParseResult failure) {
  return failure == ParseResult::kMalformed ? Counter::kDropMalformed : Counter::kDropOtherProtocol;
}

}  // namespace

size_t Nic::Receive(Nanos now) {
  const size_t count = driver_.Receive(rx_burst_, now);
  if (count == 0) return 0;
  for (const RxFrame& frame : std::span(rx_burst_).first(count)) {
    if (HasPort(disabled_ports_, frame.port)) [[unlikely]]
      continue;  // As if it had no link.
    PortCounters& port = node_.counters.ports[frame.port];
    port.rx_frames.Add();
    port.rx_bytes.Add(frame.bytes.size());
    if (const Counter drop = Dispatch(frame, now); drop != kTaken) node_.counters.Add(drop);
  }
  driver_.Release();
  latest_ = nullptr;
  scheduler_.FinishTouched(now);
  return count;
}

Counter Nic::Dispatch(const RxFrame& frame, Nanos now) {
  Envelope& envelope = mrc_packet_.packet.envelope;
  if (const ParseResult result = ParseEnvelope(frame.bytes, envelope); result != ParseResult::kOk) {
    return CounterFor(result);
  }
  const bool is_uet = uet::IsUet(envelope, uet_port_);
  if (const ParseResult result =
          is_uet ? ParseResult::kOk : CheckIbEnvelope(envelope, node_.wire.udp_port);
      result != ParseResult::kOk) {
    return CounterFor(result);
  }
  const IpAddress& destination = envelope.destination;
  const bool is_mrc = !is_uet && mrc::IsMrcOpcode(envelope.udp_payload[0]);
  if (destination != link().addresses.front() && destination != link().addresses.back() &&
      (is_uet || is_mrc || !groups_.contains(destination))) {
    return Counter::kDropOtherAddress;
  }
  if (envelope.source.is_v4() != destination.is_v4()) return Counter::kDropMalformed;
  if (is_uet) {
    if (envelope.source.is_multicast()) return Counter::kDropMalformed;
    uet_->Receive(envelope, frame, now);
    return kTaken;
  }
  if (!is_mrc) return DispatchRoce(envelope, now);
  mrc_packet_.arrival = frame.arrival;
  mrc_packet_.port = frame.port;
  return DispatchMrc(now);
}

Counter Nic::DispatchMrc(Nanos now) {
  mrc::Packet& packet = mrc_packet_.packet;
  if (const ParseResult result = mrc::ParseBody(node_.wire.dscp, packet);
      result != ParseResult::kOk) {
    return CounterFor(result);
  }
  const mrc::Opcode opcode = packet.bth.opcode;
  if (packet.trimmed) {
    node_.counters.Add(Counter::kRxTrimmed);
    if (!mrc::IsWrite(opcode)) return kTaken;  // A probe is best-effort, and has no PSN to refuse.
  } else if (!packet.IcrcMatches()) {
    return Counter::kDropBadIcrc;
  }
  if (packet.bth.qpn == mrc::kEndpointQpn &&
      (opcode == mrc::Opcode::kEndpointRequest || opcode == mrc::Opcode::kEndpointResponse)) {
    endpoint_.Receive(mrc_packet_, now);
    return kTaken;
  }
  QueuePair* qp = Touch(packet.bth.qpn);
  if (qp == nullptr) return Counter::kDropUnknownQp;
  if (qp->mrc() == nullptr) return Counter::kDropWrongTransport;
  qp->mrc()->Receive(mrc_packet_, now);
  qp->SettleQueues();
  return kTaken;
}

Counter Nic::DispatchRoce(const Envelope& envelope, Nanos now) {
  if (const ParseResult result = roce::ParseBody(envelope, roce_packet_);
      result != ParseResult::kOk) {
    return CounterFor(result);
  }
  if (!IcrcMatches(envelope)) return Counter::kDropBadIcrc;
  if (!InDefaultPartition(roce_packet_.bth.pkey)) return Counter::kDropBadPkey;
  if (!envelope.destination.is_multicast()) return DeliverRoce(roce_packet_.bth.qpn, envelope, now);
  if (roce_packet_.bth.qpn != roce::kMulticastQpn) return Counter::kDropMalformed;
  for (const uint32_t qpn : groups_.at(envelope.destination)) {
    if (const Counter drop = DeliverRoce(qpn, envelope, now); drop != kTaken)
      node_.counters.Add(drop);
  }
  return kTaken;
}

Counter Nic::DeliverRoce(uint32_t qpn, const Envelope& envelope, Nanos now) {
  QueuePair* qp = Touch(qpn);
  if (qp == nullptr) return Counter::kDropUnknownQp;
  if (qp->roce() == nullptr) return Counter::kDropWrongTransport;
  qp->roce()->Receive(envelope, roce_packet_, now);
  qp->SettleQueues();
  return kTaken;
}

// The QP, noted for the end of the burst. Null if there is none that can receive.
QueuePair* Nic::Touch(uint32_t qpn) {
  if (latest_ != nullptr && latest_->qpn() == qpn) return latest_;
  const auto found = qps_.find(qpn);
  if (found == qps_.end() || found->second->connection() == nullptr) return nullptr;
  latest_ = found->second.get();
  latest_->OnArrival();
  scheduler_.Touch(*latest_->connection());
  return latest_;
}

}  // namespace spraynic
