#include "lib/control/event_log.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace spraynic::control {
namespace {

// A writer that takes this long over one event has been stopped or killed.
constexpr Nanos kWriterPatience = kSecond;

}  // namespace

void EventLog::Add(const mrc_ctl_ev_event& event, int host) {
  const uint64_t number = end_++;
  Slot& slot = slots_[number % kCapacity];
  slot.stamp = 0;
  std::ranges::copy(std::bit_cast<Words>(Record{event, host}), slot.words.begin());
  slot.stamp = number + 1;
  doorbell_.Ring();
}

bool EventLog::Reader::Ready(Nanos now) {
  while (!ready_ && next_ < log_.end()) {
    const Slot& slot = log_.slots_[next_ % kCapacity];
    const bool finished = slot.stamp == next_ + 1;
    Words words;
    std::ranges::copy(slot.words, words.begin());
    const auto [event, host] = std::bit_cast<Record>(words);
    if (const uint64_t end = log_.end(); end - next_ > kCapacity) {
      dropped_ += end - kCapacity - next_;
      next_ = end - kCapacity;
    } else if (finished) {
      if (host_.value_or(host) == host) ready_ = event;
      ++next_;
    } else if (now < give_up_at_) {
      give_up_at_ = std::min(give_up_at_, now + kWriterPatience);
      break;
    } else {
      ++dropped_;
      ++next_;
    }
    give_up_at_ = kNever;
  }
  return ready_.has_value();
}

std::optional<mrc_ctl_ev_event> EventLog::Reader::Take(Nanos now) {
  if (Ready(now)) ready_->drop_count = std::min<uint64_t>(std::exchange(dropped_, 0), UINT32_MAX);
  return std::exchange(ready_, std::nullopt);
}

}  // namespace spraynic::control
