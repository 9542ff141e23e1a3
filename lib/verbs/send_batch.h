// The work requests that a program builds between ibv_wr_start and ibv_wr_complete.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "absl/status/status.h"

namespace spraynic::verbs {

// The builders cannot report a mistake, so the first is kept for the end. One thread at a time is
// between Start and End.
class SendBatch {
 public:
  explicit SendBatch(const ibv_qp_cap& capacity);

  void Start();
  void End() { mutex_.unlock(); }

  ibv_send_wr& Add(ibv_wr_opcode opcode, uint64_t id, unsigned flags);
  ibv_send_wr& last() { return requests_[count_]; }
  // Both give the last request its data.
  void SetSegments(std::span<const ibv_sge> segments);
  void SetInline(std::span<const ibv_data_buf> pieces);
  [[gnu::cold]] void Spoil(absl::StatusCode code, const char* reason);

  const absl::Status& status() const { return status_; }
  // Null if there are none.
  const ibv_send_wr* first() const { return requests_[0].next; }

 private:
  const uint32_t depth_;
  const uint32_t max_segments_;
  const uint32_t max_inline_;
  // Each has a slot for every request, numbered from 1, and costs no memory until it is used.
  // Request 0 heads the list.
  const std::unique_ptr<ibv_send_wr[]> requests_;
  const std::unique_ptr<ibv_sge[]> segments_;
  const std::unique_ptr<uint8_t[]> inline_data_;

  std::mutex mutex_;
  size_t count_ = 0;
  absl::Status status_;
};

// Fills in the ibv_wr_* calls of a Qp that has a batch.
void OfferSendBatches(ibv_qp_ex& qp);

}  // namespace spraynic::verbs
