#include "lib/nic/queue_pair.h"

#include <utility>

#include "lib/base/status.h"
#include "lib/nic/qp_attributes.h"

namespace spraynic {

QueuePair::QueuePair(uint32_t qpn, QpSpec spec, const MemoryTable& memory, Counters& counters)
    : spec_(std::move(spec)),
      counters_(counters),
      queues_{.qpn = qpn,
              .domain = spec_.domain,
              .memory = memory,
              .send = SendQueue(
                  {qpn, spec_.domain, spec_.capacity.max_send_wr, spec_.capacity.max_send_sge,
                   spec_.capacity.max_inline_data, spec_.signal_all},
                  memory, *spec_.send_cq),
              .receive = ReceiveQueue(qpn, spec_.capacity.max_recv_wr, spec_.capacity.max_recv_sge,
                                      *spec_.receive_cq)},
      attributes_{.cap = spec_.capacity} {}

absl::Status QueuePair::Modify(const ibv_qp_attr& change, int mask, mrc::Node& node,
                               mrc::Endpoint& endpoint, uint64_t seed) {
  ASSIGN_OR_RETURN(const ibv_qp_attr next, ChangedAttributes(attributes_, change, mask, node.link));
  if (next.qp_state == IBV_QPS_RTR) {
    ASSIGN_OR_RETURN(connection_,
                     mrc::Connection::Open(node, endpoint, queues_,
                                           {.config = *spec_.transport,
                                            .peer = IpAddress::FromV6(next.ah_attr.grh.dgid.raw),
                                            .peer_qpn = next.dest_qp_num,
                                            .mtu = BytesOf(next.path_mtu),
                                            .first_receive_psn = next.rq_psn,
                                            .seed = seed}));
  } else if (next.qp_state == IBV_QPS_RTS && state() == IBV_QPS_RTR) {
    connection_->StartSending(next.sq_psn, next.timeout, next.retry_cnt);
  } else if (next.qp_state == IBV_QPS_ERR) {
    Flush();
  } else if (next.qp_state == IBV_QPS_RESET) {
    connection_.reset();
    queues_.send.Clear();
    queues_.receive.Clear();
  }
  attributes_ = next;
  queues_.access = next.qp_access_flags;
  return absl::OkStatus();
}

absl::Status QueuePair::PostSend(const ibv_send_wr& request) {
  if (state() != IBV_QPS_RTS && state() != IBV_QPS_ERR) {
    return absl::InvalidArgumentError("the QP is not ready to send");
  }
  RETURN_IF_ERROR(mrc::Connection::CheckOpcode(request.opcode));
  RETURN_IF_ERROR(queues_.send.Push(request));
  if (state() == IBV_QPS_ERR) Flush();
  return absl::OkStatus();
}

absl::Status QueuePair::PostReceive(const ibv_recv_wr& request) {
  if (state() == IBV_QPS_RESET) return absl::InvalidArgumentError("the QP is in the RESET state");
  RETURN_IF_ERROR(queues_.receive.Push(request));
  if (state() == IBV_QPS_ERR) Flush();
  return absl::OkStatus();
}

void QueuePair::HandleFault() {
  Fault fault = *std::exchange(queues_.fault, std::nullopt);
  attributes_.qp_state = IBV_QPS_ERR;
  counters_.Add(Counter::kQpErrors);
  if (!queues_.send.empty()) {
    queues_.send.Complete(fault.send_status);
  } else if (!fault.event) {
    fault.event = IBV_EVENT_QP_FATAL;
  }
  Flush();
  if (fault.event && spec_.on_event) spec_.on_event(*fault.event);
}

void QueuePair::Flush() {
  if (connection_ != nullptr) connection_->Stop();
  queues_.send.Flush();
  queues_.receive.Flush();
}

}  // namespace spraynic
