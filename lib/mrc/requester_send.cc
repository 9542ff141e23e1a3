// Sending Write packets.
#include <array>
#include <span>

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

[[gnu::flatten]] bool Requester::SendNew(Turn& turn, Nanos now) {
  WritePacket packet = segmenter_.Next(window().next());
  const std::optional<Bytes> payload = Read(packet);
  if (!payload) return false;
  const Ev ev = evs_.Next(turn.planes);
  recovery_.Launch(ev, now);
  segmenter_.Advance(packet);
  nscc_.OnSend(packet.nominal_size());
  Emit(packet, *payload, ev, now);
  context_.Count(Counter::kTxPayloadBytes, packet.payload_size);
  turn.Spend(1, packet.nominal_size());
  if (packet.bth.ack_request) return true;
  if (packet.bth.opcode == Opcode::kWriteMiddle) {
    SendMiddlesAfter(packet, turn, now);
  } else if (packet.bth.opcode == Opcode::kWriteOnly && !payload->empty()) {
    SendAlikeAfter(packet, turn, now);
  }
  return true;
}

// Copies stop short of the packet that shuts a window, which must ask for a SACK.
uint32_t Requester::RoomForCopies(uint32_t size, const Turn& turn) const {
  const int64_t in_window = (nscc_.window() - nscc_.inflight() - 1) / size;
  return std::max<int64_t>(std::min<int64_t>({turn.RoomFor(size), window().room() - 1, in_window}),
                           0);
}

// `packet` is a whole Write. Sends as copies of it the Writes that follow, while they have its
// length.
[[gnu::flatten, gnu::noinline]] void Requester::SendAlikeAfter(const WritePacket& packet,
                                                               Turn& turn, Nanos now) {
  const uint32_t most = RoomForCopies(packet.nominal_size(), turn);
  WriteHeader header = packet.header;
  Psn psn = packet.bth.psn;
  const uint32_t count = context_.channel.SendAlike(
      most, packet.bth, header, [&] { return segmenter_.TakeAlike(++psn, header); });
  if (!segmenter_.HasNext()) context_.channel.AskForAck();
  LaunchCopies(count, packet, turn, now);
}

// Sends as copies of `packet` those that would differ from it only in path, PSN and address.
[[gnu::flatten, gnu::noinline]] void Requester::SendMiddlesAfter(const WritePacket& packet,
                                                                 Turn& turn, Nanos now) {
  const uint32_t most = RoomForCopies(packet.nominal_size(), turn);
  const uint32_t count = most != 0 ? segmenter_.MiddlesAfter(packet, most) : 0;
  context_.channel.RepeatWrite(count, packet.bth, packet.header.address);
  LaunchCopies(count, packet, turn, now);
}

[[gnu::noinline]] void Requester::LaunchCopies(uint32_t count, const WritePacket& packet,
                                               Turn& turn, Nanos now) {
  if (count == 0) return;
  std::array<Ev, Turn::kMostCopies> room;
  const std::span evs(room.data(), count);
  evs_.Next(turn.planes, evs);
  recovery_.Launch(evs, now);
  context_.channel.Spray(evs, data_dscp_);
  nscc_.OnSend(count * packet.nominal_size());
  context_.Count(Counter::kTxPayloadBytes, count * packet.payload_size);
  turn.Spend(count, packet.nominal_size());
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
