// What a message is addressed to at its target: a QP, or a libfabric endpoint.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lib/rdma/memory_table.h"
#include "lib/uet/config.h"

namespace spraynic::uet {

// In a region's access flags: RUDI, which may repeat a write at any later time, can reach it.
inline constexpr uint32_t kAccessIdempotent = 1U << 31;

// A message on its way in.
struct Inbound {
  Request request;
  IpAddress source;
  Delivery delivery = Delivery::kRud;
  void* context = nullptr;  // For the resource, from Open on.
};

// Whether a message that is refused for this reason had no effect, and may be sent again.
constexpr bool IsNotReady(ReturnCode code) {
  return code == ReturnCode::kNoMatch || code == ReturnCode::kDisabledGeneration;
}
constexpr bool IsTransient(ReturnCode code) {
  return IsNotReady(code) || code == ReturnCode::kBadGeneration || code == ReturnCode::kDisabled ||
         code == ReturnCode::kBadIndex || code == ReturnCode::kBadPid;
}

// The transport carries out writes, reads and atomics itself, and leaves to the resource where a
// send goes. The messages of one PDC are opened and closed one after another, in the order sent.
// After a transient refusal, those that their sender already had on the way are refused too.
class Resource {
 public:
  struct Spec {
    uint32_t number = 0;  // Its absolute address: PIDonFEP and resource index. A free QP number.
    std::optional<uint32_t> job;  // Unset admits any.
    // With a job, it may also have a relative address: a PID within the job, and an index.
    std::optional<uint32_t> relative;
    Domain domain = 0;
    bool ordered = true;  // Otherwise writes are placed as they arrive.
  };

  struct Verdict {
    ReturnCode code = ReturnCode::kOk;
    bool overflow = false;  // The message was unexpected.
    // How much of a send is wanted. 0, with `overflow`, defers a deferrable one.
    uint32_t accepted = UINT32_MAX;
  };

  explicit Resource(const Spec& spec) : spec_(spec) {}
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  const Spec& spec() const { return spec_; }

  // The IBV_ACCESS_REMOTE_* rights, and kAccessIdempotent, that a key may grant through it.
  virtual uint32_t rights() const = 0;
  // Whether it listens to this sender. Has no effect, and may be asked about any packet.
  virtual ReturnCode Admit(const Inbound& message) const = 0;

  // For every admitted message but those of RUDI, once its key and range have passed.
  virtual Verdict Open(Inbound& message) = 0;
  // The accepted part of a send, in any order but that the `last` packet comes last.
  virtual bool Place(const Inbound& message, uint32_t offset, Bytes data, bool last) = 0;
  // Where all of an open send goes, for the caller to fill until its next call. Empty unless that
  // is one piece of memory.
  virtual std::span<uint8_t> RoomFor(const Inbound& message) = 0;
  // The message has taken effect, or as much of it as was accepted.
  virtual ReturnCode Close(Inbound& message) = 0;
  // May stand for both Open and Close: a Write with no header data has taken effect.
  virtual void OnWritten(const Inbound& message) = 0;
  // In place of Close, or if the key or range is bad in place of Open. Not after Open's own
  // refusal.
  virtual void Fail(Inbound& message, ReturnCode code) = 0;

 private:
  Spec spec_;
};

}  // namespace spraynic::uet
