// The receiving half of a reliable RoCEv2 QP. It takes requests strictly in order.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/rdma/work_queues.h"
#include "lib/roce/assembler.h"
#include "lib/roce/channel.h"
#include "lib/transport/gap_watch.h"
#include "lib/transport/rx_burst.h"

namespace spraynic::roce {

// Reads and atomics that a QP may have outstanding, in each direction.
inline constexpr uint32_t kMaxResponses = 32;

// Answers leave in PSN order, since the requester takes any that overtakes a Read's data for a sign
// that the data was lost. So an ACK or NAK waits until the responses before it have gone.
class Responder {
 public:
  Responder(Channel& channel, WorkQueues& queues, Service service);

  void OnRequest(const Packet& packet);
  // The same for those that follow it in the burst, while they are like it.
  void OnAlike(Packet& packet, RxBurst& burst);
  void FinishBurst() {
    if (responses_.empty()) SendAnswer();
  }

  Psn expected() const { return expected_; }
  bool Ready() const { return !responses_.empty(); }
  // Sends the next packet of a response. False if there is none.
  bool SendNext();

  // If a request stopped the QP, its NAK is repeated to whatever comes next, in case it was lost.
  void Stop();

  // A program may leave as soon as it has its last message. If the ACK of that message was lost,
  // the peer would then retry in vain, and report an error for data that arrived.
  void RepeatLastAck();

 private:
  struct Response {
    Psn psn;  // Of its next packet.
    bool is_atomic = false;
    bool started = false;
    bool repeated = false;
    uint64_t original = 0;
    uint64_t address = 0;
    uint32_t rkey = 0;
    uint32_t left = 0;
    uint32_t xrc_srq = 0;
  };

  struct Answer {
    Syndrome syndrome;
    Psn psn;
  };

  // False if it is an XRC request and names no queue of this QP's domain.
  bool FindXrcQueue(uint32_t number, ReceiveQueue*& queue) const;
  Syndrome Execute(const Packet& packet);
  Syndrome StartRead(const Packet& packet, Psn psn, const ReceiveQueue* xrc);
  Syndrome ExecuteAtomic(const Packet& packet, const ReceiveQueue* xrc);
  void OnDuplicate(const Packet& packet, Psn psn);
  void Refuse(Syndrome syndrome, Psn psn);
  void SendAnswer();
  Headers ResponseHeaders(Operation operation, Psn psn) const;

  Channel& channel_;
  WorkQueues& queues_;
  Service service_;
  uint32_t mtu_;
  Assembler assembler_;
  Psn expected_;
  // The latest packet of a Send or a Write. An ACK never names a Read or an atomic, because
  // Soft-RoCE would then complete it even if its response had been lost.
  Psn placed_ = expected_ - 1;
  uint32_t message_count_ = 0;
  GapWatch gap_;
  std::vector<Response> responses_;
  std::vector<Response> past_atomics_;  // An atomic that comes again is answered, not repeated.
  std::optional<Answer> answer_;        // Owed.
  std::optional<Answer> refusal_;
  bool stopped_ = false;
};

}  // namespace spraynic::roce
