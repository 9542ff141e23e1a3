// Tells a member when to look again at who is attached.
#pragma once

#include <cstdint>

#include "drivers/local/inbox.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/outbox.h"

namespace spraynic {

class MembershipWatch {
 public:
  void Follow(const LocalFabric& fabric, Outbox& outbox, Inbox& inbox, Nanos now) {
    const uint32_t membership = fabric.membership();
    if (membership == membership_ && now < next_review_) [[likely]]
      return;
    membership_ = membership;
    next_review_ = now + kReviewPeriod;
    outbox.ReviewPeers();
    inbox.ScheduleReview();
  }

 private:
  // How often to look for peers that were killed, and to try again for memory.
  static constexpr Nanos kReviewPeriod = 500 * kMillisecond;

  uint32_t membership_ = 0;
  Nanos next_review_ = 0;
};

}  // namespace spraynic
