// The receiving half of a PDC: takes each request exactly once, and in the order of its PSN.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "lib/transport/gap_watch.h"
#include "lib/transport/out_of_order_tracker.h"
#include "lib/transport/reorder_buffer.h"
#include "lib/transport/rx_burst.h"
#include "lib/uet/acknowledger.h"

namespace spraynic::uet {

class Receiver {
 public:
  Receiver(const Link& link, Consumer& consumer);
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
  ~Receiver();

  const OutOfOrderTracker& tracker() const { return tracker_; }
  Acknowledger& acknowledger() { return acknowledger_; }

  // A request, or a control packet that has a PSN of its own. True if it was new.
  bool OnRequest(const Received& received, Nanos now);
  // The same for the requests that follow `received` in the burst, while they are like it. It
  // is whole, in the PDC's mode and not encrypted.
  void OnAlike(Received& received, RxBurst& burst, Nanos now);
  void OnAckRequest(const Received& received, Nanos now);
  void OnCreditTarget(const Received& received);

 private:
  using Arrival = OutOfOrderTracker::Arrival;

  // What is kept of an early packet, beside any payload.
  struct Note {
    std::array<uint8_t, Request::kSize + Request::kAtomicSize> ses;
    uint32_t placed;
    Next next;
  };

  void Deliver(const Consumer::Delivered& packet, Nanos now) {
    if (packet.next == Next::kNone) return;
    if (const Guarantee* guarantee = consumer_.Take(packet)) acknowledger_.Keep(*guarantee, now);
  }

  // receiver_runs.cc
  void TakePlainRun(const Received& received, RxBurst& burst, Nanos now);
  void TakeWholeMessages(const Packet& model, RxBurst& burst, Nanos now);
  void PlaceMiddles(const Packet& model, RxBurst& burst);

  // receiver.cc
  void TakeInOrder(const Received& received, Nanos now);
  bool TakeEarly(const Received& received);
  void DeliverHeld(Nanos now);
  void Refuse(const Received& received, NackCode code, Counter counter);

  const Link& link_;
  Consumer& consumer_;
  OutOfOrderTracker tracker_;
  std::shared_ptr<CreditAccount> account_;
  Acknowledger acknowledger_;
  ReorderBuffer<Note> held_;
  GapWatch gap_;
};

}  // namespace spraynic::uet
