// The rings from which a member reads, one for each source.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drivers/local/delay_line.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/ring_files.h"

namespace spraynic {

class Inbox {
 public:
  Inbox(const LocalFabric& fabric, FabricCounters& counters);

  // As the methods of Driver.
  size_t Receive(std::span<RxFrame> frames, Nanos now);
  void Release();

  // When Receive will next have work, if no more is sent.
  Nanos NextWork(Nanos now);

  // Makes the next Receive look for new rings, and for members that have gone.
  void ScheduleReview() { review_due_ = true; }

 private:
  bool NeedsReview() const {
    return review_due_ || offers_seen_ != seat_.rings_offered.load(std::memory_order_acquire);
  }
  void Review();
  size_t Read(RingReader& ring, std::span<RxFrame> frames, Nanos now);
  void Hold(const RxFrame& frame);

  const LocalFabric& fabric_;
  FabricCounters& counters_;
  const Seat& seat_;
  std::vector<IncomingRing> sources_;
  size_t next_source_ = 0;
  DelayLine delayed_;
  Nanos latest_read_ = 0;  // The latest arrival among frames read in place.
  uint32_t offers_seen_ = 0;
  bool review_due_ = true;
  bool warned_ = false;
};

}  // namespace spraynic
