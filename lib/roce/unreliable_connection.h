// UC: Sends and Writes with no acknowledgement. A message that loses a packet is lost whole.
#pragma once

#include "lib/roce/assembler.h"
#include "lib/roce/channel.h"
#include "lib/roce/connection.h"
#include "lib/transport/psn.h"

namespace spraynic::roce {

class UnreliableConnection final : public Connection {
 public:
  UnreliableConnection(const Channel& channel, WorkQueues& queues);

  void StartSending() override { next_ = queues_.attributes.sq_psn; }
  void Stop() override { stopped_ = true; }

  void PrefetchSelf() const override { Prefetch(this, sizeof *this); }
  bool Ready() const override { return !channel_.paced() && HasPacket(); }
  NextHop next_hop() override { return channel_.next_hop(); }
  uint32_t Transmit(const TxRoom& room, uint32_t limit, Nanos now) override {
    return channel_.SendRun(room, limit, now, [this] { return SendNext(); });
  }

  void Receive(Packet& packet, RxBurst& burst, Nanos now) override;
  void FinishBurst(Nanos /*now*/) override {}

  Nanos deadline() const override { return channel_.deadline(); }
  void OnTimer(Nanos now) override { channel_.OnTimer(now); }

  ConnectionStatus Status() const override {
    return {.next_psn = next_ & kMask24,
            .expected_psn = expected_ & kMask24,
            .state_bytes = sizeof *this};
  }

 private:
  bool HasPacket() const {
    return !queues_.fault && (!queues_.send.drained() || queues_.send.CanBegin());
  }
  bool SendNext();

  Channel channel_;
  WorkQueues& queues_;
  uint32_t mtu_;
  Assembler assembler_;
  Psn next_ = 0;
  uint32_t expected_;
  bool stopped_ = false;
};

}  // namespace spraynic::roce
