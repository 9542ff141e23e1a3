#include "lib/uet/flow.h"

#include <utility>

namespace spraynic::uet {
namespace {

// With every PDC in use, one is freed when a flow ends or a peer closes.
constexpr Nanos kNoPdcRetry = kMillisecond;

}  // namespace

Flow::~Flow() {
  if (in_line_ || !drained()) pdc()->Withdraw(*this);
}

void Flow::Enlist() {
  Pdc* const former = pdc();
  if (!drained()) {
    // Another PDC would not keep the order, so it waits for this one to end its messages.
    if (former != nullptr && former->accepts_flows()) former->Enlist(*this, spec_.retry);
    return;
  }
  Pdc* chosen =
      engine_.pdcs().Choose({spec_.address, spec_.number, spec_.delivery, NextIsShort(), former});
  if (chosen == nullptr) {
    halted_ = true;
    resume_at_ = kNever;
    return engine_.node().scheduler.Touch(*this);
  }
  if (chosen != former) pdc_ = chosen->handle();
  chosen->Enlist(*this, spec_.retry);
}

void Flow::OnEnd(const Message& message, Nanos now) {
  engine_.node().scheduler.Touch(*this);
  if (message.code == ReturnCode::kOk) [[likely]] {
    refused_since_ = kNever;
    return Finish(message);
  }
  if (message.next_generation != message.request.generation) generation_ = message.next_generation;
  // One that we spoiled must not end before a refused one that is ahead of it.
  if (retrying_ && message.code == ReturnCode::kInitiatorError) return Retry(message);
  // A PDC that TSS has just renumbered is ready now, and would be closed if it were left idle.
  const bool renumbered = !retrying_ && message.code == ReturnCode::kBadGeneration &&
                          message.next_generation == message.request.generation && pdc() != nullptr;
  if (!IsTransient(message.code) || !ShouldRetry(message.code, now)) return Finish(message);
  if (renumbered) resume_at_ = now;
  Retry(message);
}

bool Flow::OnSuccesses(const Message& first, uint32_t count) {
  if (!FinishAll(first, count)) return false;
  engine_.node().scheduler.Touch(*this);
  refused_since_ = kNever;
  return true;
}

bool Flow::ShouldRetry(ReturnCode code, Nanos now) {
  if (retrying_) return true;
  if (refused_since_ == kNever || IsNotReady(code)) {
    refused_since_ = now;
  } else if (const Nanos late = now - spec_.retry.base(); late > resume_at_) {
    // A try counts for at most one timeout. The rest was silence, or this process did not run.
    refused_since_ += late - resume_at_;
  }
  const std::optional<Nanos> delay = RetryDelay(code, now - refused_since_);
  if (!delay || IsNotReady(code)) refused_since_ = kNever;
  if (delay) resume_at_ = now + *delay;
  retrying_ = delay.has_value();
  return retrying_;
}

void Flow::FinishBurst(Nanos now) {
  if (halted_) [[unlikely]] {
    if (resume_at_ == kNever) resume_at_ = now + kNoPdcRetry;
    if (!drained() || now < resume_at_) return;
    halted_ = retrying_ = false;
  }
  Wake();
}

}  // namespace spraynic::uet
