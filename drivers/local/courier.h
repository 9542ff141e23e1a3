// The sending half of the local driver: walks frames through the switches, and writes each into the
// ring of the member that it reaches.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "drivers/local/local_fabric.h"
#include "drivers/local/outbox.h"
#include "lib/fabric/clear_walker.h"
#include "lib/fabric/forwarder.h"
#include "lib/fabric/host_ports.h"
#include "lib/fabric/impairer.h"

namespace spraynic {

class Courier {
 public:
  // See Forwarder for `host_delay`.
  Courier(LocalFabric& fabric, const HostPorts& ports, Outbox& outbox, Nanos host_delay,
          uint64_t seed);

  // As Driver::Transmit.
  size_t Carry(std::span<TxFrame> frames, Nanos now);

 private:
  // Frames in a row that have one next hop, and parts of the same sizes. All are walked before any
  // is copied, so that the switches' narrow stores to a header have drained by the time that wide
  // loads read it.
  using Train = std::span<TxFrame>;
  static constexpr size_t kLongestTrain = 32;

  // A wired frame crosses only its host's link.
  enum class Cast : uint8_t { kUnicast, kMulticast, kWired };

  // A frame on its way, and then at the end of its path.
  struct Walked {
    TxFrame* frame;
    FrameView view;
    Nanos arrival;
    uint32_t header_crc;
    NextHop member;
    uint8_t port;
  };

  void CarryTrains(std::span<TxFrame> frames, Nanos now);

  // Across a clear fabric. The two that walk note each frame's port of arrival, and return how many
  // came whole to the host that they are for. They leave the next frame, if any, at `astray`.
  void CarryClear(Train train, Nanos now);
  size_t WalkByUsids(Train train, Hop& astray);
  size_t WalkByAddress(Train train, FrameView& view, Hop& astray);
  void DeliverWhole(Train train, Nanos now);
  void DeliverTogether(Train train, size_t begin, Nanos now);
  Walked WalkedWhole(Train train, size_t index, Nanos now) const;

  // Across any fabric. The two that walk return false if the frame is lost.
  void CarryEach(Train train, Cast cast, Nanos now);
  void CarryCopies(const TxFrame& frame, Nanos now);
  bool Walk(TxFrame& frame, Cast cast, Nanos now, Walked& walked);
  bool WalkOn(Hop hop, Cast cast, Nanos now, Walked& walked);
  void DeliverAll(std::span<Walked> walked);
  void Deliver(Walked& walked, const Fate& fate);
  uint8_t* Reserve(const Walked& walked, bool delayed);

  const LocalFabric& fabric_;
  const HostPorts ports_;
  Outbox& outbox_;
  const uint32_t host_;
  const bool shaped_;
  const bool wired_;
  const SeatCounters counters_;
  Forwarder forwarder_;
  ClearWalker walker_;
  Impairer impairer_;

  size_t refused_ = 0;               // For want of a port or of ring space, during this Carry.
  Stores stores_ = Stores::kCached;  // Of this Carry's long payloads.
  // Of the train that is crossing a clear fabric.
  std::array<uint32_t, kLongestTrain> header_crcs_;
  std::array<uint8_t, kLongestTrain> arrival_ports_;
};

}  // namespace spraynic
