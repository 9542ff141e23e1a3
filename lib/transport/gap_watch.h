// Tells the first packet beyond a gap from the rest of the same pass.
#pragma once

#include <optional>

#include "lib/transport/psn.h"

namespace spraynic {

// Go-back-N needs one complaint for each pass over the window. The PSN going back shows that a new
// pass has begun, and that it too has lost the missing packet.
class GapWatch {
 public:
  bool IsNews(Psn beyond_gap) {
    const bool news = !latest_ || !Before(*latest_, beyond_gap);
    latest_ = beyond_gap;
    return news;
  }

  void OnGapClosed() { latest_.reset(); }

 private:
  std::optional<Psn> latest_;
};

}  // namespace spraynic
