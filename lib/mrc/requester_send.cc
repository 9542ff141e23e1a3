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
  recovery_.OnSent(first_new, count, now);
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
  if (packet.bth.ack_request) return true;
  if (packet.bth.opcode == Opcode::kWriteMiddle) {
    SendMiddlesAfter(packet, turn, now);
  } else if (packet.bth.opcode == Opcode::kWriteOnly && !payload->empty()) {
    SendAlikeAfter(packet.payload_size, packet.nominal_size(), turn, now);
  }
  return true;
}

// Copies stop short of the packet that shuts a window, which must ask for a SACK.
uint32_t Requester::RoomForCopies(uint32_t size, const Turn& turn) const {
  const int64_t in_window = (nscc_.window() - nscc_.inflight() - 1) / size;
  return std::max<int64_t>(std::min<int64_t>({turn.RoomFor(size), window().room() - 1, in_window}),
                           0);
}

// The packet just sent was a whole Write, of nominal `size`. Sends as copies of it the Writes that
// follow, while they have its length. The first that has not is left for SendNew.
[[gnu::flatten, gnu::noinline]] void Requester::SendAlikeAfter(uint32_t length, uint32_t size,
                                                               Turn& turn, Nanos now) {
  Channel& channel = context_.channel;
  const uint32_t count = channel.SendAlike(RoomForCopies(size, turn), data_dscp_, [&](auto send) {
    if (!segmenter_.HasNext()) return false;
    WritePacket packet = segmenter_.Next(window().next());
    if (packet.bth.opcode != Opcode::kWriteOnly || packet.payload_size != length) return false;
    const uint8_t* data = segmenter_.PayloadOf(packet);
    if (data == nullptr) return false;
    segmenter_.Advance(packet);
    packet.bth.ack_request = !segmenter_.HasNext();
    if (packet.bth.has_timestamp) packet.header.timestamp = TimestampAt(now);
    send(packet.bth, packet.header, {data, length},
         channel.paths().PathOf(Launch(turn.planes, now)));
    return true;
  });
  OnCopiesSent(count, length, size, turn);
}

void Requester::OnCopiesSent(uint32_t count, uint32_t length, uint32_t size, Turn& turn) {
  nscc_.OnSend(count * size);
  context_.Count(Counter::kTxPayloadBytes, count * length);
  turn.Spend(count, size);
}

// Sends as copies of `packet` those that would differ from it only in path, PSN and address.
void Requester::SendMiddlesAfter(const WritePacket& packet, Turn& turn, Nanos now) {
  const uint32_t size = packet.nominal_size();
  const uint32_t most = RoomForCopies(size, turn);
  const uint32_t count = most != 0 ? segmenter_.MiddlesAfter(packet, most) : 0;
  if (count == 0) return;
  const PathMap& paths = context_.channel.paths();
  context_.channel.RepeatWrite(count, packet.bth, packet.header.address, data_dscp_,
                               [&] { return paths.PathOf(Launch(turn.planes, now)); });
  OnCopiesSent(count, packet.payload_size, size, turn);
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
