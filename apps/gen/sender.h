// The send loop.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "apps/gen/endpoint.h"
#include "apps/gen/histogram.h"
#include "apps/gen/receiver.h"
#include "lib/base/nanos.h"

namespace spraynic::gen {

struct SendTotals {
  uint64_t messages = 0;  // Completed.
  uint64_t bytes = 0;
  Nanos elapsed = 0;
  Histogram latency;
};

// Drives one run on a connected endpoint, and adds what it achieves to `totals`.
class Sender {
 public:
  Sender(const Endpoint& endpoint, uint64_t seed, SendTotals& totals);

  // Posts and polls until `deadline`, the end of the run, or the first error.
  absl::Status RunUntil(Nanos deadline);

  // Posts no more. The run ends when the requests in flight have completed.
  void Drain() { limit_ = posted_; }

  bool Finished() const { return completed_ == limit_; }
  uint64_t completed() const { return completed_; }
  uint64_t in_flight() const { return posted_ - completed_; }
  // Of the reads and atomics that it has verified since it was last asked.
  ReceiveTotals TakeFindings() { return std::exchange(findings_, {}); }

 private:
  static constexpr uint32_t kMaxBatch = 16;

  struct Flow {
    uint64_t posted = 0;
    uint32_t in_flight = 0;
    uint32_t credited = 0;  // Messages that the receiver is done with, modulo 2^32.
  };

  uint64_t Allowance() const;
  uint32_t Room(const Flow& flow) const;
  absl::Status PostRound();
  absl::Status PostBatch(uint32_t qp, uint32_t count);
  void Prepare(uint32_t qp, uint64_t message) const;
  void Inspect(uint32_t qp, uint64_t message);
  absl::Status Complete(std::span<const ibv_wc> completions);

  const Endpoint& endpoint_;
  const Traffic traffic_;
  const uint64_t seed_;
  const uint32_t in_flight_limit_;
  const uint32_t credit_window_;
  const uint32_t batch_;
  SendTotals& totals_;
  ReceiveTotals findings_;
  std::vector<Flow> flows_;
  uint32_t next_qp_ = 0;
  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  uint64_t limit_;
  const Nanos start_;
  const Nanos end_;
  Nanos now_;
  std::array<ibv_send_wr, kMaxBatch> requests_{};
  std::array<ibv_sge, kMaxBatch> sources_{};
};

}  // namespace spraynic::gen
