#include "lib/uet/read_replies.h"

#include <algorithm>
#include <bit>

#include "lib/transport/verbs_rules.h"
#include "lib/uet/access.h"

namespace spraynic::uet {

void ReadReplies::Add(const Request& read, uint64_t serial, uint32_t piece_size) {
  const uint32_t mtu = std::max(piece_size, BytesOf(IBV_MTU_256));
  owed_.push_back({read, serial, static_cast<uint8_t>(std::bit_width(mtu) - 1)});
}

void ReadReplies::Begin(Message& message) {
  const Owed& owed = owed_.front();
  message.request = owed.read;
  message.ticket = owed.serial;
  message.mtu_bits = owed.mtu_bits;
  owed_.pop_front();
}

const Resource* ReadReplies::ResourceOf(const Message& message) const {
  const Directory::Entry& entry = context_.directory.Find(message.request);
  return entry.serial == message.ticket ? entry.resource : nullptr;
}

const uint8_t* ReadReplies::Read(const Message& message, uint32_t offset, uint32_t size,
                                 TxBurst& burst) {
  const Resource* resource = ResourceOf(message);
  if (resource == nullptr) return nullptr;
  return Access(context_.memory, *resource, message.request).Read(offset, size, [&] {
    return burst.Scratch();
  });
}

bool ReadReplies::InOnePiece(const Message& message, uint32_t offset, uint32_t size) {
  const Resource* resource = ResourceOf(message);
  return resource != nullptr &&
         Access(context_.memory, *resource, message.request).Locate(offset, size) != nullptr &&
         context_.memory.resident();
}

}  // namespace spraynic::uet
