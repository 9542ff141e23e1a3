// What is asked of a message endpoint, and what it reports.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/endpoint/address.h"
#include "lib/endpoint/segments.h"
#include "lib/uet/resource.h"

namespace spraynic::endpoint {

using uet::Opcode;
using uet::ReturnCode;

inline constexpr size_t kLongestMessage = UINT32_MAX;
// A longer send is deferrable: a target that has no receive for it need keep only its header.
inline constexpr size_t kLongestEagerSend = 16 << 10;
// One shorter than this is mostly sent before it could be stopped, so a target with spare memory
// keeps all of it. That memory is a part more than EndpointConfig::unexpected_memory.
inline constexpr size_t kShortestStoppedSend = 128 << 10;
inline constexpr size_t kSpareMemoryOneIn = 8;
// A program need not wait for the ACK of what is copied. On a shared core that saves it a turn.
inline constexpr size_t kLongestCopy = kLongestEagerSend;
inline constexpr size_t kLongestAtomic = 4096;
inline constexpr size_t kMostReceives = 1 << 20;
// What an unexpected message is charged beside its data. It covers the record and every index.
inline constexpr size_t kUnexpectedOverhead = 1024;

struct EndpointConfig {
  bool datagram = false;  // Single packets on UUD, in place of everything else.
  // Our targets match the sends of one peer in order, whatever this says. It chooses their mode.
  bool ordered_sends = true;
  // Without it, writes are placed as they arrive, and RUDI is used wherever the key allows.
  bool ordered_access = true;

  std::optional<uint32_t> job;  // The NIC's, unless set.
  std::optional<uint32_t> relative;
  Domain domain = 0;
  uint32_t rights = 0;  // The IBV_ACCESS_REMOTE_* rights that a key may grant through it.

  size_t depth = 1024;  // Operations that may be queued for one peer.
  size_t unexpected_memory = 64 << 20;
  Nanos patience = 10 * kSecond;  // With a peer that says nothing.
};

// The caller's own, which comes back with the outcome.
struct Label {
  void* context = nullptr;
  uint64_t flags = 0;
};

struct Atomic {
  uet::AtomicOp op{};
  uet::AtomicType type{};
  // For a swap. In a masked one, the bits that are to be taken from the operand.
  const void* compare = nullptr;
  void* result = nullptr;
};

struct Operation {
  Opcode opcode = Opcode::kSend;  // Or kTaggedSend, kWrite, kRead, kAtomic or kFetchingAtomic.
  Segments local;                 // Of an atomic, the operands in host order. They are copied.
  uint64_t tag_or_key = 0;
  uint64_t remote_address = 0;
  std::optional<uint64_t> data;  // For the target's observer.
  Atomic atomic;
  Label label;

  bool copy = false;   // The memory is free again as soon as it is posted.
  bool fence = false;  // Waits until all earlier operations to the peer have ended.
  bool delivery_complete = false;
  bool until_matched = false;  // A send does not end before a receive has taken it.
};

// Which messages a receive takes.
struct Selector {
  bool tagged = false;
  uint64_t tag = 0;
  uint64_t ignore = 0;
  Identity source;  // Any, if left as it is.
};

struct Receive {
  Selector selector;
  Segments buffer;
  Label label;
  // If set, the buffer is one piece. It takes message after message, until less than this is left.
  std::optional<size_t> least_room;
};

struct Header {
  EndpointAddress source;
  uint32_t length = 0;
  uint64_t tag = 0;
  std::optional<uint64_t> data;
};

struct Receipt {
  Label label;
  ReturnCode code;  // kCancelled too if the sender gave up.
  const Header& header;
  uint8_t* start;
  uint32_t kept;  // Less than the header's length if it did not fit.
  bool released;  // The buffer will not be touched again.
};

enum class Refusal : uint8_t {
  kNone,
  kFull,  // Until something has ended.
  kTooLong,
  kUnreachable,  // The NIC has no address of that family.
  kBadAtomic,
};

// Called from inside the NIC, or inside a call to the endpoint, and so must not call either.
class Observer {
 public:
  virtual ~Observer() = default;

  // While this is false, peers are told to send again whatever would be reported.
  virtual bool HasRoom() const = 0;
  virtual void OnEnded(const Label& label, ReturnCode code) = 0;
  virtual void OnReceived(const Receipt& receipt) = 0;
  // A peer's write, read or atomic has been carried out. Those that come by RUDI are not reported.
  virtual void OnAccessed(const uet::Request& request, const Header& header) = 0;
};

}  // namespace spraynic::endpoint
