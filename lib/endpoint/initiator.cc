#include "lib/endpoint/initiator.h"

#include <algorithm>
#include <utility>

#include "lib/transport/verbs_rules.h"

namespace spraynic::endpoint {
namespace {

using uet::Delivery;
using uet::Request;

constexpr Nanos kSweepPeriod = 500 * kMillisecond;

Delivery MainDelivery(const EndpointConfig& config, const uet::Config& nic) {
  if (config.datagram) return Delivery::kUud;
  return config.ordered_sends || config.ordered_access ? nic.ordered_delivery : Delivery::kRud;
}

// Whether it would do no harm if it were carried out twice.
bool IsIdempotent(const Request& request) {
  return (request.opcode == Opcode::kWrite || request.opcode == Opcode::kRead) &&
         (request.match_bits & uet::kIdempotentKey) != 0 && !request.Has(Request::kHeaderData);
}

}  // namespace

Initiator::Initiator(uet::Engine& engine, const EndpointConfig& config, uint32_t number,
                     Observer& observer, OnNoRestart on_no_restart)
    : engine_(engine),
      config_(config),
      number_(number),
      observer_(observer),
      on_no_restart_(std::move(on_no_restart)),
      last_token_(engine.random().Next()) {}

Destination* Initiator::DestinationAt(const EndpointAddress& address) {
  if (latest_ != nullptr && latest_address_ == address) [[likely]]
    return latest_;
  const Node& node = engine_.node();
  if (node.link.AddressLike(address.ip) == nullptr) return nullptr;

  std::unique_ptr<Destination>& destination = destinations_[address];
  if (destination == nullptr) {
    destination = std::make_unique<Destination>();
    destination->spec = {.address = address.ip,
                         .number = address.number,
                         .relative = address.relative,
                         .job = *config_.job,
                         .initiator = number_,
                         .delivery = MainDelivery(config_, engine_.config()),
                         .mtu = BytesOf(LargestPathMtu(engine_.MaxPayloadTo(address.ip))),
                         .retry = node.UsualRetry(config_.patience)};
    if (sweep_at_ == kNever) node.scheduler.Touch(*this);
  }
  latest_address_ = address;
  return latest_ = destination.get();
}

Outbound& Initiator::NewOutbound(Destination& destination) {
  Outbound& outbound = outbounds_.Take();
  outbound.request = {};
  outbound.destination = &destination;
  outbound.answered = outbound.restarted = outbound.repeatable = false;
  ++destination.outbounds;
  destination.used = true;
  return outbound;
}

Refusal Initiator::Post(const EndpointAddress& to, const Operation& operation) {
  Destination* destination = DestinationAt(to);
  if (destination == nullptr) return Refusal::kUnreachable;
  const Refusal refusal =
      Check(operation, config_.datagram ? std::optional(destination->spec.mtu) : std::nullopt);
  if (refusal != Refusal::kNone) return refusal;
  // A send that waits for its receive takes no place, or programs could not post those of a
  // collective in any order.
  const size_t queued = destination->outbounds - destination->parked.size() - destination->probes;
  if (queued >= config_.depth) return Refusal::kFull;

  Outbound& outbound = NewOutbound(*destination);
  Describe(operation, config_.datagram, outbound);
  if (!destination->fenced.empty() || (outbound.fence && destination->started != 0)) {
    destination->fenced.push_back(&outbound);
  } else {
    Start(outbound);
  }
  return Refusal::kNone;
}

void Initiator::Start(Outbound& outbound) {
  Request& request = outbound.request;
  ++outbound.destination->started;
  if (IsDeferrable(request.opcode)) request.buffer_offset = JoinTokens(GiveToken(outbound), 0);
  outbound.repeatable =
      !config_.ordered_access && IsIdempotent(request) && !outbound.destination->has_smaller_mtu;
  Push(outbound, outbound.repeatable ? Destination::kIdempotent : Destination::kMain);
}

void Initiator::Push(Outbound& outbound, Destination::LaneKind kind) {
  std::unique_ptr<Lane>& lane = outbound.destination->lanes[kind];
  if (lane == nullptr) [[unlikely]] {
    uet::Flow::Spec spec = outbound.destination->spec;
    if (kind == Destination::kIdempotent) spec.delivery = Delivery::kRudi;
    if (kind == Destination::kSide) spec.delivery = Delivery::kRud;
    lane = std::make_unique<Lane>(engine_, spec, static_cast<Listener&>(*this));
  }
  lane->Push(outbound);
}

void Initiator::OpenFence(Destination& destination) {
  while (!destination.fenced.empty() &&
         (destination.started == 0 || !destination.fenced.front()->fence)) {
    Start(*destination.fenced.front());
    destination.fenced.pop_front();
  }
}

void Initiator::OnSent(Outbound& outbound, const uet::Message& message) {
  if (message.code == ReturnCode::kUndeliverable) [[unlikely]] {
    const Destination& destination = *outbound.destination;
    End(outbound, message.code);
    return FailQueued(destination, message.code);
  }
  if (message.code == ReturnCode::kTooLong && std::exchange(outbound.repeatable, false)) {
    // RUDI answers a packet with one packet. On a PDC, the target cuts the data to its own MTU.
    outbound.destination->has_smaller_mtu = true;
    return Push(outbound, Destination::kMain);
  }
  const bool awaits = outbound.token != 0 && !outbound.restarted &&
                      message.code == ReturnCode::kOk &&
                      (!outbound.is_posted() || (message.overflow && message.accepted == 0));
  if (!awaits) return End(outbound, message.code);
  // The answer comes on another PDC, and so may have overtaken the response.
  if (outbound.answered) return Resume(outbound);
  SetParked(outbound, true);
}

void Initiator::End(Outbound& outbound, ReturnCode code) {
  Destination& destination = *outbound.destination;
  const bool had_token = outbound.token != 0;
  if (had_token) DropToken(outbound);
  if (outbound.is_posted()) [[likely]] {
    observer_.OnEnded(outbound.label, code);
    --destination.started;
    OpenFence(destination);
  } else if (outbound.request.opcode == Opcode::kNoOp) {
    EndProbe(outbound, code);
  } else {
    EndAsk(outbound, code, had_token);
  }
  --destination.outbounds;
  outbounds_.Give(outbound);
}

// Otherwise each window of them would wait out its own patience.
void Initiator::FailQueued(const Destination& destination, ReturnCode code) {
  const auto pop = [&]() -> Outbound* {
    for (const std::unique_ptr<Lane>& lane : destination.lanes) {
      if (Outbound* next = lane != nullptr ? lane->Pop() : nullptr) return next;
    }
    return nullptr;
  };
  // Ending one may open a fence, and so fill a lane again.
  while (Outbound* next = pop()) End(*next, code);
}

void Initiator::FinishBurst(Nanos now) {
  sweep_at_ = destinations_.empty() ? kNever : now + kSweepPeriod;
}

void Initiator::OnTimer(Nanos now) {
  if (now < sweep_at_) return;
  absl::erase_if(destinations_, [](const auto& entry) {
    return !std::exchange(entry.second->used, false) && entry.second->outbounds == 0;
  });
  latest_ = nullptr;
  for (const auto& [address, destination] : destinations_) ProbeParked(*destination);
  FinishBurst(now);
}

}  // namespace spraynic::endpoint
