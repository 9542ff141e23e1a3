#include "lib/runtime/alarm.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <array>

#include "lib/base/uncancellable.h"

namespace spraynic {

Alarm::Alarm()
    : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)),
      bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

bool Alarm::SleepUntil(Nanos until) {
  if (State awake = State::kAwake; state_.compare_exchange_strong(awake, State::kAsleep)) {
    MoveTo(until);
    std::array<pollfd, 2> causes = {{{timer_.get(), POLLIN}, {bell_.get(), POLLIN}}};
    // A process that had no descriptors to spare still wakes, every millisecond.
    poll(causes.data(), causes.size(), timer_.get() < 0 ? 1 : -1);
    if (eventfd_t rings = 0; causes[1].revents != 0) eventfd_read(bell_.get(), &rings);
  }
  return state_.exchange(State::kAwake) == State::kRung;
}

void Alarm::MoveTo(Nanos until) const {
  const itimerspec once{.it_value = {.tv_sec = until / kSecond, .tv_nsec = until % kSecond}};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
}

void Alarm::Ring() {
  if (state_.exchange(State::kRung) != State::kAsleep) return;
  const Uncancellable uncancellable;
  eventfd_write(bell_.get(), 1);
}

}  // namespace spraynic
