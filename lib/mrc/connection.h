// The transport of one MRC QP, from the moment it has a peer.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "lib/mrc/context.h"
#include "lib/mrc/requester.h"
#include "lib/mrc/responder.h"
#include "lib/transport/connection.h"

namespace spraynic::mrc {

absl::Status CheckConfig(const ConnectionConfig& config);

class Connection final : public spraynic::Connection {
 public:
  // For a QP with the attributes that it has on becoming ready to receive.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(Node& node, Endpoint& endpoint,
                                                          WorkQueues& queues,
                                                          const ConnectionConfig& config,
                                                          uint64_t seed);

  // Only before StartSending. `config` has the profiles, MPR and WIMM limit that it opened with.
  void Reconfigure(const ConnectionConfig& config) { context_.config = config; }
  // Call when its profiles may have changed.
  void FollowProfiles();

  void StartSending() override;
  void Stop() override;

  bool Ready() const override { return requester_ && requester_->Ready(); }
  NextHop next_hop() override { return context_.channel.next_hop(); }
  uint32_t Transmit(const TxRoom& room, uint32_t limit, Nanos now) override {
    return requester_->Transmit(room, limit, now);
  }
  void PrefetchSelf() const override {
    Prefetch(&context_, sizeof context_);
    Prefetch(&requester_, sizeof requester_);
  }
  void PrefetchTurn() const override {
    if (requester_) requester_->PrefetchTurn();
  }

  // `received` is the frame in hand. This may take more like it.
  void Receive(Received& received, RxBurst& burst, Nanos now);
  void FinishBurst(Nanos now) override { responder_.FinishBurst(now); }

  Nanos deadline() const override { return requester_ ? requester_->deadline() : kNever; }
  void OnTimer(Nanos now) override {
    if (requester_) requester_->OnTimer(now);
  }

  ConnectionStatus Status() const override;
  std::optional<SprayedPaths> Paths() const override;
  bool SetDenied(Ev ev, bool denied) override { return requester_->evs().SetDenied(ev, denied); }
  std::unique_ptr<PathProbe> Probe(Ev ev, Nanos now) override;

  // Null before StartSending and after Stop.
  Requester* requester() { return requester_ ? &*requester_ : nullptr; }
  const Responder& responder() const { return responder_; }
  Channel& channel() { return context_.channel; }

  // The EV set, path map, SACK window, retransmission state and out-of-order tracker together.
  size_t state_bytes() const;

  Connection(Context context, Endpoint& endpoint, uint64_t seed);

 private:
  Context context_;
  Endpoint& endpoint_;
  uint64_t seed_;
  Responder responder_;
  std::optional<Requester> requester_;
};

}  // namespace spraynic::mrc
