// When to ask again for credit that has not come.
#pragma once

#include <algorithm>

#include "lib/base/nanos.h"

namespace spraynic::uet {

// In a large incast a sender's turn takes many
// round trips, and its requests would use the link that it is waiting for. So it expects each wait
// to be like the last.
class CreditWait {
 public:
  bool IsTooLong(Nanos now) {
    since_ = std::min(since_, now);
    return now - since_ >= patience_;
  }
  void End(Nanos now, Nanos longest) {
    patience_ = since_ == kNever ? 0 : std::min(2 * (now - since_), longest);
    since_ = kNever;
  }

 private:
  Nanos since_ = kNever;
  Nanos patience_ = 0;
};

}  // namespace spraynic::uet
