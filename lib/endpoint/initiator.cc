#include "lib/endpoint/initiator.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "lib/transport/connection.h"

namespace spraynic::endpoint {
namespace {

using uet::Delivery;
using uet::Request;

constexpr Nanos kSweepPeriod = 500 * kMillisecond;
// Lost packets are sent again at the pace of a usual RC QP.
constexpr uint8_t kRcTimeout = 14, kRcRetries = 7;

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
      on_no_restart_(std::move(on_no_restart)) {}

Destination* Initiator::DestinationAt(const EndpointAddress& address) {
  if (latest_ != nullptr && latest_address_ == address) [[likely]]
    return latest_;
  const Node& node = engine_.node();
  const auto same_family = [&](const IpAddress& own) { return own.is_v4() == address.ip.is_v4(); };
  if (std::ranges::none_of(node.link.addresses, same_family)) return nullptr;

  std::unique_ptr<Destination>& destination = destinations_[address];
  if (destination == nullptr) {
    RetryPolicy retry = RetryPolicy::ForRc(kRcTimeout, kRcRetries, node.ShortestTimeout());
    retry.patience = config_.patience;
    destination = std::make_unique<Destination>();
    destination->spec = {.address = address.ip,
                         .number = address.number,
                         .relative = address.relative,
                         .job = *config_.job,
                         .initiator = number_,
                         .delivery = MainDelivery(config_, engine_.config()),
                         .mtu = BytesOf(LargestPathMtu(engine_.MaxPayloadTo(address.ip))),
                         .retry = retry};
    if (sweep_at_ == kNever) node.scheduler.Touch(*this);
  }
  latest_address_ = address;
  return latest_ = destination.get();
}

Outbound& Initiator::NewOutbound(Destination& destination) {
  Outbound& outbound = outbounds_.Take();
  outbound.request = {};
  outbound.destination = &destination;
  outbound.answered = false;
  ++destination.outbounds;
  destination.used = true;
  return outbound;
}

uint32_t Initiator::GiveToken(Outbound& outbound) {
  do {
    outbound.token = ++last_token_;
  } while (outbound.token == 0 || !tokens_.try_emplace(outbound.token, &outbound).second);
  return outbound.token;
}

Refusal Initiator::Post(const EndpointAddress& to, const Operation& operation) {
  Destination* destination = DestinationAt(to);
  if (destination == nullptr) return Refusal::kUnreachable;
  const Refusal refusal =
      Check(operation, config_.datagram ? std::optional(destination->spec.mtu) : std::nullopt);
  if (refusal != Refusal::kNone) return refusal;
  // A send that waits for its receive takes no place, or programs could not post those of a
  // collective in any order.
  if (destination->outbounds - destination->parked >= config_.depth) return Refusal::kFull;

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
  const bool repeatable = !config_.ordered_access && IsIdempotent(request);
  Push(outbound, repeatable ? Destination::kIdempotent : Destination::kMain);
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
  const bool awaits = outbound.token != 0 && message.code == ReturnCode::kOk &&
                      (!outbound.is_posted() || (message.overflow && message.accepted == 0));
  if (!awaits) return End(outbound, message.code);
  // The answer comes on another PDC, and so may have overtaken the response.
  if (outbound.answered) return Resume(outbound);
  SetParked(outbound, true);
}

void Initiator::SetParked(Outbound& outbound, bool parked) {
  if (std::exchange(outbound.parked, parked) == parked) return;
  const int change = parked ? 1 : -1;
  outbound.destination->parked += change;
  parked_ += change;
}

void Initiator::AskToRestart(const EndpointAddress& sender, uint32_t sender_token, uint32_t length,
                             void* context) {
  // Its packets have reached us, so it can be reached.
  Outbound& outbound = NewOutbound(*DestinationAt(sender));
  outbound.label.context = context;
  outbound.request.opcode = Opcode::kReadyToRestart;
  outbound.request.length = length;
  outbound.request.match_bits = JoinTokens(sender_token, length != 0 ? GiveToken(outbound) : 0);
  Push(outbound, Destination::kSide);
}

Outbound* Initiator::Awaiting(uint32_t token, const uet::Inbound& answer) const {
  const auto found = tokens_.find(token);
  if (found == tokens_.end() || found->second->answered) return nullptr;
  const uet::Flow::Spec& peer = found->second->destination->spec;
  const bool from_peer =
      peer.address == answer.source && (peer.relative || peer.number == answer.request.initiator);
  return from_peer ? found->second : nullptr;
}

void* Initiator::TakeRestart(const uet::Inbound& send) {
  Outbound* ask = Awaiting(TargetToken(send.request.buffer_offset), send);
  if (ask == nullptr || ask->is_posted() || ask->request.length != send.request.length) {
    return nullptr;
  }
  void* context = ask->label.context;
  OnAnswer(*ask);
  return context;
}

ReturnCode Initiator::OnReadyToRestart(const uet::Inbound& message) {
  const Request& request = message.request;
  Outbound* send = Awaiting(SenderToken(request.match_bits), message);
  // A send is deferred whole or not at all, so it can only resume from its start.
  if (send == nullptr || !send->is_posted() || request.buffer_offset != 0) {
    return ReturnCode::kOperationViolation;
  }
  send->wanted = std::min(request.length, send->request.length);
  send->target_token = TargetToken(request.match_bits);
  OnAnswer(*send);
  return ReturnCode::kOk;
}

void Initiator::OnAnswer(Outbound& outbound) {
  outbound.answered = true;
  if (outbound.parked) Resume(outbound);
}

void Initiator::Resume(Outbound& outbound) {
  if (!outbound.is_posted() || outbound.wanted == 0) return End(outbound, ReturnCode::kOk);
  SetParked(outbound, false);
  outbound.request.length = outbound.wanted;
  outbound.request.buffer_offset = JoinTokens(outbound.token, outbound.target_token);
  tokens_.erase(std::exchange(outbound.token, 0));
  Push(outbound, Destination::kSide);
}

void Initiator::End(Outbound& outbound, ReturnCode code) {
  Destination& destination = *outbound.destination;
  const bool unanswered = outbound.token != 0 && !outbound.answered;
  if (outbound.token != 0) tokens_.erase(std::exchange(outbound.token, 0));
  SetParked(outbound, false);
  if (outbound.is_posted()) [[likely]] {
    observer_.OnEnded(outbound.label, code);
    --destination.started;
    OpenFence(destination);
  } else if (outbound.request.opcode == Opcode::kNoOp) {
    destination.probing = false;
    if (code != ReturnCode::kOk) FailParked(destination, code);
  } else if (unanswered) {
    on_no_restart_(outbound.label.context, code);
  }
  --destination.outbounds;
  outbounds_.Give(outbound);
}

// Otherwise each window of them would wait out its own patience. Restarts are left to try, since a
// peer that comes back would wait for them for ever.
void Initiator::FailQueued(const Destination& destination, ReturnCode code) {
  const auto pop = [&](Destination::LaneKind kind) {
    return destination.lanes[kind] != nullptr ? destination.lanes[kind]->Pop() : nullptr;
  };
  // Ending one may open a fence, and so fill either lane again.
  for (;;) {
    Outbound* next = pop(Destination::kMain);
    if (next == nullptr) next = pop(Destination::kIdempotent);
    if (next == nullptr) return;
    End(*next, code);
  }
}

void Initiator::FailParked(const Destination& destination, ReturnCode code) {
  std::vector<Outbound*> doomed;
  for (const auto& [token, outbound] : tokens_) {
    if (outbound->parked && outbound->destination == &destination) doomed.push_back(outbound);
  }
  std::ranges::sort(doomed, {}, &Outbound::token);
  for (Outbound* outbound : doomed) End(*outbound, code);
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
  for (const auto& [address, destination] : destinations_) {
    if (destination->parked == 0 || std::exchange(destination->probing, true)) continue;
    Push(NewOutbound(*destination), Destination::kSide);
  }
  FinishBurst(now);
}

}  // namespace spraynic::endpoint
