#include "lib/provider/reporter.h"

namespace spraynic::provider {
namespace {

using endpoint::Header;
using endpoint::Label;
using uet::ReturnCode;

int ErrorOf(ReturnCode code) {
  switch (code) {
    case ReturnCode::kBadKey:
      return FI_EKEYREJECTED;
    case ReturnCode::kBadJob:
    case ReturnCode::kBadAddress:
    case ReturnCode::kPermissionViolation:
      return FI_EACCES;
    case ReturnCode::kBadPid:
    case ReturnCode::kBadIndex:
    case ReturnCode::kDisabled:
      return FI_ECONNREFUSED;
    case ReturnCode::kUndeliverable:
      return FI_EHOSTUNREACH;
    case ReturnCode::kTooLong:
    case ReturnCode::kUnsupportedSize:
      return FI_EMSGSIZE;
    case ReturnCode::kUnsupportedOperation:
    case ReturnCode::kAtomicUnsupportedOperation:
    case ReturnCode::kAtomicUnsupportedType:
      return FI_EOPNOTSUPP;
    case ReturnCode::kAtomicUnsupportedSize:
    case ReturnCode::kAtomicUnaligned:
      return FI_EINVAL;
    case ReturnCode::kDropped:
      return FI_ECANCELED;
    default:
      return FI_EIO;
  }
}

fi_cq_tagged_entry EntryOf(const Label& label, const Header& header) {
  return {.op_context = label.context,
          .flags = (label.flags & ~kLabelFlags) | (header.data ? FI_REMOTE_CQ_DATA : 0),
          .len = header.length,
          .data = header.data.value_or(0),
          .tag = header.tag};
}

fi_cq_err_entry AsError(const fi_cq_tagged_entry& entry, int error, ReturnCode code) {
  return {.op_context = entry.op_context,
          .flags = entry.flags,
          .len = entry.len,
          .buf = entry.buf,
          .data = entry.data,
          .tag = entry.tag,
          .err = error,
          .prov_errno = static_cast<int>(code)};
}

int Misbound(absl::string_view reason) { return Refuse("fi_ep_bind", FI_EINVAL, reason); }

}  // namespace

int Reporter::Bind(fid_t object, uint64_t flags) {
  const auto ours = [&](const auto* other) {
    return other != nullptr && &other->domain() == &domain_;
  };
  if (const auto* queue = FiCompletionQueue::As(object); ours(queue))
    return BindQueue(*queue, flags);
  if (const auto* counter = FiCounter::As(object); ours(counter))
    return BindCounter(*counter, flags);
  if (const auto* addresses = FiAddressVector::As(object); ours(addresses)) {
    if (addresses_ != nullptr) return Misbound("the endpoint has an address vector already");
    addresses_ = addresses->Hold();
    return 0;
  }
  const FiEventQueue* events = FiEventQueue::As(object);
  if (events == nullptr) return Misbound("give a queue, counter or address vector of the domain");
  events_ = events->Hold();
  return 0;
}

int Reporter::BindQueue(const FiCompletionQueue& queue, uint64_t flags) {
  const bool transmits = (flags & FI_TRANSMIT) != 0, receives = (flags & FI_RECV) != 0;
  if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0 ||
      !(transmits || receives)) {
    return -FI_EBADFLAGS;
  }
  if ((transmits && transmit_.queue != nullptr) || (receives && receive_.queue != nullptr)) {
    return Misbound("the endpoint has a completion queue for that direction already");
  }
  const Side side{queue.Hold(), (flags & FI_SELECTIVE_COMPLETION) != 0};
  if (transmits) transmit_ = side;
  if (receives) receive_ = side;
  return 0;
}

int Reporter::BindCounter(const FiCounter& counter, uint64_t flags) {
  if ((flags & counted_) != 0) return Misbound("the endpoint has a counter for that already");
  uint64_t unknown = flags;
  for (const uint64_t event : kEvents) unknown &= ~event;
  if (unknown != 0) return -FI_EBADFLAGS;
  for (size_t i = 0; i < kEvents.size(); ++i) {
    if ((flags & kEvents[i]) != 0) counters_[i] = counter.Hold();
  }
  counted_ |= flags;
  return 0;
}

