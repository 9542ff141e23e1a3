// The receiving half of a message endpoint.
#pragma once

#include <array>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "lib/endpoint/initiator.h"
#include "lib/endpoint/matching.h"

namespace spraynic::endpoint {

// A send is matched when its first packet comes, so the sends of one peer are matched in order even
// if some are deferred.
class Target final : public uet::Resource {
 public:
  Target(const EndpointConfig& config, uint32_t number, const MemoryTable& memory,
         Counters& counters, Initiator& initiator, Observer& observer);

  // Until then, peers are told to try again.
  void Enable() { enabled_ = true; }
  bool enabled() const { return enabled_; }
  // What the messages that wait for a receive are charged.
  size_t unexpected_bytes() const { return unexpected_bytes_ + spare_bytes_; }
  // Whether a message that nobody wants has yet to arrive whole, and so to be answered.
  bool owes_answers() const { return discarding_ != 0; }

  Refusal Post(const Receive& receive);
  // Withdraws the oldest receive that has this context and may still be matched. False if there is
  // none. It is reported with kDropped, unless a message that it has taken has yet to be reported.
  bool Cancel(const void* context);

  // The message that such a receive would take. Null if there is none.
  const Header* Peek(const Selector& selector);
  // Keeps that message from every receive but the TakeClaimed whose label has this context. Null
  // also if the context has a claim already.
  const Header* Claim(const Selector& selector, const void* context);
  // False if there is no such claim.
  bool TakeClaimed(const Receive& receive);

  // For Initiator::OnNoRestart.
  void OnNoRestart(void* context, ReturnCode code);

  uint32_t rights() const override { return config_.rights | uet::kAccessIdempotent; }
  ReturnCode Admit(const uet::Inbound& message) const override;
  Verdict Open(uet::Inbound& message) override;
  bool Place(const uet::Inbound& message, uint32_t offset, Bytes data, bool last) override;
  std::span<uint8_t> RoomFor(const uet::Inbound& message) override;
  ReturnCode Close(uet::Inbound& message) override;
  void OnWritten(const uet::Inbound& message) override;
  void Fail(uet::Inbound& message, ReturnCode code) override;

 private:
  struct Queues {
    PostedQueue posted;
    UnexpectedQueue unexpected;
  };

  ReturnCode CheckAccess(const uet::Request& request) const;
  Verdict OpenSend(uet::Inbound& message);
  bool CanSpare(const uet::Request& send) const;
  Verdict OpenUnexpected(uet::Inbound& message, const Header& header, bool tagged);

  Posted& NewPosted(const Receive& receive);
  Arrival& NewArrival(const Header& header, bool tagged);
  void Match(Arrival& arrival, Posted& posted);
  void MatchUnexpected(Arrival& arrival, Posted& posted);
  void Conclude(Arrival& arrival, ReturnCode code);
  void Report(Arrival& arrival);
  void Free(Arrival& arrival);

  const EndpointConfig& config_;
  const MemoryTable& memory_;
  Counters& counters_;
  Initiator& initiator_;
  Observer& observer_;
  bool enabled_ = false;

  Pool<Posted> posted_;
  Pool<Arrival> arrivals_;
  std::array<Queues, 2> queues_;  // Untagged, and tagged.
  absl::flat_hash_map<const void*, Arrival*> claims_;
  size_t unexpected_bytes_ = 0;
  size_t spare_bytes_ = 0;  // See kShortestStoppedSend.
  size_t discarding_ = 0;
};

}  // namespace spraynic::endpoint
