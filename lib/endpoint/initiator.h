// The sending half of a message endpoint.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "lib/endpoint/lane.h"
#include "lib/endpoint/pool.h"

namespace spraynic::endpoint {

// A peer for which there is work, or lately was.
struct Destination {
  enum LaneKind : uint8_t {
    kMain,
    kIdempotent,
    // Restarts, and what leads up to them. They free a target's memory, so they must not wait
    // behind a send that was refused for the lack of it.
    kSide,
    kLaneKinds,
  };

  uet::Flow::Spec spec;
  std::array<std::unique_ptr<Lane>, kLaneKinds> lanes;
  std::deque<Outbound*> fenced;  // From the first fence that is still closed.
  size_t outbounds = 0;
  size_t started = 0;                           // Those that were posted and are past every fence.
  absl::btree_map<uint32_t, Outbound*> parked;  // By our token.
  absl::btree_multiset<uint32_t>
      deferred;  // The peer's tokens for its sends that we have deferred.
  size_t probes = 0;
  uint32_t last_probed = 0;
  bool has_smaller_mtu = false;
  bool used = true;  // Since the last sweep.
};

class Initiator final : private Lane::Listener, private Task {
 public:
  // Given the context of a Defer whose send will never come.
  using OnNoRestart = std::function<void(void* context, ReturnCode code)>;

  // `config` has its job set.
  Initiator(uet::Engine& engine, const EndpointConfig& config, uint32_t number, Observer& observer,
            OnNoRestart on_no_restart);

  // Messages that are queued or in flight, and so not those that wait for a peer's receive.
  size_t unfinished() const { return outbounds_.in_use() - parked_; }
  // Whether a sender has yet to hear that none of its deferred send is wanted.
  bool owes_answers() const { return discards_ != 0; }
  size_t active_peers() const { return destinations_.size(); }

  Refusal Post(const EndpointAddress& to, const Operation& operation);

  // Watches over a peer's send of which we keep only the header. The result is for one
  // AskToRestart, unless OnNoRestart comes first.
  Outbound& Defer(const EndpointAddress& sender, uint32_t sender_token, void* context);
  // Asks for its first `length` bytes. For 0, nothing comes.
  void AskToRestart(Outbound& ask, uint32_t length);
  // For the send that then comes. Null if it was not asked for.
  void* TakeRestart(const uet::Inbound& send);
  // A peer asks the same of us.
  ReturnCode OnReadyToRestart(const uet::Inbound& message);
  // It may ask whether we still know of a deferred send.
  ReturnCode OnNoOp(const uet::Inbound& message) const;

 private:
  // Null if it cannot be reached.
  Destination* DestinationAt(const EndpointAddress& address);
  Outbound& NewOutbound(Destination& destination);
  void Push(Outbound& outbound, Destination::LaneKind kind);
  void Start(Outbound& outbound);
  void OpenFence(Destination& destination);

  void OnSent(Outbound& outbound, const uet::Message& message) override;
  void End(Outbound& outbound, ReturnCode code);
  void FailQueued(const Destination& destination, ReturnCode code);

  // initiator_deferral.cc
  uint32_t GiveToken(Outbound& outbound);
  void DropToken(Outbound& outbound);
  // Null unless it is one that went to the sender of `message`.
  Outbound* HolderOf(uint32_t token, const uet::Inbound& message) const;
  void SetParked(Outbound& outbound, bool parked);
  void OnAnswer(Outbound& outbound);
  void Resume(Outbound& outbound);
  void EndAsk(const Outbound& ask, ReturnCode code, bool had_token);
  void ProbeParked(Destination& destination);
  void EndProbe(const Outbound& probe, ReturnCode code);

  // The sweep frees idle destinations, and finds out whether the answers that are owed will come.
  void FinishBurst(Nanos now) override;
  Nanos deadline() const override { return sweep_at_; }
  void OnTimer(Nanos now) override;

  uet::Engine& engine_;
  const EndpointConfig& config_;
  uint32_t number_;
  Observer& observer_;
  OnNoRestart on_no_restart_;

  Pool<Outbound> outbounds_;
  size_t parked_ = 0;
  absl::flat_hash_map<uint32_t, Outbound*> tokens_;
  size_t discards_ = 0;
  // It starts anywhere, since a peer may hold tokens of an earlier endpoint at this address.
  uint32_t last_token_;
  absl::flat_hash_map<EndpointAddress, std::unique_ptr<Destination>> destinations_;
  EndpointAddress latest_address_;
  Destination* latest_ = nullptr;
  Nanos sweep_at_ = kNever;
};

}  // namespace spraynic::endpoint
