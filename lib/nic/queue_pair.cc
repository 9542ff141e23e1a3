#include "lib/nic/queue_pair.h"

#include <utility>

#include "lib/base/status.h"
#include "lib/nic/qp_attributes.h"
#include "lib/uet/connection.h"

namespace spraynic {
namespace {

std::optional<ReceiveQueue> OwnReceiveQueue(const QpSpec& spec) {
  if (spec.shared_receives != nullptr || spec.receive_cq == nullptr) return std::nullopt;
  return ReceiveQueue({spec.domain, spec.capacity.max_recv_wr, spec.capacity.max_recv_sge});
}

SendQueue::Spec SendQueueSpec(uint32_t qpn, const QpSpec& spec) {
  return {.qpn = qpn,
          .domain = spec.domain,
          .depth = spec.capacity.max_send_wr,
          .max_segments = spec.capacity.max_send_sge,
          .max_inline = spec.capacity.max_inline_data,
          .signal_all = spec.signal_all,
          .datagrams = spec.type == IBV_QPT_UD,
          .completions = spec.send_cq};
}

}  // namespace

QueuePair::QueuePair(uint32_t qpn, QpSpec spec, Transport transport, MemoryTable& memory,
                     Counters& counters)
    : spec_(std::move(spec)),
      counters_(counters),
      opcodes_(spec_.type, transport),
      own_receives_(OwnReceiveQueue(spec_)),
      queues_{.qpn = qpn,
              .domain = spec_.domain,
              .memory = memory,
              .send = SendQueue(SendQueueSpec(qpn, spec_), memory),
              .receives = own_receives_ ? &*own_receives_ : spec_.shared_receives,
              .landing = Landing(qpn, memory, spec_.receive_cq),
              .attributes = {.cap = spec_.capacity}} {}

absl::Status QueuePair::Modify(const ibv_qp_attr& change, int mask, const Transports& transports,
                               uint64_t seed) {
  const ibv_qp_attr former = attributes();
  ASSIGN_OR_RETURN(queues_.attributes,
                   ChangedAttributes(spec_.type, former, change, mask, transports.node.link));
  queues_.send.SetPaused(state() == IBV_QPS_SQD);
  if (state() == former.qp_state) return absl::OkStatus();
  if (state() == IBV_QPS_RTR) {
    absl::Status status = Connect(transports, seed);
    if (!status.ok()) queues_.attributes = former;
    return status;
  }
  if (state() == IBV_QPS_RTS && former.qp_state == IBV_QPS_RTR) {
    if (spec_.mrc) mrc()->Reconfigure(*spec_.mrc);
    connection_->StartSending();
  }
  if (state() == IBV_QPS_ERR) EnterError();
  if (state() == IBV_QPS_RESET) Reset();
  return absl::OkStatus();
}

absl::Status QueuePair::Connect(const Transports& transports, uint64_t seed) {
  if (spec_.mrc) {
    ASSIGN_OR_RETURN(connection_, mrc::Connection::Open(transports.node, transports.mrc, queues_,
                                                        *spec_.mrc, seed));
  } else if (transport() == Transport::kUet) {
    ASSIGN_OR_RETURN(connection_, uet::Connection::Open(transports.uet, queues_));
  } else {
    ASSIGN_OR_RETURN(connection_, roce::Connection::Open(transports.node, queues_, spec_.type));
  }
  connection_->SetOwner(*this);
  return absl::OkStatus();
}

absl::Status QueuePair::RefuseSend(ibv_wr_opcode opcode) const {
  if (state() < IBV_QPS_RTS) return absl::InvalidArgumentError("the QP is not ready to send");
  return opcodes_.Refusal(opcode);
}

absl::Status QueuePair::PostReceive(const ibv_recv_wr& request) {
  if (!own_receives_) return absl::InvalidArgumentError("the QP has no receive queue of its own");
  if (state() == IBV_QPS_RESET) return absl::InvalidArgumentError("the QP is in the RESET state");
  RETURN_IF_ERROR(own_receives_->Push(request));
  if (state() == IBV_QPS_ERR) queues_.landing.Flush(OwnReceives());
  return absl::OkStatus();
}

uet::Connection* QueuePair::uet() const {
  return transport() == Transport::kUet ? static_cast<uet::Connection*>(connection()) : nullptr;
}

void QueuePair::SettleSlowly() {
  if (state() == IBV_QPS_RTR && queues_.contacted && spec_.type != IBV_QPT_UD &&
      !std::exchange(established_, true)) {
    Raise(IBV_EVENT_COMM_EST);
  }
  SendQueue& send = queues_.send;
  while (state() == IBV_QPS_RTS && !queues_.fault && send.LocalIsDue()) {
    if (const ibv_wc_status status = send.RunLocal(); status == IBV_WC_SUCCESS) {
      queues_.CompleteSend();
    } else {
      queues_.fault = {.send_status = status};
    }
  }
  if (queues_.fault) HandleFault();
  if (state() == IBV_QPS_ERR || state() == IBV_QPS_SQE) send.Flush();
  ibv_qp_attr& attributes = queues_.attributes;
  attributes.sq_draining = state() == IBV_QPS_SQD && !send.drained() ? 1 : 0;
  if (state() == IBV_QPS_SQD && send.drained() &&
      std::exchange(attributes.en_sqd_async_notify, 0) != 0) {
    Raise(IBV_EVENT_SQ_DRAINED);
  }
}

void QueuePair::HandleFault() {
  const Fault fault = *std::exchange(queues_.fault, std::nullopt);
  const bool in_request = fault.send_status != IBV_WC_WR_FLUSH_ERR;
  counters_.Add(Counter::kQpErrors);
  if (!queues_.send.empty()) {
    queues_.send.Complete(fault.send_status);
  } else if (in_request) {
    Raise(IBV_EVENT_QP_FATAL);
  }
  if (fault.event) Raise(*fault.event);
  // An unreliable QP goes on receiving after a bad request of its own.
  if (in_request && (spec_.type == IBV_QPT_UD || spec_.type == IBV_QPT_UC)) {
    queues_.attributes.qp_state = IBV_QPS_SQE;
  } else {
    EnterError();
  }
}

void QueuePair::EnterError() {
  queues_.attributes.qp_state = IBV_QPS_ERR;
  if (connection_ != nullptr) connection_->Stop();
  queues_.send.Flush();
  queues_.landing.Flush(OwnReceives());
  if (spec_.shared_receives != nullptr) Raise(IBV_EVENT_QP_LAST_WQE_REACHED);
}

void QueuePair::Reset() {
  connection_.reset();
  established_ = queues_.contacted = false;
  queues_.send.Clear();
  if (own_receives_) own_receives_->Clear();
  ForgetCompletions();
}

uint32_t QueuePair::CountCompletions() const {
  const auto count_in = [&](const CompletionQueue* cq) {
    return cq != nullptr ? cq->CountOf(qpn()) : 0;
  };
  return count_in(spec_.send_cq) +
         (spec_.receive_cq != spec_.send_cq ? count_in(spec_.receive_cq) : 0);
}

void QueuePair::ForgetCompletions() {
  queues_.landing.Flush(nullptr);  // A shared receive that was half filled is given back.
  if (spec_.send_cq != nullptr) spec_.send_cq->Forget(qpn());
  // Those of a shared queue stay, or the program would lose track of their buffers.
  if (own_receives_) spec_.receive_cq->Forget(qpn());
}

void QueuePair::Raise(ibv_event_type event) const {
  if (spec_.on_event) spec_.on_event(event);
}

}  // namespace spraynic
