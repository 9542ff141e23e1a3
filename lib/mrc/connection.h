// The transport of one MRC QP, from the moment it has a peer.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "lib/mrc/context.h"
#include "lib/mrc/requester.h"
#include "lib/mrc/responder.h"

namespace spraynic::mrc {

class Connection {
 public:
  struct Spec {
    ConnectionConfig config;
    IpAddress peer;
    uint32_t peer_qpn = 0;
    uint32_t mtu = 0;
    Psn first_receive_psn = 0;
    uint64_t seed = 0;
  };

  // Whether MRC has this operation. If not, the error says so.
  static absl::Status CheckOpcode(ibv_wr_opcode opcode);

  // The connection can receive at once, and send after StartSending.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(Node& node, Endpoint& endpoint,
                                                          WorkQueues& queues, const Spec& spec);
  void StartSending(Psn first_psn, uint8_t rc_timeout, uint8_t rc_retry_count);
  // For the error state: nothing more is sent, placed or completed.
  void Stop();

  void Receive(const Received& received, Nanos now);
  // Call after the last packet of a burst.
  void FinishBurst(Nanos now) { responder_.FinishBurst(now); }

  // Null before StartSending and after Stop.
  Requester* requester() { return requester_ ? &*requester_ : nullptr; }
  const Responder& responder() const { return responder_; }
  Channel& channel() { return context_.channel; }

  // The EV set, path map, SACK window, retransmission state and out-of-order tracker together.
  size_t state_bytes() const;

  Connection(Context context, Psn first_receive_psn, uint64_t seed);

 private:
  Context context_;
  uint64_t seed_;
  Responder responder_;
  std::optional<Requester> requester_;
};

}  // namespace spraynic::mrc
