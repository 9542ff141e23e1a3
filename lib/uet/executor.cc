#include "lib/uet/executor.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "lib/uet/access.h"

namespace spraynic::uet {
namespace {

constexpr uint32_t kWidestRange = kMaxMpr * kPsnsPerMpr;

bool IsAnySend(Opcode opcode) {
  return opcode == Opcode::kSend || opcode == Opcode::kTaggedSend || IsDeferrable(opcode);
}

bool IsSupported(Opcode opcode) {
  return opcode < Opcode::kSend || IsAnySend(opcode) || opcode == Opcode::kReadyToRestart;
}

// A sender that gives up on a message cannot take back the next ones, so they are barred too.
bool RaisesBar(ReturnCode code) { return IsTransient(code) || code == ReturnCode::kInitiatorError; }

bool IsSpoiled(const uint8_t* ses, const Request::Part& part) {
  return (part.flags & Request::kInitiatorError) != 0 ||
         Request::OpcodeAt(ses) == Opcode::kMessageError;
}

constexpr Response kDefaultResponse{.kind = Response::kDefault};

}  // namespace

Executor::Executor(const Link& link, std::function<void()> on_read)
    : link_(link),
      context_(link.context),
      on_read_(std::move(on_read)),
      replies_(link.context),
      message_{.source = link.channel().remote(), .delivery = link.delivery},
      first_psn_(link.start),
      psn_(link.start - 1) {}

[[gnu::flatten]] const Guarantee* Executor::Take(const Delivered& packet) {
  psn_ = outcome_.psn = packet.psn;
  return TakeShortWrite(packet) ? nullptr : TakeAny(packet);
}

// The commonest small message needs only its checks and its copy. False for any other
// packet, or if a check fails, and TakeAny then starts afresh.
bool Executor::TakeShortWrite(const Delivered& packet) {
  if (open_ || !bars_.empty() || packet.next != Next::kRequest ||
      !Request::IsWholeWriteWithoutHeaderData(packet.ses)) {
    return false;
  }
  ReadFirst(packet);
  Resource* resource = context_.directory.Find(request()).resource;
  if (resource == nullptr || request().length != packet.payload.size() ||
      resource->Admit(message_) != ReturnCode::kOk ||
      !Access(context_.memory, *resource, request()).Write(0, packet.payload, true)) {
    return false;
  }
  resource->OnWritten(message_);
  context_.Count(Counter::kRxPayloadBytes, packet.payload.size());
  context_.Count(Counter::kRxMessages);
  return true;
}

[[gnu::flatten, gnu::noinline]] const Guarantee* Executor::TakeAny(const Delivered& packet) {
  Request::Part part;
  if (packet.next == Next::kRequest) Request::ReadPart(packet.ses, part);
  const bool first = (part.flags & Request::kFirst) != 0;
  const bool continues = open_ && packet.next == Next::kRequest &&
                         Request::MessageIdAt(packet.ses) == request().message_id;
  if (!first && !continues) [[unlikely]] {
    Abandon();
    first_psn_ = packet.psn;
    // The optimised headers belong to the HPC profile.
    response() = {.kind = Response::kPlain,
                  .code = packet.next == Next::kRequest ? ReturnCode::kOperationViolation
                                                        : ReturnCode::kUnsupportedOperation};
    context_.Count(Counter::kDropMalformed);
    return &outcome_;
  }

  bool guaranteed = first && Open(packet);
  if (succeeding()) guaranteed |= Step(packet, part);
  if ((part.flags & Request::kLast) != 0) {
    if (succeeding()) guaranteed |= Close(packet.psn, part.offset);
    open_ = false;
  }
  return guaranteed ? &outcome_ : nullptr;
}

// Makes its message the newest, with the response that it gets if all goes well.
void Executor::ReadFirst(const Delivered& packet) {
  message_.request.Read(packet.ses);
  first_psn_ = packet.psn;
  Response& answer = response();
  answer.kind = Response::kPlain;
  answer.code = ReturnCode::kOk;
  answer.overflow = false;
  answer.generation = request().generation;
  answer.message_id = request().message_id;
  answer.payload_length = 0;
  answer.job = request().job;
  answer.modified_length = request().length;
}

bool Executor::Open(const Delivered& packet) {
  Abandon();
  ReadFirst(packet);
  message_.context = nullptr;
  open_ = true;
  received_ = 0;
  Request::Part part;
  Request::ReadPart(packet.ses, part);
  if (const ReturnCode code = Check(IsSpoiled(packet.ses, part)); code != ReturnCode::kOk) {
    return Refuse(code);
  }
  const Resource::Verdict verdict = entry_.resource->Open(message_);
  if (verdict.code != ReturnCode::kOk) {
    entry_.resource = nullptr;
    return Refuse(verdict.code);
  }
  Response& answer = response();
  answer.overflow = verdict.overflow;
  answer.modified_length = std::min(verdict.accepted, request().length);
  return verdict.overflow || answer.modified_length != request().length;
}

// Sets `entry_` if the resource is to hear of the message.
ReturnCode Executor::Check(bool spoiled) {
  entry_.resource = nullptr;
  if (!bars_.empty() && IsBarred()) return ReturnCode::kBadGeneration;
  if (spoiled) return ReturnCode::kInitiatorError;
  const Directory::Entry& found = context_.directory.Find(request());
  if (found.resource == nullptr) return context_.directory.WhyNotFound(request());
  if (const ReturnCode code = found.resource->Admit(message_); code != ReturnCode::kOk) return code;
  entry_ = found;
  removals_ = context_.directory.removals();
  if (!IsSupported(request().opcode)) return ReturnCode::kUnsupportedOperation;
  if (!IsRemoteAccess(request().opcode)) return ReturnCode::kOk;
  return Access(context_.memory, *entry_.resource, request()).Check();
}

bool Executor::StillRegistered() {
  if (removals_ == context_.directory.removals()) [[likely]]
    return entry_.resource != nullptr;
  removals_ = context_.directory.removals();
  if (context_.directory.Find(request()).serial != entry_.serial) entry_.resource = nullptr;
  return entry_.resource != nullptr;
}

bool Executor::Step(const Delivered& packet, const Request::Part& part) {
  if (!StillRegistered()) return Refuse(ReturnCode::kDisabled);
  if (IsSpoiled(packet.ses, part)) return Refuse(ReturnCode::kInitiatorError);
  if (request().opcode == Opcode::kWrite) received_ += packet.placed;
  const ReturnCode code = packet.placed != 0 ? ReturnCode::kOk : Apply(part, packet.payload);
  return code != ReturnCode::kOk && Refuse(code);
}

ReturnCode Executor::Apply(const Request::Part& part, Bytes payload) {
  const Opcode opcode = request().opcode;
  const uint64_t end = uint64_t{part.offset} + payload.size();
  if (end > request().length || (!CarriesData(opcode) && !payload.empty())) {
    return ReturnCode::kTooLong;
  }
  const bool last = (part.flags & Request::kLast) != 0;
  const Access access(context_.memory, *entry_.resource, request());
  ReturnCode code = ReturnCode::kOk;
  if (opcode == Opcode::kWrite) {
    if (!access.Write(part.offset, payload, last)) code = ReturnCode::kBadKey;
  } else if (IsAtomic(opcode)) {
    code = access.Update(part.offset, payload, outcome_.data.data());
  } else if (const uint32_t wanted = response().modified_length;
             part.offset < wanted && !payload.empty() && opcode != Opcode::kNoOp) {
    const Bytes kept = payload.first(std::min<size_t>(payload.size(), wanted - part.offset));
    if (!entry_.resource->Place(message_, part.offset, kept, last)) code = ReturnCode::kHostFailure;
  }
  if (code != ReturnCode::kOk) return code;
  received_ += payload.size();
  context_.Count(Counter::kRxPayloadBytes, payload.size());
  return code;
}

// `offset` is that of the last packet.
bool Executor::Close(Psn psn, uint32_t offset) {
  const Opcode opcode = request().opcode;
  const uint32_t length = request().length;
  const bool deferred = IsDeferrable(opcode) && response().modified_length == 0;
  if (CarriesData(opcode) && !deferred && received_ != length) {
    return Refuse(ReturnCode::kOperationViolation);
  }
  uint32_t fetched = opcode == Opcode::kFetchingAtomic ? SizeOf(request().atomic_type) : 0;
  const bool short_read = opcode == Opcode::kRead && length <= kMaxAckData;
  if (short_read && length != 0) {
    const uint8_t* data = Access(context_.memory, *entry_.resource, request()).Locate(0, length);
    if (data == nullptr || !context_.memory.Load(outcome_.data.data(), data, length)) {
      return Refuse(ReturnCode::kBadKey);
    }
    fetched = length;
  }
  const Directory::Entry entry = std::exchange(entry_, {});
  if (const ReturnCode code = entry.resource->Close(message_); code != ReturnCode::kOk) {
    return Refuse(code);
  }
  context_.Count(Counter::kRxMessages);

  if (opcode == Opcode::kRead && !short_read) {
    // The data goes back in pieces as long as those that were asked for.
    const uint32_t piece = psn == first_psn_ ? kMaxPathMtu : offset / (psn - first_psn_);
    replies_.Add(request(), entry.serial, std::min(piece, link_.channel().mtu()));
    on_read_();
  }
  if (fetched == 0) return false;
  response().kind = Response::kWithData;
  response().generation = 0;
  response().payload_length = response().modified_length = fetched;
  return true;
}

[[gnu::noinline]] bool Executor::Refuse(ReturnCode code) {
  if (Resource* resource = std::exchange(entry_.resource, nullptr)) resource->Fail(message_, code);
  response().code = code;
  response().modified_length = 0;
  if (RaisesBar(code)) RaiseBar();
  const bool denied = code == ReturnCode::kBadKey || code == ReturnCode::kBadAddress ||
                      code == ReturnCode::kPermissionViolation || code == ReturnCode::kBadJob;
  if (denied) context_.Count(Counter::kAccessErrors);
  context_.Count(IsNotReady(code) ? Counter::kTxNotReady : Counter::kTxNaks);
  return true;
}

// The open message will never be finished.
void Executor::Abandon() {
  if (std::exchange(open_, false) && StillRegistered()) {
    std::exchange(entry_.resource, nullptr)->Fail(message_, ReturnCode::kCancelled);
  }
}

[[gnu::noinline]] bool Executor::IsBarred() {
  if (Before(bars_until_, psn_)) bars_ = {};
  const auto found = bars_.find(BarKey());
  return found != bars_.end() && found->second.generation == request().generation &&
         !Before(found->second.until, psn_);
}

void Executor::RaiseBar() {
  if (bars_.size() >= 2 * kWidestRange) {
    absl::erase_if(bars_, [&](const auto& entry) { return Before(entry.second.until, psn_); });
  }
  bars_until_ = psn_ + kWidestRange;
  bars_[BarKey()] = {bars_until_, request().generation};
  response().generation = request().generation + 1;
}

Consumer::Early Executor::TakeEarly(const Delivered& packet) {
  if (packet.next != Next::kRequest) return Early::kHold;
  Request::Part part;
  Request::ReadPart(packet.ses, part);
  const bool of_open_message = open_ && Request::MessageIdAt(packet.ses) == request().message_id;
  if (IsSpoiled(packet.ses, part)) return Early::kHold;
  if (!of_open_message || part.flags != 0) {
    return PlaceAhead(packet, part) ? Early::kPlaced : Early::kHold;
  }
  // The middle of the oldest unfinished message can go in unseen.
  if (!succeeding()) return Early::kDone;
  if (IsAtomic(request().opcode) || !StillRegistered()) return Early::kHold;
  return Apply(part, packet.payload) == ReturnCode::kOk ? Early::kDone : Early::kHold;
}

Consumer::OpenMessage Executor::FindOpenMessage() {
  if (!open_ || !succeeding() || !StillRegistered()) return {};
  const Opcode opcode = request().opcode;
  OpenMessage open{.message_id = request().message_id, .opcode = opcode};
  if (opcode == Opcode::kWrite) {
    open.target = Access(context_.memory, *entry_.resource, request()).Expose();
  } else if (IsAnySend(opcode) && response().modified_length == request().length) {
    open.target = entry_.resource->RoomFor(message_);
  }
  return open;
}

void Executor::OnPlaced(uint32_t bytes, Psn cumulative) {
  received_ += bytes;
  psn_ = cumulative;
  context_.Count(Counter::kRxPayloadBytes, bytes);
}

// Any packet of a write, for a resource that asks for no order.
bool Executor::PlaceAhead(const Delivered& packet, const Request::Part& part) const {
  if (Request::OpcodeAt(packet.ses) != Opcode::kWrite || packet.payload.empty()) return false;
  Inbound early{.source = message_.source, .delivery = message_.delivery};
  early.request.Read(packet.ses);
  const Resource* resource = context_.directory.Find(early.request).resource;
  if (resource == nullptr || resource->spec().ordered ||
      resource->Admit(early) != ReturnCode::kOk ||
      uint64_t{part.offset} + packet.payload.size() > early.request.length) {
    return false;
  }
  const Access access(context_.memory, *resource, early.request);
  if (access.Check() != ReturnCode::kOk || !access.Write(part.offset, packet.payload, false)) {
    return false;
  }
  context_.Count(Counter::kRxPayloadBytes, packet.payload.size());
  return true;
}

// An error, or a fetched value, belongs to the one packet that has the guarantee.
const Response* Executor::ResponseTo(Psn psn) const {
  const bool known = psn - first_psn_ <= psn_ - first_psn_ && succeeding() &&
                     outcome_.response.kind == Response::kPlain;
  return known ? &outcome_.response : &kDefaultResponse;
}

}  // namespace spraynic::uet
