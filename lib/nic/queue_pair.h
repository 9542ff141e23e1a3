// A QP: its queues, its state machine and, once it is ready to receive, its transport.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "lib/mrc/connection.h"
#include "lib/nic/opcode_support.h"
#include "lib/rdma/work_queues.h"
#include "lib/roce/connection.h"

namespace spraynic {

// The number of the UD QP that takes connection management messages.
inline constexpr uint32_t kManagementQpn = 1;

namespace uet {
class Connection;
class Engine;
}  // namespace uet

struct QpSpec {
  static constexpr uint32_t kMaxDepth = 1 << 16;
  static constexpr uint32_t kMaxSegments = 32;
  static constexpr uint32_t kMaxInline = 1024;

  ibv_qp_type type = IBV_QPT_RC;
  Domain domain = 0;  // For IBV_QPT_XRC_RECV, the XRC domain.
  // These three outlive the QP. An XRC QP has no CQ for the direction that it lacks.
  CompletionQueue* send_cq = nullptr;
  CompletionQueue* receive_cq = nullptr;
  ReceiveQueue* shared_receives = nullptr;
  ibv_qp_cap capacity{};
  bool signal_all = false;
  bool management = false;  // Whether it is QP 1.
  // If set, an RC QP speaks MRC with these settings. Otherwise the NIC's own choice applies.
  std::optional<mrc::ConnectionConfig> mrc;
  // May be empty. Called from inside the NIC, and must not call back into it.
  std::function<void(ibv_event_type)> on_event;
};

// Made, changed and posted to through its Nic, which schedules it.
class QueuePair final : public Task::Owner {
 public:
  // What the transports of a NIC need to connect a QP.
  struct Transports {
    Node& node;
    mrc::Endpoint& mrc;
    uet::Engine& uet;
  };

  QueuePair(uint32_t qpn, QpSpec spec, Transport transport, MemoryTable& memory,
            Counters& counters);

  uint32_t qpn() const override { return queues_.qpn; }
  ibv_qp_type type() const { return spec_.type; }
  ibv_qp_state state() const { return queues_.attributes.qp_state; }
  const ibv_qp_attr& attributes() const { return queues_.attributes; }
  Transport transport() const { return opcodes_.transport(); }
  const OpcodeSupport& opcodes() const { return opcodes_; }
  uint32_t unfinished_sends() const { return queues_.send.size(); }
  uint64_t sent_bytes() const { return queues_.sent_bytes; }
  uint64_t received_bytes() const { return queues_.received_bytes; }

  // Unset unless it speaks MRC. Changes take effect when the QP next becomes ready to receive or to
  // send, and must not set or unset it.
  std::optional<mrc::ConnectionConfig>& mrc_config() { return spec_.mrc; }

  // Makes an RC QP in the RESET state speak MRC, whatever it was made with.
  void UseMrc(mrc::ConnectionConfig config) {
    spec_.mrc = std::move(config);
    opcodes_ = OpcodeSupport(spec_.type, Transport::kMrc);
  }

  // All null until the QP is ready to receive, and after that all but its own transport's.
  Connection* connection() const { return connection_.get(); }
  mrc::Connection* mrc() const {
    return spec_.mrc ? static_cast<mrc::Connection*>(connection()) : nullptr;
  }
  roce::Connection* roce() const {
    return transport() == Transport::kRoce ? static_cast<roce::Connection*>(connection()) : nullptr;
  }
  uet::Connection* uet() const;

  absl::Status Modify(const ibv_qp_attr& change, int mask, const Transports& transports,
                      uint64_t seed);
  absl::Status PostSend(const ibv_send_wr& request) {
    if (state() < IBV_QPS_RTS || !opcodes_.Has(request.opcode)) [[unlikely]]
      return RefuseSend(request.opcode);
    return queues_.send.Push(request);
  }
  // See SendQueue::PushPlain. It leaves nothing for SettleQueues.
  bool PostPlainSend(const ibv_send_wr& request) {
    return state() == IBV_QPS_RTS && opcodes_.Has(request.opcode) &&
           queues_.send.PushPlain(request);
  }
  // Takes back the last `count` requests posted. Only before the next Settle.
  void UnpostSends(uint32_t count) { queues_.send.Unpush(count); }
  absl::Status PostReceive(const ibv_recv_wr& request);

  // Call after posting, and after the transport has run. Carries out local operations that are
  // due, and acts on any fault.
  void Settle() override {
    SettleQueues();
    OfferRequests();
  }
  // True if its connection may have become ready.
  bool OfferRequests() {
    return connection_ != nullptr && !connection_->queued() && connection_->OnRequests();
  }
  // Enough between the packets of a burst.
  void SettleQueues() {
    if (queues_.fault || state() != IBV_QPS_RTS || queues_.send.LocalIsDue()) SettleSlowly();
  }

  // Call when a packet comes for the QP.
  void OnArrival() { queues_.contacted = true; }
  // The shared queue is about to be destroyed.
  void Forget(const ReceiveQueue& shared) { queues_.landing.Forget(&shared); }
  // How many of its completions are still in its CQs.
  uint32_t CountCompletions() const;
  // Removes this QP's completions from its CQs.
  void ForgetCompletions();

 private:
  absl::Status Connect(const Transports& transports, uint64_t seed);
  absl::Status RefuseSend(ibv_wr_opcode opcode) const;
  void SettleSlowly();
  void HandleFault();
  void EnterError();
  void Reset();
  void Raise(ibv_event_type event) const;
  ReceiveQueue* OwnReceives() { return own_receives_ ? &*own_receives_ : nullptr; }

  QpSpec spec_;
  Counters& counters_;
  OpcodeSupport opcodes_;
  bool established_ = false;  // Whether the first packet in the RTR state has been reported.
  std::optional<ReceiveQueue> own_receives_;
  WorkQueues queues_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace spraynic
