// The receiving side of an RC QP as a UET resource.
#pragma once

#include <cstdint>
#include <utility>

#include "lib/rdma/work_queues.h"
#include "lib/transport/scheduler.h"
#include "lib/uet/resource.h"
#include "lib/wire/infiniband.h"

namespace spraynic::uet {

// The NAK that RC would have sent for a failure at the target.
Syndrome SyndromeOf(ReturnCode code);

// The QP number is its absolute address. As under RC, a bad request puts the QP in the error state.
class QpResource final : public Resource {
 public:
  // `connection` is touched when the QP has something to act on.
  QpResource(WorkQueues& queues, uint32_t job, Scheduler& scheduler, Task& connection);

  // Whether a request has put the QP in the error state. It then admits no more.
  bool failed() const { return failed_; }

  uint32_t rights() const override {
    return queues_.attributes.qp_access_flags & ~kAccessIdempotent;
  }
  ReturnCode Admit(const Inbound& message) const override;
  Verdict Open(Inbound& message) override;
  bool Place(const Inbound& message, uint32_t offset, Bytes data, bool last) override;
  std::span<uint8_t> RoomFor(const Inbound& message) override;
  ReturnCode Close(Inbound& message) override;
  void OnWritten(const Inbound& message) override;
  void Fail(Inbound& message, ReturnCode code) override;

 private:
  void NoteContact() {
    if (!std::exchange(queues_.contacted, true)) scheduler_.Touch(connection_);
  }
  ReturnCode FailReceive(ibv_wc_status status, ReturnCode code);
  void Raise(const Fault& fault);

  WorkQueues& queues_;
  Scheduler& scheduler_;
  Task& connection_;
  IpAddress peer_;
  bool failed_ = false;
  // The message that has the claimed receive. An earlier one, on a PDC that has failed, has lost
  // it.
  const Inbound* landing_ = nullptr;
};

}  // namespace spraynic::uet
