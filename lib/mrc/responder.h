// The receiving half of an MRC QP: checks, places and completes Writes (§6.3).
#pragma once

#include <cstdint>
#include <optional>

#include "lib/mrc/acknowledger.h"
#include "lib/mrc/context.h"
#include "lib/transport/out_of_order_tracker.h"
#include "lib/transport/reorder_buffer.h"
#include "lib/transport/rx_burst.h"

namespace spraynic::mrc {

// Payloads may be placed early, but completions and faults always take effect in PSN order. So a
// NAK names the first bad request, and every request before it has succeeded.
class Responder {
 public:
  Responder(Context& context, Psn first_psn);

  const OutOfOrderTracker& tracker() const { return tracker_; }

  // Takes a Write, whole or trimmed, or a packet with an undefined opcode.
  void OnRequest(const Received& received, Nanos now);
  // The same for those that follow a whole one in the burst, while they are like it.
  void OnAlike(Received& received, RxBurst& burst, Nanos now);
  void OnProbe(const Received& received, Nanos now);
  void FinishBurst(Nanos now);

  // The QP has entered the error state. If a request put it there, that refusal is repeated to
  // whatever the peer sends next, in case it was lost.
  void Stop();

 private:
  // One packet's part of a Write.
  struct Step {
    uint64_t address;
    uint32_t rkey;
    uint32_t message_length;
    uint32_t immediate;
    Opcode opcode;
    bool solicited;
    Syndrome verdict;
  };

  struct Refusal {
    Psn psn;
    std::optional<Syndrome> syndrome;  // Unset for a fault of our own: a NACK, not a NAK.
  };

  Step Examine(const Packet& packet) const;
  bool LengthFits(const Step& step, uint32_t payload_size) const;
  uint8_t* TargetOf(const Step& step, Bytes payload) const;
  void Place(uint8_t* target, const Step& step, Bytes payload) const;

  bool MayLeadRun(const Packet& packet) const;
  void PlaceMiddles(const Packet& model, RxBurst& burst);

  void OnTrimmed(const Received& received, Nanos now);
  void AcceptInOrder(const Received& received, Psn psn);
  void ExecuteHeld();
  std::optional<NackReason> AcceptEarly(const Received& received, Psn psn);
  void Execute(Psn psn, const Step& step, Bytes payload);
  void Refuse(Psn psn, std::optional<Syndrome> syndrome);
  void SendRefusal(const Received& received, Nanos now);

  Context& context_;
  OutOfOrderTracker tracker_;
  Acknowledger acknowledger_;
  ReorderBuffer<Step> held_;
  uint32_t held_immediates_ = 0;
  Psn open_message_end_;  // The last packet of the newest message that has begun in order.
  bool stopped_ = false;
  std::optional<Refusal> refusal_;
};

}  // namespace spraynic::mrc
