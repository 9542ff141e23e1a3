#include "lib/verbs/completion_channel.h"

#include "lib/base/clock.h"

namespace spraynic::verbs {

bool CompletionChannel::catches_early() const { return early_.IsTrusted(MonotonicNow()); }

void CompletionChannel::OnIdle() {
  if (!events_->empty()) {
    early_.OnAlreadyThere(MonotonicNow());
  } else if (spent_ == 0) {
    if (!device().CatchEarly(early_, [&] { return !events_->empty(); })) device().OnArmed();
    return;
  }
  OnBusy(/*looks_again=*/true);
}

// It has an event to take, or another CQ to arm, before it can wait.
void CompletionChannel::OnBusy(bool looks_again) {
  if (!catches_early() || !(looks_again || spent_ != 0 || !events_->empty())) device().OnArmed();
}

void CompletionChannel::OnTaking() {
  const std::shared_ptr<EventQueue> events = events_;
  device().AwaitEvent([&] { return !events->empty(); }, [&] { return events->blocks(); },
                      catches_early());
}

}  // namespace spraynic::verbs
