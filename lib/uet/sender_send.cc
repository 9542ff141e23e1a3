// Sending requests.
#include "lib/uet/sender.h"

#include <array>
#include <span>
#include <utility>

namespace spraynic::uet {
namespace {

constexpr uint8_t kWholeMessage = Request::kFirst | Request::kLast;

}  // namespace

uint32_t Sender::Transmit(const TxRoom& room, uint32_t limit, Nanos now) {
  // A port with no link is usable only as a last resort, and never has to be waited for.
  const PortMask live = link_.node().live_ports;
  const bool probes = recovery_.TakeProbe() || MustAskForCredit();
  if (probes) SendTailProbe(now);
  const PortMask planes = ccc_->paths().UsablePlanes(live) & (room.ports | ~live);

  const Psn first_new = window().next();
  Turn turn{planes, planes != 0 ? limit : 0, room.bytes};
  uint32_t count = turn.packets;
  while (turn.open() && DataReady()) {
    if (recovery_.has_resends()) {
      Resend(turn, now);
    } else if (!SendNew(turn, now)) {
      break;
    }
  }
  count -= turn.packets;
  if (count == 0) return probes ? 1 : 0;

  link_.Count(Counter::kTxDataPackets, count);
  timeouts_seen_ = ccc_->timeouts();
  if (link_.delivery == Delivery::kUud) {
    recovery_.window().AckBefore(window().next());
    ccc_->nscc().Forget(std::exchange(inflight_, 0));
    link_.Count(Counter::kTxMessages, messages_.EndBefore(window().next(), now));
    return count;
  }
  cleared_ = window().oldest() - 1;
  // If it runs out of credit, the target that these packets carried will bring more.
  asked_for_credit_ = true;
  recovery_.OnSent(first_new, count, now);
  if (ccc_->paths().evs().bad_count() != 0) TestRetiredEvs(now);
  return count;
}

[[gnu::flatten]] bool Sender::SendNew(Turn& turn, Nanos now) {
  const Psn psn = window().next();
  Message* message = messages_.Next(psn, now);
  if (message == nullptr) return false;
  Request::Part part = MessageQueue::PartOf(*message, psn);
  const Bytes payload = PayloadOf(*message, psn, part);

  const Ev ev = ccc_->paths().Next(turn.planes);
  recovery_.Launch(ev, now);
  if ((part.flags & Request::kLast) != 0) messages_.OnLastPacket();
  in_doubt_ = message->doubtful && part.flags == Request::kFirst;
  const uint32_t size = NominalSizeOf(*message, part.size);
  Charge(size);
  Emit(*message, part, psn, payload, ev, false);
  link_.Count(Counter::kTxPayloadBytes, payload.size());
  turn.Spend(1, size);
  if (part.flags == 0) {
    SendMiddlesAfter(*message, part, turn, now);
  } else if (part.flags == kWholeMessage && !payload.empty() && messages_.HasNext()) {
    SendAlikeAfter(*message, turn, now);
  }
  return true;
}

// `model` has just gone in one packet. Sends as copies of that the messages that follow, while they
// have its opcode and length. The first that has not is left for SendNew.
[[gnu::noinline]] void Sender::SendAlikeAfter(const Message& model, Turn& turn, Nanos now) {
  if (!link_.initiator || !link_.established() || ccc_->uses_credit() || !DataReady()) return;
  const uint32_t length = model.request.length, size = NominalSizeOf(model, length);
  const int64_t most =
      std::min<int64_t>({turn.RoomFor(size), window().room(), ccc_->Budget() / size});
  if (most <= 0) return;
  const Pds pds = RequestHeader(window().next() - 1, 0);
  uint32_t count = CopyForOneSource(model, most, pds);
  if (count == 0) count = CopyForAnySource(model, most, pds, now);
  LaunchCopies(count, length, size, turn, now);
}

uint32_t Sender::CopyForOneSource(const Message& model, uint32_t most, Pds pds) {
  std::array<const uint8_t*, Turn::kMostCopies> data;
  const std::span begun = messages_.BeginAlike(model, most, data.data(), link_.node().tx_burst);
  return link_.channel().SendAlike(
      begun.size(), Pds::kBasicSize + Request::SizeFor(model.request.opcode), model.request.length,
      [&](uint32_t n) { return data[n - 1]; },
      [&](uint8_t* at, uint32_t n) {
        pds.WriteLater(at, n);
        begun[n - 1].request.WriteIdAndPlace(at + Pds::kBasicSize);
      });
}

[[gnu::flatten]] uint32_t Sender::CopyForAnySource(const Message& model, uint32_t most, Pds pds,
                                                   Nanos now) {
  // Beginning a message may move `model`.
  const Opcode opcode = model.request.opcode;
  const uint32_t length = model.request.length;
  const Message* message = nullptr;
  return link_.channel().SendAlike(
      most, Pds::kBasicSize + Request::SizeFor(opcode), length,
      [&, first = pds.psn](uint32_t n) -> const uint8_t* {
        message = messages_.HasNext() ? messages_.Next(first + n, now) : nullptr;
        if (message == nullptr || message->request.length != length ||
            message->request.opcode != opcode || message->last_psn != first + n ||
            message->spoiled) {
          return nullptr;
        }
        return message->source->Read(*message, 0, length, link_.node().tx_burst);
      },
      [&](uint8_t* at, uint32_t n) {
        messages_.OnLastPacket();
        pds.WriteLater(at, n);
        message->request.Write(at + Pds::kBasicSize, {kWholeMessage, 0, length});
      });
}

// Each has `length` bytes of payload, and a nominal `size`.
[[gnu::noinline]] void Sender::LaunchCopies(uint32_t count, uint32_t length, uint32_t size,
                                            Turn& turn, Nanos now) {
  if (count == 0) return;
  std::array<Ev, Turn::kMostCopies> room;
  const std::span evs(room.data(), count);
  ccc_->paths().Next(turn.planes, evs);
  recovery_.Launch(evs, now);
  link_.channel().Spray(evs);
  Charge(count * size);
  link_.Count(Counter::kTxPayloadBytes, count * length);
  turn.Spend(count, size);
}

// Sends as copies of the packet just sent those that would differ from it only in path, PSN and
// offset. So it stops short of the one that shuts a window, which must ask for an ACK.
[[gnu::flatten, gnu::noinline]] void Sender::SendMiddlesAfter(const Message& message,
                                                              const Request::Part& part, Turn& turn,
                                                              Nanos now) {
  Channel& channel = link_.channel();
  if (!UsesPdc(link_.delivery) || !DataReady()) return;
  const uint32_t size = NominalSizeOf(message, part.size);
  const Psn psn = window().next() - 1;
  const int64_t most = std::min<int64_t>({turn.RoomFor(size), window().room() - 1,
                                          (ccc_->Budget() - 1) / size, message.last_psn - psn - 1});
  if (most <= 0) return;
  const auto count = static_cast<uint32_t>(most);
  const bool carried = HasPayload(message);
  if (carried && !message.source->InOnePiece(message, part.offset, (count + 1) * part.size)) return;

  const Pds pds = RequestHeader(psn, 0);
  const size_t pds_size = pds.size();
  const uint32_t offset_at =
      pds_size + (link_.initiator ? Request::kOffsetField : Response::kOffsetField);
  channel.Repeat(count, [&, part](uint8_t* at, uint32_t n) {
    pds.WriteLater(at, n);
    Store32(at + offset_at, part.offset + n * part.size);
  });
  LaunchCopies(count, carried ? part.size : 0, size, turn, now);
}

void Sender::Resend(Turn& turn, Nanos now) {
  const Psn psn = retransmitter().OldestQueued();
  const Ev ev = ccc_->paths().NextExcept(turn.planes, retransmitter().EvOf(psn));
  recovery_.retransmitter().OnResend(psn, ev, now);
  const uint32_t size = NominalSizeOf(psn);
  Charge(size);
  Repeat(psn, ev);
  turn.Spend(1, size);
}

void Sender::Repeat(Psn psn, Ev ev) {
  Message& message = messages_.Find(psn);
  Request::Part part = MessageQueue::PartOf(message, psn);
  const Bytes payload = link_.node().tx_burst.Snapshot(PayloadOf(message, psn, part));
  Emit(message, part, psn, payload, ev, true);
  link_.Count(Counter::kTxRetransmits);
  if (message.source != nullptr) ++message.source->retransmit_count;
}

// A PSN cannot be left out. So a packet whose data is gone goes empty, and says that it is bad.
Bytes Sender::PayloadOf(Message& message, Psn psn, Request::Part& part) {
  if (!message.spoiled) [[likely]] {
    if (part.size == 0 || !HasPayload(message)) return {};
    const uint8_t* data =
        message.source->Read(message, part.offset, part.size, link_.node().tx_burst);
    if (data != nullptr) return {data, part.size};
    message.spoiled = true;
  }
  messages_.Fail(message, ReturnCode::kInitiatorError);
  messages_.CutShort(message, window().next());
  part = MessageQueue::PartOf(message, psn);
  return {};
}

Pds Sender::RequestHeader(Psn psn, uint8_t flags) {
  const Next next = link_.initiator ? Next::kRequest : Next::kDataResponse;
  Pds pds{.type = request_type_, .subtype = static_cast<uint8_t>(next), .flags = flags};
  if (!UsesPdc(link_.delivery)) {
    // The top half of a packet ID brings the response back to this sender.
    pds.flags &= flag::kRetransmission;
    pds.psn = uint32_t{link_.id} << 16 | (psn & 0xffff);
    return pds;
  }
  pds.word = window().oldest() - 1 - psn;
  pds.psn = psn;
  link_.Address(pds);
  if (ccc_->uses_credit()) pds.payload = CreditTarget();
  return pds;
}

void Sender::Emit(const Message& message, const Request::Part& part, Psn psn, Bytes payload, Ev ev,
                  bool resent) {
  // Ask for an ACK whenever the bytes to come might not be enough to draw one.
  const bool asks = resent || (part.flags & Request::kLast) != 0 || !DataReady() ||
                    ccc_->nscc().window() <= ack_trigger_;
  const Pds pds =
      RequestHeader(psn, (asks ? flag::kAckRequest : 0) | (resent ? flag::kRetransmission : 0));
  const Request& request = message.request;
  Channel& channel = link_.channel();
  const uint8_t traffic_class =
      link_.delivery == Delivery::kUud ? channel.UntrimmedClass() : channel.DataClass(resent);

  channel.Send(channel.paths().PathOf(ev), traffic_class, pds.size() + SesSize(message), payload,
               [&](uint8_t* at) {
                 pds.Write(at);
                 at += pds.size();
                 if (!link_.initiator) {
                   const Response response{
                       .kind = Response::kWithData,
                       .code = message.spoiled ? ReturnCode::kBadKey : ReturnCode::kOk,
                       .message_id = request.message_id,
                       .payload_length = static_cast<uint16_t>(part.size),
                       .job = request.job,
                       .modified_length = request.length,
                       .offset = part.offset};
                   return response.Write(at);
                 }
                 request.Write(at, part);
                 // A deferred send just stops. Any other that is cut short has failed.
                 if (message.cut_short && psn == message.last_psn && part.offset != 0 &&
                     message.code != ReturnCode::kOk && !IsAtomic(request.opcode)) {
                   at[0] = static_cast<uint8_t>(Opcode::kMessageError);
                 }
               });
}

uint32_t Sender::NominalSizeOf(Psn psn) {
  const Message& message = messages_.Find(psn);
  return NominalSizeOf(message, MessageQueue::PartOf(message, psn).size);
}

uint32_t Sender::Discharge(Psn psn) {
  const uint32_t size = std::min<int64_t>(NominalSizeOf(psn), inflight_);
  inflight_ -= size;
  asked_for_credit_ = false;  // The packet may have been the one that asked.
  return size;
}

}  // namespace spraynic::uet
