#include "lib/runtime/alarm.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>

#include "lib/base/uncancellable.h"

namespace spraynic {

Alarm::Alarm()
    : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)),
      bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

Alarm::~Alarm() {
  close(timer_);
  close(bell_);
}

bool Alarm::SleepUntil(Nanos until) {
  if (state_.exchange(State::kAsleep) != State::kRung) {
    MoveTo(until);
    std::array<pollfd, 2> causes = {{{timer_, POLLIN}, {bell_, POLLIN}}};
    // A process that had no descriptors to spare still wakes, every millisecond.
    poll(causes.data(), causes.size(), timer_ < 0 ? 1 : -1);
    if (eventfd_t rings = 0; causes[1].revents != 0) eventfd_read(bell_, &rings);
    return state_.exchange(State::kAwake) == State::kRung;
  }
  state_ = State::kAwake;
  return true;
}

void Alarm::MoveTo(Nanos until) const {
  const itimerspec once{.it_value = {.tv_sec = until / kSecond, .tv_nsec = until % kSecond}};
  timerfd_settime(timer_, TFD_TIMER_ABSTIME, &once, nullptr);
}

void Alarm::Ring() {
  if (state_.exchange(State::kRung) != State::kAsleep) return;
  const Uncancellable uncancellable;
  eventfd_write(bell_, 1);
}

}  // namespace spraynic
