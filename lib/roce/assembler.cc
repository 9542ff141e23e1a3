#include "lib/roce/assembler.h"

#include "lib/transport/verbs_rules.h"

namespace spraynic::roce {

Assembler::Assembler(WorkQueues& queues, Counters& counters)
    : queues_(queues), counters_(counters), mtu_(BytesOf(queues.attributes.path_mtu)) {}

Syndrome Assembler::Take(const Packet& packet, ReceiveQueue* xrc) {
  const uint16_t kind = packet.info().traits & (kSend | kWrite);
  const bool last = packet.Has(kLast);
  const size_t size = packet.payload.size();
  const bool size_fits = last ? size <= mtu_ && (size != 0 || packet.Has(kFirst)) : size == mtu_;
  if (open_ != (packet.Has(kFirst) ? 0 : kind) || !size_fits) return Syndrome::kInvalidRequest;

  ReceiveQueue& source = xrc != nullptr ? *xrc : *queues_.receives;
  const Syndrome answer = kind == kSend ? TakeSend(packet, source) : TakeWrite(packet, source, xrc);
  if (answer != Syndrome::kAck) return answer;
  open_ = last ? 0 : kind;
  counters_.Add(Counter::kRxPayloadBytes, size);
  queues_.received_bytes += size;
  if (last) counters_.Add(Counter::kRxMessages);
  return answer;
}

Syndrome Assembler::TakeSend(const Packet& packet, ReceiveQueue& source) {
  Landing& landing = queues_.landing;
  if (packet.Has(kFirst) && !landing.Claim(source)) return Syndrome::kNotReady;
  if (!landing.claimed()) return Syndrome::kRemoteOperationError;  // Its queue was destroyed.
  const ibv_wc_status status = landing.Append(packet.payload, packet.Has(kLast));
  if (status == IBV_WC_LOC_LEN_ERR) return FailReceive(status, Syndrome::kInvalidRequest);
  if (status != IBV_WC_SUCCESS) return FailReceive(status, Syndrome::kRemoteOperationError);
  if (packet.Has(kInvalidate) &&
      !queues_.memory.Invalidate(packet.immediate, source.spec().domain)) {
    return FailReceive(IBV_WC_LOC_ACCESS_ERR, Syndrome::kRemoteAccessError);
  }
  return packet.Has(kLast) ? CompleteReceive(packet, IBV_WC_RECV, landing.length())
                           : Syndrome::kAck;
}

Syndrome Assembler::TakeWrite(const Packet& packet, ReceiveQueue& source, const ReceiveQueue* xrc) {
  const bool first = packet.Has(kFirst), last = packet.Has(kLast);
  if (first) {
    address_ = packet.address;
    rkey_ = packet.rkey;
    length_ = left_ = packet.length;
  }
  const uint32_t size = packet.payload.size();
  if (length_ > kMaxMessageSize || (last ? size != left_ : size >= left_)) {
    return Syndrome::kInvalidRequest;
  }
  // A first packet answers for its whole message, so that one which overruns changes nothing.
  uint8_t* target =
      queues_.RemoteTarget(rkey_, address_, first ? length_ : size, IBV_ACCESS_REMOTE_WRITE, xrc);
  if (target == nullptr && size != 0) return Syndrome::kRemoteAccessError;
  if (packet.Has(kImmediate) && !queues_.landing.Claim(source)) return Syndrome::kNotReady;
  queues_.memory.Store(target, packet.payload, last);
  address_ += size;
  left_ -= size;
  return packet.Has(kImmediate) ? CompleteReceive(packet, IBV_WC_RECV_RDMA_WITH_IMM, length_)
                                : Syndrome::kAck;
}

Syndrome Assembler::CompleteReceive(const Packet& packet, ibv_wc_opcode opcode, uint32_t length) {
  Landing::Summary summary{.opcode = opcode,
                           .length = length,
                           .source_qpn = queues_.attributes.dest_qp_num,
                           .solicited = packet.bth.solicited};
  if (packet.Has(kImmediate | kInvalidate)) {
    summary.flags = packet.Has(kImmediate) ? IBV_WC_WITH_IMM : IBV_WC_WITH_INV;
    summary.immediate = packet.immediate;
  }
  if (queues_.landing.Complete(summary)) return Syndrome::kAck;
  queues_.fault = {.event = IBV_EVENT_QP_FATAL};
  return Syndrome::kRemoteOperationError;
}

Syndrome Assembler::FailReceive(ibv_wc_status status, Syndrome syndrome) {
  queues_.landing.Complete({}, status);
  queues_.fault = Fault();
  return syndrome;
}

}  // namespace spraynic::roce