void Reporter::Count(uint64_t flags, bool succeeded) const {
  for (size_t i = 0; (flags & counted_) != 0; flags &= ~kEvents[i++]) {
    if ((flags & counted_ & kEvents[i]) == 0) continue;
    counters_[i]->Count(succeeded ? FiCounter::kSuccesses : FiCounter::kErrors);
  }
}

void Reporter::PushReceived(const fi_cq_tagged_entry& entry, const Header& header) const {
  const bool wanted = (caps_ & FI_SOURCE) != 0;
  receive_.queue->Push(entry,
                       wanted ? addresses_->IndexOf(header.source.identity()) : FI_ADDR_NOTAVAIL);
}

void Reporter::OnEnded(const Label& label, ReturnCode code) {
  if ((label.flags & FI_INJECT) != 0) --injected_;
  Count(label.flags, code == ReturnCode::kOk);
  if (transmit_.queue == nullptr) return;
  const fi_cq_tagged_entry entry{.op_context = label.context, .flags = label.flags & ~kLabelFlags};
  if (code != ReturnCode::kOk)
    return transmit_.queue->PushError(AsError(entry, ErrorOf(code), code));
  if ((label.flags & FI_COMPLETION) != 0) transmit_.queue->Push(entry, FI_ADDR_NOTAVAIL);
}

void Reporter::OnReceived(const endpoint::Receipt& receipt) {
  const uint64_t flags = receipt.label.flags;
  const bool discarded = (flags & FI_DISCARD) != 0;
  const bool succeeded =
      receipt.code == ReturnCode::kOk && (receipt.kept == receipt.header.length || discarded);
  Count(FI_RECV, succeeded);
  if (receive_.queue == nullptr) return;

  fi_cq_tagged_entry entry = EntryOf(receipt.label, receipt.header);
  entry.buf = receipt.start;
  if (receipt.released) entry.flags |= flags & FI_MULTI_RECV;
  if (succeeded) [[likely]] {
    // A program must learn that it has its buffer back, however selective it is.
    const bool wanted = (flags & FI_COMPLETION) != 0 || (entry.flags & FI_MULTI_RECV) != 0;
    if (wanted) PushReceived(entry, receipt.header);
    return;
  }
  entry.len = receipt.kept;
  if (receipt.code != ReturnCode::kOk) {
    return receive_.queue->PushError(AsError(entry, ErrorOf(receipt.code), receipt.code));
  }
  fi_cq_err_entry truncated = AsError(entry, FI_ETRUNC, ReturnCode::kTooLong);
  truncated.olen = receipt.header.length - receipt.kept;
  receive_.queue->PushError(truncated);
}

void Reporter::OnPeeked(const Label& label, const Header* header) {
  if (receive_.queue == nullptr) return;
  if (header != nullptr) return PushReceived(EntryOf(label, *header), *header);
  receive_.queue->PushError(AsError(EntryOf(label, {}), FI_ENOMSG, ReturnCode::kNoMatch));
}

void Reporter::OnAccessed(const uet::Request& request, const Header& header) {
  const bool fetches =
      request.opcode == uet::Opcode::kRead || request.opcode == uet::Opcode::kFetchingAtomic;
  const uint64_t event = fetches ? FI_REMOTE_READ : FI_REMOTE_WRITE;
  Count(event, true);
  const bool changes =
      request.opcode != uet::Opcode::kRead && request.atomic_op != uet::AtomicOp::kRead;
  const auto& region_counters = domain_.region_counters();
  if (changes && !region_counters.empty()) {
    const auto found = region_counters.find(request.match_bits & ~uet::kIdempotentKey);
    if (found != region_counters.end()) found->second->Count(FiCounter::kSuccesses);
  }
  if (!header.data || receive_.queue == nullptr) return;
  const uint64_t kind = IsAtomic(request.opcode) ? FI_ATOMIC : FI_RMA;
  PushReceived(EntryOf({.flags = kind | event}, header), header);
}

}  // namespace spraynic::provider
