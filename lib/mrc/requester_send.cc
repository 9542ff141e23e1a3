// Sending Write packets.
#include <utility>

#include "lib/mrc/requester.h"
#include "lib/mrc/service_time.h"

namespace spraynic::mrc {

uint32_t Requester::Transmit(const TxRoom& room, uint32_t limit, Nanos now) {
  if (context_.peer->ports != heeded_ports_) [[unlikely]]
    HeedPeerPorts();
  // A port with no link is usable only as a last resort, and never has to be waited for.
  const PortMask planes =
      evs_.UsablePlanes(context_.ReachablePlanes()) & (room.ports | ~context_.node().live_ports);
  if (planes == 0) return 0;

  const uint32_t probes = recovery_.probe_due() ? 1 : 0;
  if (recovery_.TakeProbe()) SendTailProbe(now);

  const Psn first_new = window().next();
  Turn turn{planes, limit, room.bytes};
  while (turn.open() && DataReady()) {
    if (!(recovery_.has_resends() ? Resend(turn, now) : SendNew(turn, now))) break;
  }
  const uint32_t count = limit - turn.packets;
  if (count == 0) return probes;

  context_.Count(Counter::kTxDataPackets, count);
  recovery_.OnSent(window().next() != first_new || recovery_.packets_in_flight() == count, now);
  prober_.TestRetiredEvs(now);
  return count;
}

// Numbers a new packet, and returns its EV.
Ev Requester::Launch(PortMask planes, Nanos now) {
  const Ev ev = evs_.Next(planes);
  recovery_.Launch(ev, now);
  return ev;
}

[[gnu::flatten]] bool Requester::SendNew(Turn& turn, Nanos now) {
  WritePacket packet = segmenter_.Next(window().next());
  const std::optional<Bytes> payload = Read(packet);
  if (!payload) return false;
  const Ev ev = Launch(turn.planes, now);
  segmenter_.Advance(packet);
  nscc_.OnSend(packet.nominal_size());
  Emit(packet, *payload, ev, now);
  context_.Count(Counter::kTxPayloadBytes, packet.payload_size);
  turn.Spend(1, packet.nominal_size());
  if (packet.bth.opcode == Opcode::kWriteMiddle && !packet.bth.ack_request)
    SendMiddlesAfter(packet, turn, now);
  return true;
}

// Sends as copies of `packet` those that would differ from it only in path, PSN and address. So it
// stops short of the one that shuts a window, which must ask for a SACK.
void Requester::SendMiddlesAfter(const WritePacket& packet, Turn& turn, Nanos now) {
  const uint32_t size = packet.nominal_size();
  const int64_t most = std::min<int64_t>(
      {turn.RoomFor(size), window().room() - 1, (nscc_.window() - nscc_.inflight() - 1) / size});
  const uint32_t count = most > 0 ? segmenter_.MiddlesAfter(packet, most) : 0;
  if (count == 0) return;
  const PathMap& paths = context_.channel.paths();
  context_.channel.RepeatWrite(count, packet.bth, packet.header.address, data_dscp_,
                               [&] { return paths.PathOf(Launch(turn.planes, now)); });
  nscc_.OnSend(count * size);
  context_.Count(Counter::kTxPayloadBytes, count * packet.payload_size);
  turn.Spend(count, size);
}

bool Requester::Resend(Turn& turn, Nanos now) {
  const Psn psn = retransmitter().OldestQueued();
  WritePacket packet = segmenter_.Find(psn);
  const std::optional<Bytes> payload = Read(packet);
  if (!payload) return false;
  const Ev ev = evs_.NextExcept(turn.planes, retransmitter().EvOf(psn));
  recovery_.retransmitter().OnResend(psn, ev, now);
  nscc_.OnSend(packet.nominal_size());
  packet.bth.retransmission = true;
  Emit(packet, *payload, ev, now);
  context_.Count(Counter::kTxRetransmits);
  ++retransmit_count_;
  turn.Spend(1, packet.nominal_size());
  return true;
}

void Requester::SendTailProbe(Nanos now) {
  const uint32_t copies = recovery_.ProbeCopies(evs_, now);
  if (window().empty()) {
    for (uint32_t copy = 0; copy < copies; ++copy) RepeatLastPacket(now);
  } else {
    prober_.AskForSack(now, copies);
  }
  recovery_.retry_timer().EnsureRunning(now);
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
  Emit(packet, *payload, evs_.Any(evs_.UsablePlanes(context_.ReachablePlanes())), now);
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
