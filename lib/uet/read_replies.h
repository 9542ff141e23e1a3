// The data that a target owes for reads, which it sends in the return direction of their PDC.
#pragma once

#include <cstdint>
#include <deque>

#include "lib/uet/link.h"
#include "lib/uet/message_queue.h"

namespace spraynic::uet {

// The memory is read as each packet is sent, and again for a retransmission.
class ReadReplies final : public Source {
 public:
  explicit ReadReplies(Context& context) : context_(context) {}

  // Only a peer that breaks the rule of unique message IDs gets further.
  bool HasRoom() const { return owed_.empty() || owed_.size() < 4 * MessageQueue::kMaxMessages; }
  // `serial` is that of the resource's directory entry.
  void Add(const Request& read, uint64_t serial, uint32_t piece_size);

  bool HasNext() const override { return !owed_.empty(); }
  void Begin(Message& message) override;
  const uint8_t* Read(const Message& message, uint32_t offset, uint32_t size,
                      TxBurst& burst) override;
  bool InOnePiece(const Message& message, uint32_t offset, uint32_t size) override;

 private:
  struct Owed {
    Request read;
    uint64_t serial;
    uint8_t mtu_bits;
  };

  void OnEnd(const Message& /*message*/, Nanos /*now*/) override {}
  // Null if it has gone.
  const Resource* ResourceOf(const Message& message) const;

  Context& context_;
  std::deque<Owed> owed_;
};

}  // namespace spraynic::uet
