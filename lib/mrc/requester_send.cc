// Sending Write packets.
#include <utility>

#include "lib/mrc/requester.h"
#include "lib/mrc/service_time.h"

namespace spraynic::mrc {

uint32_t Requester::Transmit(const TxRoom& room, uint32_t limit, Nanos now) {
  // A port with no link is usable only as a last resort, and never has to be waited for.
  const PortMask planes =
      evs_.UsablePlanes(context_.ReachablePlanes()) & (room.ports | ~context_.node().live_ports);
  if (planes == 0) return 0;

  const uint32_t probes = probe_due_ ? 1 : 0;
  if (std::exchange(probe_due_, false)) SendTailProbe(now);

  const Psn first_new = window_.next();
  uint32_t count = 0;
  for (int64_t bytes = room.bytes; bytes > 0 && count < limit && DataReady(); ++count) {
    const uint32_t size =
        retransmitter_.queued_count() != 0 ? Resend(planes, now) : SendNew(planes, now);
    if (size == 0) break;
    bytes -= size + kLongestHeaders / 2;  // The nominal size leaves out the encapsulation.
  }
  if (count == 0) return probes;

  context_.Count(Counter::kTxDataPackets, count);
  last_sent_at_ = now;
  idle_at_ = kNever;
  retry_timer_.EnsureRunning(now);
  if (window_.next() != first_new) {
    tail_timer_.Restart(now, retransmitter_.reorder_window());
  } else {
    tail_timer_.OnResend(now, retransmitter_.reorder_window());
  }
  prober_.TestRetiredEvs(now);
  return count;
}

[[gnu::flatten]] uint32_t Requester::SendNew(PortMask planes, Nanos now) {
  WritePacket packet = segmenter_.Next(window_.next());
  const std::optional<Bytes> payload = Read(packet);
  if (!payload) return 0;
  const Ev ev = evs_.Next(planes);
  retransmitter_.OnFirstSend(window_.next(), ev, now);
  window_.TakeNext();
  segmenter_.Advance(packet);
  nscc_.OnSend(packet.nominal_size());
  Emit(packet, *payload, ev, now);
  context_.Count(Counter::kTxPayloadBytes, packet.payload_size);
  return packet.nominal_size();
}

uint32_t Requester::Resend(PortMask planes, Nanos now) {
  const Psn psn = retransmitter_.OldestQueued();
  WritePacket packet = segmenter_.Find(psn);
  const std::optional<Bytes> payload = Read(packet);
  if (!payload) return 0;
  const Ev ev = evs_.NextExcept(planes, retransmitter_.EvOf(psn));
  retransmitter_.OnResend(psn, ev, now);
  nscc_.OnSend(packet.nominal_size());
  packet.bth.retransmission = true;
  Emit(packet, *payload, ev, now);
  context_.Count(Counter::kTxRetransmits);
  ++retransmit_count_;
  return packet.nominal_size();
}

void Requester::SendTailProbe(Nanos now) {
  if (window_.empty()) {
    RepeatLastPacket(now);
  } else {
    prober_.AskForSack(now);
  }
  retry_timer_.EnsureRunning(now);
  prober_.TestRetiredEvs(now);
}

// Every packet is SACKed, but the transport ACK has not come. A duplicate draws another (§6.3.1).
// The responder does not count its bytes, so the congestion window does not either.
void Requester::RepeatLastPacket(Nanos now) {
  WritePacket packet = segmenter_.Find(segmenter_.LastWholePsn());
  const std::optional<Bytes> payload = Read(packet);
  if (!payload) return;
  packet.bth.retransmission = true;
  packet.bth.ack_request = true;
  Emit(packet, *payload, evs_.Next(evs_.UsablePlanes(context_.ReachablePlanes())), now);
  context_.Count(Counter::kTxDataPackets);
  context_.Count(Counter::kTxRetransmits);
  ++retransmit_count_;
}

std::optional<Bytes> Requester::Read(const WritePacket& packet) {
  if (packet.payload_size == 0) return Bytes();
  if (const uint8_t* data = segmenter_.PayloadOf(packet)) return Bytes(data, packet.payload_size);
  stuck_ = true;
  if (segmenter_.IsOldest(packet)) Fail(IBV_WC_LOC_PROT_ERR);
  return std::nullopt;
}

void Requester::Emit(WritePacket& packet, Bytes payload, Ev ev, Nanos now) {
  // Ask for a SACK whenever the bytes to come might not reach the responder's threshold (§7.5.2).
  packet.bth.ack_request |= !DataReady() || nscc_.window() <= sack_threshold_;
  if (packet.bth.retransmission) payload = context_.node().tx_burst.Snapshot(payload);
  if (packet.bth.has_timestamp) packet.header.timestamp = TimestampAt(now);
  context_.channel.SendWrite(
      packet.bth, packet.header, payload, context_.channel.paths().PathOf(ev),
      packet.bth.retransmission ? context_.node().wire.dscp.retransmit : data_dscp_);
}

}  // namespace spraynic::mrc
