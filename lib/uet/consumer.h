// What takes the requests that the receiving half of a PDC has accepted.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "lib/transport/psn.h"
#include "lib/uet/config.h"

namespace spraynic::uet {

// A response that the initiator must see, and which is kept until it has.
struct Guarantee {
  Psn psn = 0;
  Response response;
  std::array<uint8_t, kMaxAckData> data;  // response.payload_length bytes.
};

// Packets take effect in PSN order, so an error names the first bad one, and all before it have
// succeeded. Only payloads that nobody could see too soon are placed ahead of their turn.
class Consumer {
 public:
  struct Delivered {
    Psn psn;
    Next next;
    const uint8_t* ses;
    Bytes payload;
    uint32_t placed;  // The size of a payload that is left out because it has been placed.
  };

  enum class Early : uint8_t {
    kHold,    // Keep it for Take.
    kPlaced,  // Keep its headers for Take.
    kDone,
  };

  // The oldest unfinished message, if it is a Write or a send that is going well.
  struct OpenMessage {
    std::span<uint8_t> target;  // All of it. Empty if there is none, or it is not in one piece.
    uint16_t message_id = 0;
    Opcode opcode{};
  };

  virtual ~Consumer() = default;

  // False while it could not finish another message.
  virtual bool HasRoom() const { return true; }
  // For a packet whose turn has come. Its guarantee, if it has one, is valid until the next call.
  virtual const Guarantee* Take(const Delivered& packet) = 0;
  virtual Early TakeEarly(const Delivered& packet) = 0;
  // The caller may copy that message's middle packets into place itself, in any order. Before any
  // other call it says how many bytes that was, and up to where every packet has now been taken.
  virtual OpenMessage FindOpenMessage() { return {}; }
  virtual void OnPlaced(uint32_t /*bytes*/, Psn /*cumulative*/) {}
  // The response to a packet that was taken and had no guarantee. Null if it gets none.
  virtual const Response* ResponseTo(Psn /*psn*/) const { return nullptr; }
};

}  // namespace spraynic::uet
