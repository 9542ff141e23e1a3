#include "lib/endpoint/target.h"

#include <algorithm>
#include <utility>

#include "lib/uet/access.h"

namespace spraynic::endpoint {
namespace {

using uet::Inbound;
using uet::Request;

// The sender tries again later, and meanwhile nothing that it sent after overtakes the message.
constexpr ReturnCode kNoRoom = ReturnCode::kDisabledGeneration;

bool IsTagged(Opcode opcode) {
  return opcode == Opcode::kTaggedSend || opcode == Opcode::kDeferrableTaggedSend;
}

Header HeaderOf(const Inbound& message) {
  const Request& request = message.request;
  Header header{.source = {message.source, request.initiator}, .length = request.length};
  if (IsTagged(request.opcode)) header.tag = request.match_bits;
  if (request.Has(Request::kHeaderData)) header.data = request.header_data;
  return header;
}

Arrival* ArrivalOf(const Inbound& message) { return static_cast<Arrival*>(message.context); }

}  // namespace

Target::Target(const EndpointConfig& config, uint32_t number, const MemoryTable& memory,
               Counters& counters, Initiator& initiator, Observer& observer)
    : Resource({.number = number,
                .job = config.job,
                .relative = config.relative,
                .domain = config.domain,
                .ordered = config.ordered_access}),
      config_(config),
      memory_(memory),
      counters_(counters),
      initiator_(initiator),
      observer_(observer) {}

Posted& Target::NewPosted(const Receive& receive) { return posted_.Take() = {receive}; }

Arrival& Target::NewArrival(const Header& header, bool tagged) {
  return arrivals_.Take() = {.header = header, .tagged = tagged};
}

Refusal Target::Post(const Receive& receive) {
  if (posted_.in_use() == kMostReceives) return Refusal::kFull;
  Queues& queues = queues_[receive.selector.tagged];
  Posted& posted = NewPosted(receive);
  // The record stays as it is even if a match gives it back, since nothing else takes one.
  while (posted.open) {
    Arrival* arrival = queues.unexpected.Find(receive.selector);
    if (arrival == nullptr) {
      queues.posted.Add(posted);
      break;
    }
    queues.unexpected.Remove(*arrival);
    MatchUnexpected(*arrival, posted);
  }
  return Refusal::kNone;
}

bool Target::Cancel(const void* context) {
  for (Queues& queues : queues_) {
    Posted* posted = queues.posted.FindByContext(context);
    if (posted == nullptr) continue;
    queues.posted.Remove(*posted);
    posted->open = false;
    if (posted->arrivals != 0) return true;
    const Receive& receive = posted->receive;
    observer_.OnReceived({receive.label,
                          ReturnCode::kDropped,
                          {.tag = receive.selector.tag},
                          receive.buffer.start(),
                          0,
                          true});
    posted_.Give(*posted);
    return true;
  }
  return false;
}

const Header* Target::Peek(const Selector& selector) {
  const Arrival* arrival = queues_[selector.tagged].unexpected.Find(selector);
  return arrival != nullptr ? &arrival->header : nullptr;
}

const Header* Target::Claim(const Selector& selector, const void* context) {
  UnexpectedQueue& unexpected = queues_[selector.tagged].unexpected;
  Arrival* arrival = unexpected.Find(selector);
  if (arrival == nullptr || !claims_.try_emplace(context, arrival).second) return nullptr;
  unexpected.Remove(*arrival);
  return &arrival->header;
}

bool Target::TakeClaimed(const Receive& receive) {
  const auto claim = claims_.extract(receive.label.context);
  if (claim.empty()) return false;
  Posted& posted = NewPosted(receive);
  posted.receive.least_room.reset();
  MatchUnexpected(*claim.mapped(), posted);
  return true;
}

void Target::Match(Arrival& arrival, Posted& posted) {
  const Receive& receive = posted.receive;
  arrival.posted = &posted;
  arrival.offset = posted.used;
  arrival.kept = std::min<size_t>(arrival.header.length, receive.buffer.size() - posted.used);
  posted.used += arrival.kept;
  ++posted.arrivals;
  if (arrival.kept == 0) ++discarding_;
  const size_t room = receive.buffer.size() - posted.used;
  posted.open = receive.least_room && room >= *receive.least_room && room != 0;
  if (posted.queued && !posted.open) queues_[arrival.tagged].posted.Remove(posted);
}

void Target::MatchUnexpected(Arrival& arrival, Posted& posted) {
  Match(arrival, posted);
  if (Outbound* ask = std::exchange(arrival.ask, nullptr)) {
    initiator_.AskToRestart(*ask, arrival.kept);
    if (arrival.kept == 0) arrival.outcome = ReturnCode::kOk;
  }
  if (arrival.outcome) Report(arrival);
}

void Target::OnNoRestart(void* context, ReturnCode code) {
  Arrival& arrival = *static_cast<Arrival*>(context);
  arrival.ask = nullptr;
  Conclude(arrival, code);
}

// No more of it will come.
void Target::Conclude(Arrival& arrival, ReturnCode code) {
  arrival.outcome = code;
  if (arrival.posted != nullptr) return Report(arrival);
  if (code == ReturnCode::kOk || !arrival.queued) return;
  queues_[arrival.tagged].unexpected.Remove(arrival);
  Free(arrival);
}

void Target::Report(Arrival& arrival) {
  Posted& posted = *arrival.posted;
  const Segments& buffer = posted.receive.buffer;
  const bool whole = arrival.outcome == ReturnCode::kOk;
  if (whole && arrival.copy != nullptr) {
    buffer.Scatter(arrival.offset, {arrival.copy.get(), arrival.kept});
  }
  if (arrival.kept == 0) --discarding_;
  const bool released = --posted.arrivals == 0 && !posted.open;
  observer_.OnReceived({posted.receive.label, *arrival.outcome, arrival.header,
                        buffer.start() + arrival.offset, whole ? arrival.kept : 0, released});
  if (released) posted_.Give(posted);
  Free(arrival);
}

void Target::Free(Arrival& arrival) {
  unexpected_bytes_ -= arrival.charge;
  spare_bytes_ -= arrival.spare_charge;
  arrival.copy.reset();
  arrivals_.Give(arrival);
}

ReturnCode Target::Admit(const Inbound& message) const {
  if ((message.delivery == uet::Delivery::kUud) != config_.datagram) {
    return ReturnCode::kUnsupportedOperation;
  }
  return enabled_ ? ReturnCode::kOk : ReturnCode::kDisabled;
}

ReturnCode Target::CheckAccess(const Request& request) const {
  if (request.Has(Request::kHeaderData) && !observer_.HasRoom()) return kNoRoom;
  if (request.opcode != Opcode::kFetchingAtomic) return ReturnCode::kOk;
  // Otherwise adding 0 would read a region that may only be written.
  const uint32_t granted =
      memory_.RightsOf(request.match_bits & ~uet::kIdempotentKey, config_.domain).value_or(0);
  return (granted & rights() & IBV_ACCESS_REMOTE_READ) != 0 ? ReturnCode::kOk
                                                            : ReturnCode::kPermissionViolation;
}

uet::Resource::Verdict Target::Open(Inbound& message) {
  const Request& request = message.request;
  if (request.opcode == Opcode::kNoOp) return {initiator_.OnNoOp(message)};
  if (request.opcode == Opcode::kReadyToRestart) return {initiator_.OnReadyToRestart(message)};
  if (uet::IsRemoteAccess(request.opcode)) return {CheckAccess(request)};
  if (!IsDeferrable(request.opcode) || TargetToken(request.buffer_offset) == 0) {
    return OpenSend(message);
  }
  message.context = initiator_.TakeRestart(message);
  return {message.context != nullptr ? ReturnCode::kOk : ReturnCode::kCancelled};
}

uet::Resource::Verdict Target::OpenSend(Inbound& message) {
  if (!observer_.HasRoom()) return {kNoRoom};
  const Header header = HeaderOf(message);
  const bool tagged = IsTagged(message.request.opcode);
  Posted* posted = queues_[tagged].posted.Find(header);
  if (posted == nullptr) return OpenUnexpected(message, header, tagged);
  Arrival& arrival = NewArrival(header, tagged);
  Match(arrival, *posted);
  message.context = &arrival;
  return {.accepted = arrival.kept};
}

// Of a deferrable send. One that asks for delivery may be waiting to hear of its receive, and the
// answer that all of an empty one was kept would say that it was deferred.
bool Target::CanSpare(const Request& send) const {
  return !send.Has(Request::kDeliveryComplete) && send.length != 0 &&
         send.length < kShortestStoppedSend &&
         spare_bytes_ + send.length <= config_.unexpected_memory / kSpareMemoryOneIn;
}

uet::Resource::Verdict Target::OpenUnexpected(Inbound& message, const Header& header, bool tagged) {
  const bool deferrable = IsDeferrable(message.request.opcode);
  const size_t charge = kUnexpectedOverhead + (deferrable ? 0 : header.length);
  if (config_.datagram || charge > config_.unexpected_memory - unexpected_bytes_) return {kNoRoom};

  Arrival& arrival = NewArrival(header, tagged);
  arrival.charge = charge;
  unexpected_bytes_ += charge;
  queues_[tagged].unexpected.Add(arrival);
  counters_.Add(Counter::kRxUnexpected);
  if (deferrable && !CanSpare(message.request)) {
    // What is still on its way of this message is of no more interest.
    arrival.ask =
        &initiator_.Defer(header.source, SenderToken(message.request.buffer_offset), &arrival);
    counters_.Add(Counter::kRxDeferred);
    return {.overflow = true, .accepted = 0};
  }
  if (deferrable) spare_bytes_ += arrival.spare_charge = header.length;
  arrival.copy = std::make_unique_for_overwrite<uint8_t[]>(header.length);
  message.context = &arrival;
  return {.overflow = true};
}

bool Target::Place(const Inbound& message, uint32_t offset, Bytes data, bool /*last*/) {
  const Arrival& arrival = *ArrivalOf(message);
  if (arrival.copy != nullptr) {
    std::ranges::copy(data, &arrival.copy[offset]);
  } else {
    arrival.posted->receive.buffer.Scatter(arrival.offset + offset, data);
  }
  return true;
}

std::span<uint8_t> Target::RoomFor(const Inbound& message) {
  const Arrival* arrival = ArrivalOf(message);
  const uint32_t length = message.request.length;
  if (arrival == nullptr || length == 0) return {};
  if (arrival->copy != nullptr) return {arrival->copy.get(), length};
  uint8_t* start = arrival->posted->receive.buffer.Find(arrival->offset, length);
  return {start, start != nullptr ? length : 0};
}

void Target::OnWritten(const Inbound& message) {
  observer_.OnAccessed(message.request, HeaderOf(message));
}

ReturnCode Target::Close(Inbound& message) {
  if (Arrival* arrival = ArrivalOf(message)) {
    Conclude(*arrival, ReturnCode::kOk);
  } else if (uet::IsRemoteAccess(message.request.opcode)) {
    observer_.OnAccessed(message.request, HeaderOf(message));
  }
  return ReturnCode::kOk;
}

void Target::Fail(Inbound& message, ReturnCode code) {
  if (Arrival* arrival = ArrivalOf(message)) Conclude(*arrival, code);
}

}  // namespace spraynic::endpoint
