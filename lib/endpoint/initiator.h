// The sending half of a message endpoint.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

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
  size_t started = 0;  // Those that were posted and are past every fence.
  size_t parked = 0;
  bool probing = false;
  bool used = true;  // Since the last sweep.
};

class Initiator final : private Lane::Listener, private Task {
 public:
  // Given the context of an AskToRestart whose send will never come.
  using OnNoRestart = std::function<void(void* context, ReturnCode code)>;

  // `config` has its job set.
  Initiator(uet::Engine& engine, const EndpointConfig& config, uint32_t number, Observer& observer,
            OnNoRestart on_no_restart);

  // Messages that are queued or in flight, and so not those that wait for a peer's receive.
  size_t unfinished() const { return outbounds_.in_use() - parked_; }
  size_t active_peers() const { return destinations_.size(); }

  Refusal Post(const EndpointAddress& to, const Operation& operation);

  // Asks for the first `length` bytes of a send that was deferred. For 0, nothing comes.
  void AskToRestart(const EndpointAddress& sender, uint32_t sender_token, uint32_t length,
                    void* context);
  // For the send that then comes. Null if it was not asked for.
  void* TakeRestart(const uet::Inbound& send);
  // A peer asks the same of us.
  ReturnCode OnReadyToRestart(const uet::Inbound& message);

 private:
  // Null if it cannot be reached.
  Destination* DestinationAt(const EndpointAddress& address);
  Outbound& NewOutbound(Destination& destination);
  uint32_t GiveToken(Outbound& outbound);
  Outbound* Awaiting(uint32_t token, const uet::Inbound& answer) const;
  void Push(Outbound& outbound, Destination::LaneKind kind);
  void Start(Outbound& outbound);
  void OpenFence(Destination& destination);

  void OnSent(Outbound& outbound, const uet::Message& message) override;
  void SetParked(Outbound& outbound, bool parked);
  void OnAnswer(Outbound& outbound);
  void Resume(Outbound& outbound);
  void End(Outbound& outbound, ReturnCode code);
  void FailQueued(const Destination& destination, ReturnCode code);
  void FailParked(const Destination& destination, ReturnCode code);

  // The sweep frees idle destinations, and finds out whether those that owe an answer still exist.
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
  uint32_t last_token_ = 0;
  absl::flat_hash_map<EndpointAddress, std::unique_ptr<Destination>> destinations_;
  EndpointAddress latest_address_;
  Destination* latest_ = nullptr;
  Nanos sweep_at_ = kNever;
};

}  // namespace spraynic::endpoint
