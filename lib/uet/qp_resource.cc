#include "lib/uet/qp_resource.h"

#include <utility>

#include "lib/transport/verbs_rules.h"
#include "lib/uet/access.h"
#include "lib/uet/qp_flow.h"

namespace spraynic::uet {
namespace {

bool UsesReceive(const Request& request) {
  return request.opcode == Opcode::kSend || IsDeferrable(request.opcode) ||
         (request.opcode == Opcode::kWrite && request.Has(Request::kHeaderData));
}

}  // namespace

Syndrome SyndromeOf(ReturnCode code) {
  switch (code) {
    case ReturnCode::kBadKey:
    case ReturnCode::kBadAddress:
    case ReturnCode::kBadJob:
    case ReturnCode::kPermissionViolation:
      return Syndrome::kRemoteAccessError;
    case ReturnCode::kUnsupportedOperation:
    case ReturnCode::kUnsupportedSize:
    case ReturnCode::kOperationViolation:
    case ReturnCode::kTooLong:
    case ReturnCode::kAtomicUnsupportedOperation:
    case ReturnCode::kAtomicUnsupportedType:
    case ReturnCode::kAtomicUnsupportedSize:
    case ReturnCode::kAtomicUnaligned:
      return Syndrome::kInvalidRequest;
    default:
      return Syndrome::kRemoteOperationError;
  }
}

QpResource::QpResource(WorkQueues& queues, uint32_t job, Scheduler& scheduler, Task& connection)
    : Resource({.number = queues.qpn, .job = job, .domain = queues.domain}),
      queues_(queues),
      scheduler_(scheduler),
      connection_(connection),
      peer_(PeerOf(queues.attributes)) {}

ReturnCode QpResource::Admit(const Inbound& message) const {
  const bool from_peer =
      message.source == peer_ && message.request.initiator == queues_.attributes.dest_qp_num;
  const bool working = !failed_ && !queues_.fault;
  return from_peer && UsesPdc(message.delivery) && working ? ReturnCode::kOk
                                                           : ReturnCode::kDisabled;
}

Resource::Verdict QpResource::Open(Inbound& message) {
  const Request& request = message.request;
  NoteContact();
  const bool known = request.opcode <= Opcode::kSend || request.opcode == Opcode::kDeferrableSend;
  if (!known || request.length > kMaxMessageSize) {
    const ReturnCode code = known ? ReturnCode::kTooLong : ReturnCode::kUnsupportedOperation;
    Fail(message, code);
    return {code};
  }
  if (!UsesReceive(request)) return {};
  if (!queues_.landing.Claim(*queues_.receives)) return {ReturnCode::kDisabledGeneration};
  landing_ = &message;
  if (request.opcode != Opcode::kWrite && request.length > queues_.landing.capacity()) {
    return {FailReceive(IBV_WC_LOC_LEN_ERR, ReturnCode::kTooLong)};
  }
  return {};
}

bool QpResource::Place(const Inbound& message, uint32_t offset, Bytes data, bool last) {
  return landing_ == &message && queues_.landing.Place(offset, data, last);
}

std::span<uint8_t> QpResource::RoomFor(const Inbound& message) {
  return landing_ == &message ? queues_.landing.FirstBytes(message.request.length)
                              : std::span<uint8_t>();
}

void QpResource::OnWritten(const Inbound& message) {
  NoteContact();
  queues_.received_bytes += message.request.length;
}

ReturnCode QpResource::Close(Inbound& message) {
  const Request& request = message.request;
  if (CarriesData(request.opcode)) queues_.received_bytes += request.length;
  if (!UsesReceive(request)) return ReturnCode::kOk;
  if (landing_ != &message) return ReturnCode::kCancelled;
  const uint64_t data = request.header_data;
  Landing::Summary summary{
      .opcode = request.opcode == Opcode::kWrite ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
      .length = request.length,
      .source_qpn = request.initiator};
  if (request.Has(Request::kHeaderData)) {
    const bool invalidates = (data & qp_header_data::kInvalidate) != 0;
    if (invalidates && !queues_.memory.Invalidate(data, queues_.receives->spec().domain)) {
      return FailReceive(IBV_WC_LOC_ACCESS_ERR, ReturnCode::kBadKey);
    }
    summary.solicited = (data & qp_header_data::kSolicited) != 0;
    summary.immediate = data;
    if ((data & qp_header_data::kNoImmediate) == 0) {
      summary.flags = invalidates ? IBV_WC_WITH_INV : IBV_WC_WITH_IMM;
    }
  }
  landing_ = nullptr;
  if (queues_.landing.Complete(summary)) return ReturnCode::kOk;
  Raise({.event = IBV_EVENT_QP_FATAL});
  return ReturnCode::kHostFailure;
}

// A receive that was claimed for a message which its sender gave up stays claimed for the next.
void QpResource::Fail(Inbound& message, ReturnCode code) {
  const bool has_receive = landing_ == &message;
  if (has_receive) landing_ = nullptr;
  if (code == ReturnCode::kCancelled || code == ReturnCode::kInitiatorError) return;
  if (code != ReturnCode::kHostFailure) return Raise({.event = EventOfNak(SyndromeOf(code))});
  if (has_receive) FailReceive(IBV_WC_LOC_PROT_ERR, code);
}

ReturnCode QpResource::FailReceive(ibv_wc_status status, ReturnCode code) {
  queues_.landing.Complete({}, status);
  Raise({});
  return code;
}

void QpResource::Raise(const Fault& fault) {
  if (std::exchange(failed_, true)) return;
  landing_ = nullptr;
  if (!queues_.fault) queues_.fault = fault;
  scheduler_.Touch(connection_);
}

}  // namespace spraynic::uet
