// Puts the packets of Sends and Writes together, in order, for reliable and unreliable QPs alike.
#pragma once

#include <cstdint>

#include "lib/base/counters.h"
#include "lib/rdma/work_queues.h"
#include "lib/wire/roce_packet.h"

namespace spraynic::roce {

class Assembler {
 public:
  Assembler(WorkQueues& queues, Counters& counters);

  bool in_message() const { return open_ != 0; }
  void Abandon() { open_ = 0; }

  // Takes the next packet of a Send or Write, and returns the answer that it deserves. After
  // kNotReady nothing has changed. If a receive has failed, the QP's fault is set too. `xrc` is the
  // shared queue that an XRC packet names.
  Syndrome Take(const Packet& packet, ReceiveQueue* xrc = nullptr);

 private:
  Syndrome TakeSend(const Packet& packet, ReceiveQueue& source);
  Syndrome TakeWrite(const Packet& packet, ReceiveQueue& source, const ReceiveQueue* xrc);
  Syndrome CompleteReceive(const Packet& packet, ibv_wc_opcode opcode, uint32_t length);
  Syndrome FailReceive(ibv_wc_status status, Syndrome syndrome);

  WorkQueues& queues_;
  Counters& counters_;
  uint32_t mtu_;
  uint16_t open_ = 0;  // kSend or kWrite, between a first packet and its last.
  uint64_t address_ = 0;
  uint32_t rkey_ = 0;
  uint32_t length_ = 0;
  uint32_t left_ = 0;
};

}  // namespace spraynic::roce
