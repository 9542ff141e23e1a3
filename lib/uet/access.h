// Writes, reads and atomics at their target: the checks, and the work on memory.
#pragma once

#include <cstdint>

#include "lib/uet/resource.h"

namespace spraynic::uet {

constexpr bool IsRemoteAccess(Opcode opcode) {
  return opcode >= Opcode::kWrite && opcode <= Opcode::kFetchingAtomic;
}

// One message's view of the memory behind a resource. Every step checks the key again, since a
// region can be deregistered between two packets.
class Access {
 public:
  Access(const MemoryTable& memory, const Resource& resource, const Request& request,
         uint32_t more_rights = 0)
      : memory_(memory),
        resource_(resource),
        request_(request),
        rights_(RightsFor(request) | more_rights) {}

  // For the whole message, so that one which overruns changes nothing.
  ReturnCode Check() const;

  // Null if it is not allowed.
  uint8_t* Locate(uint32_t offset, uint32_t size) const {
    if (!MayUseKey()) return nullptr;
    return memory_.Resolve(key(), resource_.spec().domain, request_.buffer_offset + offset, size,
                           rights_, resource_.spec().number);
  }
  // All that the message names, as MemoryTable::Expose gives it.
  std::span<uint8_t> Expose() const {
    if (!MayUseKey()) return {};
    return memory_.Expose(key(), resource_.spec().domain, request_.buffer_offset, request_.length,
                          rights_, resource_.spec().number);
  }

  bool Write(uint32_t offset, Bytes data, bool last) const {
    if (data.empty()) return true;
    uint8_t* target = Locate(offset, data.size());
    if (target != nullptr) memory_.Store(target, data, last);
    return target != nullptr;
  }
  // Where the data is, or a copy in `scratch()`. Null if it has gone. `size` is not 0.
  template <typename Scratch>
  const uint8_t* Read(uint32_t offset, uint32_t size, Scratch scratch) const {
    return memory_.Lend(Locate(offset, size), size, scratch);
  }
  // One packet of an atomic. The former value of its last element goes to `fetched`.
  ReturnCode Update(uint32_t offset, Bytes operands, uint8_t* fetched) const;

 private:
  static uint32_t RightsFor(const Request& request) {
    if (request.opcode == Opcode::kWrite) return IBV_ACCESS_REMOTE_WRITE;
    if (request.opcode == Opcode::kRead || request.atomic_op == AtomicOp::kRead) {
      return IBV_ACCESS_REMOTE_READ;
    }
    const bool only_writes =
        request.opcode == Opcode::kAtomic && request.atomic_op == AtomicOp::kWrite;
    return only_writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC;
  }
  uint64_t key() const { return request_.match_bits & ~kIdempotentKey; }
  bool MayUseKey() const {
    return key() <= UINT32_MAX && (resource_.rights() & rights_) == rights_;
  }
  ReturnCode CheckOperands() const;
  // How many bytes of the target's memory the message touches.
  uint32_t extent() const;

  const MemoryTable& memory_;
  const Resource& resource_;
  const Request& request_;
  uint32_t rights_;
};

}  // namespace spraynic::uet
