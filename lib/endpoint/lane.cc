#include "lib/endpoint/lane.h"

#include <algorithm>

#include "lib/uet/atomics.h"

namespace spraynic::endpoint {
namespace {

// A response does not say when the target will have room, so the sender asks ever less often.
constexpr Nanos kShortestPause = 10 * kMicrosecond;
constexpr Nanos kLongestPause = 2 * kMillisecond;
// How long an endpoint may take to appear, or to be enabled, at a NIC that is there.
constexpr Nanos kStartingTime = kSecond;
// A send that is deferred goes in vain until the answer comes, which can be a whole window. Peers
// that were late once tend to be again, so the next few long ones each spend a round trip on
// asking.
constexpr uint8_t kDoubtsPerDeferral = 8;

bool IsLongSend(const uet::Request& request) {
  return IsDeferrable(request.opcode) && request.length >= kShortestStoppedSend;
}

Outbound& OutboundOf(const uet::Message& message) {
  return *reinterpret_cast<Outbound*>(message.ticket);
}

}  // namespace

Outbound* Lane::Pop() {
  if (!refused_.empty()) [[unlikely]] {
    waiting_.insert(waiting_.begin(), refused_.begin(), refused_.end());
    refused_.clear();
  }
  if (waiting_.empty()) return nullptr;
  Outbound* next = waiting_.front();
  waiting_.pop_front();
  return next;
}

void Lane::Begin(uet::Message& message) {
  const Outbound* next = Pop();
  message.ticket = reinterpret_cast<uintptr_t>(next);
  message.request = next->request;
  Address(message);
  if (doubts_ != 0 && IsLongSend(message.request)) {
    message.doubtful = true;
    --doubts_;
  }
}

const uint8_t* Lane::Read(const uet::Message& message, uint32_t offset, uint32_t size,
                          TxBurst& burst) {
  const Outbound& outbound = OutboundOf(message);
  if (outbound.copied) return &outbound.copy[offset];
  if (const uint8_t* whole = outbound.local.Find(offset, size)) return whole;
  uint8_t* scratch = burst.Scratch();
  outbound.local.Gather(offset, {scratch, size});
  return scratch;
}

bool Lane::InOnePiece(const uet::Message& message, uint32_t offset, uint32_t size) {
  const Outbound& outbound = OutboundOf(message);
  return outbound.copied || outbound.local.Find(offset, size) != nullptr;
}

bool Lane::Write(const uet::Message& message, uint32_t offset, Bytes data) {
  const Segments& local = OutboundOf(message).local;
  local.Scatter(offset, data);
  if (IsAtomic(message.request.opcode)) {
    uet::ReverseElements(message.request.atomic_type, {local.start(), local.size()});
  }
  return true;
}

void Lane::Finish(const uet::Message& message) {
  if (message.code == ReturnCode::kOk) [[likely]] {
    ++allowance_;
    pause_ = 0;
    absent_ = false;
    if (message.overflow && IsLongSend(message.request)) doubts_ = kDoubtsPerDeferral;
  }
  listener_.OnSent(OutboundOf(message), message);
}

void Lane::Retry(const uet::Message& message) { refused_.push_back(&OutboundOf(message)); }

std::optional<Nanos> Lane::RetryDelay(ReturnCode code, Nanos refused_for) {
  if (code == ReturnCode::kBadGeneration) {
    if (refused_for >= spec().retry.patience) return std::nullopt;
    return std::min(refused_for, kLongestPause);
  }
  allowance_ = 1;
  if (!uet::IsNotReady(code)) {
    absent_ |= refused_for >= kStartingTime;
    if (absent_) return std::nullopt;
  }
  pause_ = std::clamp(2 * pause_, kShortestPause, kLongestPause);
  return pause_;
}

}  // namespace spraynic::endpoint
