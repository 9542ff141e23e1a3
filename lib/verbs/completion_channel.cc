#include "lib/verbs/completion_channel.h"

#include "lib/base/clock.h"
#include "lib/runtime/waking.h"

namespace spraynic::verbs {

void CompletionChannel::Raise(ibv_cq& cq, EventSource& source) {
  ++spent_;
  if (Waking::is_put_off()) early_.OnRaisedByHelper(MonotonicNow());
  events_->Push({.element = {.cq = &cq}}, source, EventQueue::Timing::kWhenUnlocked);
}

void CompletionChannel::OnIdle() {
  // It has an event to take, or is likely to arm another CQ, before it waits.
  if (spent_ != 0 || !events_->empty()) return OnBusy();
  if (!device().CatchEarly(early_, [&] { return !events_->empty(); })) device().OnArmed();
}

void CompletionChannel::OnBusy() {
  if (!early_.SparesHelper()) device().OnArmed();
}

void CompletionChannel::OnTaking() {
  const std::shared_ptr<EventQueue> events = events_;
  device().AwaitEvent([&] { return !events->empty(); }, [&] { return events->blocks(); },
                      early_.SparesHelper());
}

}  // namespace spraynic::verbs
