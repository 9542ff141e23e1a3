// The frames that wait for one link of a switch, in three classes.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "lib/fabric/congestion.h"
#include "lib/fabric/frame_view.h"
#include "lib/fabric/route_table.h"

namespace spraynic {

struct SwitchLink;

// A frame on its way through a switch or a topology.
struct Transit {
  FrameView frame{};
  SwitchLink* came_by = nullptr;  // Whose sender PFC would pause.
  uint16_t first_port = 0;        // Where it came in, and so where an ICMP error goes.
  Via via = via::kPeer;
  // If the caller keeps the frame's bytes in place until it arrives, the caller's name for them.
  std::optional<uint32_t> loan;
};

// A copy of a frame that must wait.
struct Parcel {
  Transit transit;
  std::vector<uint8_t> storage;
  uint32_t charge = 0;    // Its size in whole cells, as bytes.
  bool impaired = false;  // Whether its fate has been decided.
  QueueClass queue_class = QueueClass::kData;
};

// Control goes first. Trimmed frames come next, but take only a quarter of the link while data is
// waiting, or they could crowd out the very frames that they ask for (UET 1.0 §4.1).
class EgressQueue {
 public:
  uint64_t depth(QueueClass queue_class) const { return Of(queue_class).bytes; }
  uint64_t depth() const { return classes_[0].bytes + classes_[1].bytes + classes_[2].bytes; }

  void Push(Parcel* parcel) {
    Fifo& fifo = Of(parcel->queue_class);
    fifo.parcels.push_back(parcel);
    fifo.bytes += parcel->charge;
  }

  // Null if nothing may go.
  Parcel* Pop(bool data_paused) {
    if (depth(QueueClass::kControl) != 0) return PopFrom(QueueClass::kControl);
    const bool trimmed = depth(QueueClass::kTrimmed) != 0;
    const bool data = depth(QueueClass::kData) != 0 && !data_paused;
    if (trimmed && data) return PopInTurn();
    if (!trimmed && !data) return nullptr;
    return PopFrom(trimmed ? QueueClass::kTrimmed : QueueClass::kData);
  }

 private:
  static constexpr int64_t kDataBytesPerTrimmedByte = 3;

  struct Fifo {
    std::deque<Parcel*> parcels;
    uint64_t bytes = 0;
  };

  Fifo& Of(QueueClass queue_class) { return classes_[static_cast<size_t>(queue_class)]; }
  const Fifo& Of(QueueClass queue_class) const {
    return classes_[static_cast<size_t>(queue_class)];
  }

  Parcel* PopFrom(QueueClass queue_class) {
    Fifo& fifo = Of(queue_class);
    Parcel* parcel = fifo.parcels.front();
    fifo.parcels.pop_front();
    fifo.bytes -= parcel->charge;
    return parcel;
  }

  Parcel* PopInTurn() {
    const bool data = owed_to_data_ > 0;
    Parcel* parcel = PopFrom(data ? QueueClass::kData : QueueClass::kTrimmed);
    owed_to_data_ += parcel->transit.frame.size * (data ? -1 : kDataBytesPerTrimmedByte);
    return parcel;
  }

  std::array<Fifo, 3> classes_;
  int64_t owed_to_data_ = 0;
};

}  // namespace spraynic
