// A message on its way out, and where messages come from.
#pragma once

#include <cstdint>
#include <span>

#include "lib/transport/psn.h"
#include "lib/transport/tx_burst.h"
#include "lib/wire/uet_ses.h"

namespace spraynic::uet {

class Source;

struct Message {
  // These are for the source to set. The data of a read goes back as a message too, and then
  // `request` is the read.
  Request request;
  uint64_t ticket;  // The source's own name for it.
  uint8_t mtu_bits;
  bool spoiled;   // Its memory cannot be reached, or its source has gone.
  bool doubtful;  // The target may not want it yet, so the rest waits for the first packet's ACK.

  // What the target said. A spoiled message ends with kInitiatorError, and one that the target
  // never answered with kUndeliverable.
  ReturnCode code;
  bool overflow;
  uint8_t next_generation;
  uint32_t accepted;

  bool cut_short;  // Its last packet is an empty one, in place of the rest.
  Source* source;  // Null once that has gone.
  Psn first_psn;
  Psn last_psn;
  uint32_t bytes_due;  // Of a read or a fetching atomic.
  Nanos begun_at;
};

// Its messages are begun in turn, and end in the same order.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  virtual bool HasNext() const = 0;
  // Optional, for a source in a long line. Two and then one turn before its own, it is asked to
  // fetch its queue, and what Begin will read there.
  virtual void PrefetchQueue() const {}
  virtual void PrefetchNext() const {}
  // Sets `ticket`, `mtu_bits`, and what is needed of the zeroed `request`. May set `spoiled`
  // and `doubtful`.
  virtual void Begin(Message& message) = 0;
  // Optional, and quicker than Begin and Read. `model` has just been begun, and has some data and
  // one packet. Begins as many of the next `messages` as differ from it only in ticket, buffer
  // offset and match bits, notes where the `data` of each is, and returns how many.
  virtual uint32_t BeginAlike(const Message& /*model*/, std::span<Message> /*messages*/,
                              const uint8_t** /*data*/, TxBurst& /*burst*/) {
    return 0;
  }
  // Part of the data: where it lies, or in the burst's scratch. Null if it is gone. `size` is not
  // 0.
  virtual const uint8_t* Read(const Message& message, uint32_t offset, uint32_t size,
                              TxBurst& burst) = 0;
  // Whether that part lies in one piece, so that pointers into it need no further check.
  virtual bool InOnePiece(const Message& message, uint32_t offset, uint32_t size) = 0;
  // Stores part of what a read or an atomic fetched. The end of a read comes last.
  virtual bool Write(const Message& /*message*/, uint32_t /*offset*/, Bytes /*data*/) {
    return false;
  }

  uint64_t retransmit_count = 0;  // Of its packets, on whichever PDCs they went.

 protected:
  virtual void OnEnd(const Message& message, Nanos now) = 0;
  // Optional, and quicker than OnEnd: `count` messages in a row, from `first` on, have succeeded.
  // False if it wants to hear of each.
  virtual bool OnSuccesses(const Message& /*first*/, uint32_t /*count*/) { return false; }
  // Its sender will begin no more of its messages.
  virtual void OnDismissed() {}

  uint32_t in_flight_ = 0;  // Begun, and not ended.
  bool in_line_ = false;    // To begin another.
  bool halted_ = false;     // A message has failed, so no more are begun until this is cleared.

 private:
  friend class MessageQueue;

  bool stranded_ = false;  // It has been in line since the peer fell silent.
};

}  // namespace spraynic::uet
