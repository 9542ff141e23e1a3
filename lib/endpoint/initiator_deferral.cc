// Deferred sends: at each end, a record waits for the other's next message.
#include "lib/endpoint/initiator.h"

#include <algorithm>
#include <utility>

namespace spraynic::endpoint {
namespace {

// Either end may give up on a deferred send while the other is out of reach. So the one that waits
// asks whether it still stands, in a NO_OP with one of these as its match bits and the sender's
// token as its offset. Another stack answers any NO_OP with OK, which shows only that it is alive.
constexpr uint64_t kAsksTarget = 0x7370726179'000001, kAsksSender = 0x7370726179'000002;
// For one peer in one sweep. If more are waiting, they take turns.
constexpr size_t kMostProbes = 64;

}  // namespace

uint32_t Initiator::GiveToken(Outbound& outbound) {
  do {
    outbound.token = ++last_token_;
  } while (outbound.token == 0 || !tokens_.try_emplace(outbound.token, &outbound).second);
  return outbound.token;
}

void Initiator::SetParked(Outbound& outbound, bool parked) {
  if (std::exchange(outbound.parked, parked) == parked) return;
  if (parked) {
    outbound.destination->parked.emplace(outbound.token, &outbound);
    ++parked_;
  } else {
    outbound.destination->parked.erase(outbound.token);
    --parked_;
  }
}

void Initiator::DropToken(Outbound& outbound) {
  SetParked(outbound, false);
  tokens_.erase(std::exchange(outbound.token, 0));
}

Outbound& Initiator::Defer(const EndpointAddress& sender, uint32_t sender_token, void* context) {
  // Its packets have reached us, so it can be reached.
  Outbound& ask = NewOutbound(*DestinationAt(sender));
  ask.label.context = context;
  ask.request.opcode = Opcode::kReadyToRestart;
  ask.request.match_bits = JoinTokens(sender_token, GiveToken(ask));
  ask.destination->deferred.insert(sender_token);
  SetParked(ask, true);
  return ask;
}

void Initiator::AskToRestart(Outbound& ask, uint32_t length) {
  SetParked(ask, false);
  ask.request.length = length;
  if (length == 0) {
    DropToken(ask);
    ask.request.match_bits = JoinTokens(SenderToken(ask.request.match_bits), 0);
    ++discards_;
  }
  Push(ask, Destination::kSide);
}

void Initiator::EndAsk(const Outbound& ask, ReturnCode code, bool had_token) {
  auto& deferred = ask.destination->deferred;
  deferred.erase(deferred.find(SenderToken(ask.request.match_bits)));
  if (!had_token) {
    --discards_;
  } else if (!ask.answered) {
    on_no_restart_(ask.label.context, code);
  }
}

Outbound* Initiator::HolderOf(uint32_t token, const uet::Inbound& message) const {
  const auto found = tokens_.find(token);
  if (found == tokens_.end()) return nullptr;
  const uet::Flow::Spec& peer = found->second->destination->spec;
  const bool from_peer =
      peer.address == message.source && (peer.relative || peer.number == message.request.initiator);
  return from_peer ? found->second : nullptr;
}

void* Initiator::TakeRestart(const uet::Inbound& send) {
  Outbound* ask = HolderOf(TargetToken(send.request.buffer_offset), send);
  if (ask == nullptr || ask->is_posted() || ask->answered || send.request.length == 0 ||
      ask->request.length != send.request.length) {
    return nullptr;
  }
  void* context = ask->label.context;
  OnAnswer(*ask);
  return context;
}

ReturnCode Initiator::OnReadyToRestart(const uet::Inbound& message) {
  const uet::Request& request = message.request;
  Outbound* send = HolderOf(SenderToken(request.match_bits), message);
  if (send == nullptr) return ReturnCode::kCancelled;
  // A send is deferred whole or not at all, so it can only resume from its start.
  if (!send->is_posted() || send->answered || request.buffer_offset != 0) {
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

// A send keeps its token, since the target may ask about it until the restart arrives.
void Initiator::Resume(Outbound& outbound) {
  if (!outbound.is_posted() || outbound.wanted == 0) return End(outbound, ReturnCode::kOk);
  SetParked(outbound, false);
  outbound.request.length = outbound.wanted;
  outbound.request.buffer_offset = JoinTokens(outbound.token, outbound.target_token);
  outbound.restarted = true;
  Push(outbound, Destination::kSide);
}

void Initiator::ProbeParked(Destination& destination) {
  if (destination.probes != 0) return;
  destination.probes = std::min(destination.parked.size(), kMostProbes);
  auto next = destination.parked.upper_bound(destination.last_probed);
  for (size_t i = 0; i < destination.probes; ++i, ++next) {
    if (next == destination.parked.end()) next = destination.parked.begin();
    const Outbound& subject = *next->second;
    Outbound& probe = NewOutbound(destination);
    probe.subject = destination.last_probed = subject.token;
    probe.request.match_bits = subject.is_posted() ? kAsksTarget : kAsksSender;
    probe.request.buffer_offset =
        subject.is_posted() ? subject.token : SenderToken(subject.request.match_bits);
    Push(probe, Destination::kSide);
  }
}

ReturnCode Initiator::OnNoOp(const uet::Inbound& message) const {
  const uet::Request& request = message.request;
  const auto token = static_cast<uint32_t>(request.buffer_offset);
  bool stands = true;
  if (request.match_bits == kAsksSender) {
    stands = HolderOf(token, message) != nullptr;
  } else if (request.match_bits == kAsksTarget) {
    const auto sender = destinations_.find(EndpointAddress{message.source, request.initiator});
    stands = sender != destinations_.end() && sender->second->deferred.contains(token);
  }
  return stands ? ReturnCode::kOk : ReturnCode::kCancelled;
}

void Initiator::EndProbe(const Outbound& probe, ReturnCode code) {
  --probe.destination->probes;
  const auto& parked = probe.destination->parked;
  if (code == ReturnCode::kCancelled) {
    // If it waits no longer, the peer has forgotten it because all went well.
    if (const auto found = parked.find(probe.subject); found != parked.end()) {
      End(*found->second, code);
    }
  } else if (code != ReturnCode::kOk) {
    while (!parked.empty()) End(*parked.begin()->second, code);
  }
}

}  // namespace spraynic::endpoint
