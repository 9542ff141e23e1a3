// An operation from its posting to its end, as the request that will carry it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/endpoint/work.h"

namespace spraynic::endpoint {

struct Destination;

// A deferrable send and its kReadyToRestart each carry two tokens: the sender's, then the target's.
constexpr uint64_t JoinTokens(uint32_t sender, uint32_t target) {
  return uint64_t{sender} << 32 | target;
}
constexpr uint32_t SenderToken(uint64_t tokens) { return tokens >> 32; }
constexpr uint32_t TargetToken(uint64_t tokens) { return static_cast<uint32_t>(tokens); }

struct Outbound {
  // Whether a program posted it. The rest are the endpoint's own.
  bool is_posted() const {
    return request.opcode != Opcode::kReadyToRestart && request.opcode != Opcode::kNoOp;
  }

  uet::Request request;  // All but its addresses.
  Segments local;        // Where its data is, unless `copied`, or where what it fetches goes.
  std::vector<uint8_t> copy;
  Label label;
  Destination* destination = nullptr;
  uint32_t token = 0;  // Not 0 if a peer may answer it with a message.
  bool copied = false;
  bool fence = false;
  bool repeatable = false;  // It goes by RUDI.
  bool parked = false;      // It waits for that answer, or for a receive of ours to ask for one.
  bool answered = false;
  bool restarted = false;
  uint32_t wanted = 0;  // What the answer to a deferred send said.
  uint32_t target_token = 0;
  uint32_t subject = 0;  // Of a probe: the token of the one that waits.
};

// `mtu` bounds a datagram, and is unset for a reliable endpoint.
Refusal Check(const Operation& operation, std::optional<uint32_t> mtu);
// For an operation that has passed.
void Describe(const Operation& operation, bool datagram, Outbound& outbound);

}  // namespace spraynic::endpoint
