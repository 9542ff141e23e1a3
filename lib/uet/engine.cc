#include "lib/uet/engine.h"

#include "lib/uet/stateless.h"

namespace spraynic::uet {

Engine::Engine(Node& node, MemoryTable& memory, Config config, uint64_t seed)
    : credits_(node),
      context_{.node = node,
               .memory = memory,
               .config = std::move(config),
               .credits = credits_,
               .random = Random(seed)},
      pdcs_(context_) {}

uint32_t Engine::MaxPayloadTo(const IpAddress& remote) const {
  return Channel(node(), config(), remote, Route(), 0).MaxPayload();
}

void Engine::Receive(RxBurst& burst, Nanos now) {
  received_.envelope = &burst.envelope();
  received_.arrival = burst.frame().arrival;
  received_.port = burst.frame().port;
  std::optional<Counter> drop = Parse(burst);
  if (!drop) drop = Dispatch(burst, now);
  if (drop) context_.Count(*drop);
}

[[gnu::always_inline]] inline std::optional<Counter> Engine::Parse(RxBurst& burst) {
  const Envelope& envelope = burst.envelope();
  Packet& packet = received_.packet;
  received_.trimmed = node().wire.dscp.IsTrimmed(DscpOf(envelope.traffic_class));
  if (received_.trimmed) [[unlikely]] {
    // Nothing vouches for what is left, which can only draw a NACK.
    const bool answerable = config().protection == nullptr &&
                            ParsePds(envelope.udp_payload, packet) == ParseResult::kOk &&
                            (packet.pds.is_request() || packet.pds.type == Type::kRudiRequest);
    if (!answerable) return Counter::kRxTrimmed;
    context_.Count(Counter::kRxTrimmed);
    return std::nullopt;
  }
  if (envelope.cut_short) return Counter::kDropMalformed;
  Bytes body;
  if (config().protection != nullptr) {
    if (const std::optional<Counter> drop = config().protection->Open(envelope, body)) return drop;
  } else if (const std::optional<Bytes> checked = burst.CheckedBody()) {
    body = *checked;
  } else {
    return Counter::kDropBadCrc;
  }
  if (ParseBody(body, packet) != ParseResult::kOk || packet.payload.size() > kMaxPathMtu) {
    return Counter::kDropMalformed;
  }
  return std::nullopt;
}

[[gnu::always_inline]] inline std::optional<Counter> Engine::Dispatch(RxBurst& burst, Nanos now) {
  const Pds& pds = received_.packet.pds;
  const std::optional<uint16_t> id = DestinationPdc(pds);
  if (!id) [[unlikely]] {
    if (IsForOther()) return Counter::kDropOtherAddress;
    if (pds.is_syn()) return DispatchSyn(now);
    DispatchStateless();
    return std::nullopt;
  }

  Pdc* pdc = pdcs_.Find(*id);
  if (pdc != nullptr) {
    const Link& link = pdc->link();
    // A NACK has no source ID if the peer has no PDC.
    const bool same_id = link.peer_id == pds.source_id || !link.established() ||
                         (pds.is_nack() && pds.source_id == 0);
    if (same_id && link.channel().remote() == received_.envelope->source &&
        (AnswersRudi(pds) ? link.delivery == Delivery::kRudi : UsesPdc(link.delivery))) [[likely]] {
      Deliver(*pdc, now);
      if (pds.is_request() && !burst.empty()) pdc->ReceiveAlike(received_, burst, now);
      return std::nullopt;
    }
  }
  if (*id != 0 && !pdcs_.Owns(*id)) return Counter::kDropOtherAddress;
  const bool answered =
      pds.is_request() || (pds.type == Type::kControl && pds.control() != Control::kClearCommand &&
                           pds.control() != Control::kCredit);
  if (received_.trimmed) {
    Refuse(received_.TrimCode(node().wire.dscp));
  } else if (answered) {
    Refuse(pdc == nullptr ? NackCode::kInvalidPdc : NackCode::kHeaderMismatch);
  }
  return Counter::kDropUnknownPdc;
}

void Engine::DispatchStateless() {
  if (received_.packet.pds.type == Type::kUud) return TakeDatagram(context_, received_);
  if (received_.trimmed) return Refuse(received_.TrimCode(node().wire.dscp));
  AnswerRudi(context_, ChannelBack(), received_);
}

// Those that share an address may each get a copy of a packet whose owner the network cannot see.
bool Engine::IsForOther() {
  const DriverInfo& link = node().link;
  const bool alone =
      link.first_qpn <= DriverInfo().first_qpn && link.last_qpn >= DriverInfo().last_qpn;
  if (alone || received_.trimmed || received_.packet.next() != Next::kRequest) return false;
  if (const std::optional<uint32_t> owner = OwnerOf(received_.packet)) {
    return *owner < link.first_qpn || *owner > link.last_qpn;
  }
  // A relative address that is not here may well be another's, and a refusal would contradict it.
  Request request;
  request.Read(received_.packet.ses);
  return directory().Find(request).resource == nullptr;
}

std::optional<Counter> Engine::DispatchSyn(Nanos now) {
  const Pds& pds = received_.packet.pds;
  const IpAddress& source = received_.envelope->source;
  if (pds.source_id == 0) return Counter::kDropMalformed;
  if (!received_.trimmed &&
      pds.psn - pds.start_psn() >= std::max(config().psn_range(), kDefaultMpr * kPsnsPerMpr)) {
    Refuse(NackCode::kInvalidSyn);
    return Counter::kDropOutOfWindow;
  }
  std::optional<Pdc*> pdc = pdcs_.FindTarget(source, pds);
  if (!pdc) {
    const bool opens = pds.is_request() || pds.control() == Control::kNoop ||
                       pds.control() == Control::kNegotiation;
    if (received_.trimmed || !opens) {
      Refuse(received_.trimmed ? received_.TrimCode(node().wire.dscp) : NackCode::kNotReceived);
      return std::nullopt;
    }
    pdc = pdcs_.OpenTarget(source, pds);
    if (*pdc == nullptr) {
      Refuse(NackCode::kNoPdc);
      return Counter::kDropNoPdc;
    }
  }
  if (*pdc == nullptr) {
    Refuse(NackCode::kClosingInError);
    return Counter::kDropUnknownPdc;
  }
  Deliver(**pdc, now);
  return std::nullopt;
}

[[gnu::always_inline]] inline void Engine::Deliver(Pdc& pdc, Nanos now) {
  node().scheduler.Touch(pdc);
  pdc.Receive(received_, now);
}

void Engine::Refuse(NackCode code) { ChannelBack().SendNack(received_, code, 0); }

Channel& Engine::ChannelBack() {
  const Pds& pds = received_.packet.pds;
  const IpAddress& source = received_.envelope->source;
  const uint16_t id = pds.type == Type::kRudiRequest ? pds.psn >> 16 : pds.source_id;
  if (!channel_back_ || channel_back_->remote() != source || channel_back_id_ != id) {
    channel_back_.emplace(node(), config(), source, node().route_to(source, NumberOfPdc(id)), 0);
    channel_back_id_ = id;
  }
  return *channel_back_;
}

void Engine::TakeLeaveOf(const IpAddress& address, uint32_t number) {
  if (const Peer* peer = pdcs_.FindPeer(address, number)) {
    for (Pdc* pdc : peer->pdcs) pdc->RepeatLastAck();
  }
}

void Engine::TakeLeave() {
  pdcs_.ForEach([](Pdc& pdc) { pdc.TakeLeave(); });
}

}  // namespace spraynic::uet
