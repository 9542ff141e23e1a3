// A reliable connected QP: its queues, its state machine and, once it has a peer, its transport.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "lib/mrc/connection.h"
#include "lib/rdma/work_queues.h"

namespace spraynic {

struct QpSpec {
  static constexpr uint32_t kMaxDepth = 1 << 16;
  static constexpr uint32_t kMaxSegments = 32;
  static constexpr uint32_t kMaxInline = 1024;

  Domain domain = 0;
  CompletionQueue* send_cq = nullptr;  // Both outlive the QP.
  CompletionQueue* receive_cq = nullptr;
  ibv_qp_cap capacity{};
  bool signal_all = false;
  std::optional<mrc::ConnectionConfig> transport;  // Unset for the NIC's defaults.
  // May be empty. Called from inside the NIC, and must not call back into it.
  std::function<void(ibv_event_type)> on_event;
};

// Made, changed and posted to through its Nic, which schedules it.
class QueuePair {
 public:
  QueuePair(uint32_t qpn, QpSpec spec, const MemoryTable& memory, Counters& counters);

  uint32_t qpn() const { return queues_.qpn; }
  ibv_qp_state state() const { return attributes_.qp_state; }
  const ibv_qp_attr& attributes() const { return attributes_; }
  uint32_t unfinished_sends() const { return queues_.send.size(); }

  // Null until the QP has a peer.
  mrc::Connection* connection() const { return connection_.get(); }
  // Null unless the QP is ready to send.
  mrc::Requester* requester() const { return connection_ ? connection_->requester() : nullptr; }

  absl::Status Modify(const ibv_qp_attr& change, int mask, mrc::Node& node, mrc::Endpoint& endpoint,
                      uint64_t seed);
  absl::Status PostSend(const ibv_send_wr& request);
  absl::Status PostReceive(const ibv_recv_wr& request);

  // Call after the transport has run. Enters the error state if it found a fault.
  void CheckFault() {
    if (queues_.fault) HandleFault();
  }

  // For the Scheduler.
  struct Links {
    bool ready = false;
    Nanos timer = kNever;
  } links;

 private:
  void HandleFault();
  void Flush();

  QpSpec spec_;
  Counters& counters_;
  WorkQueues queues_;
  ibv_qp_attr attributes_{};
  std::unique_ptr<mrc::Connection> connection_;
};

}  // namespace spraynic
