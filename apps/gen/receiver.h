// The receive loop: checks each Send or Write-with-Immediate and returns credits for it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "apps/gen/endpoint.h"
#include "apps/gen/pattern.h"

namespace spraynic::gen {

struct ReceiveTotals {
  uint64_t verified_bytes = 0;  // Found right.
  uint64_t wrong_bytes = 0;
  uint64_t wrong_messages = 0;  // With wrong bytes, a wrong length, or out of turn.
  std::string first_wrong;

  void Add(const ReceiveTotals& later);
  // `what` completes a sentence about the message.
  void NoteWrong(uint32_t qp, uint64_t message, absl::string_view what);
  void NoteBytes(uint32_t qp, uint64_t message, size_t size, const Pattern::Mismatch& mismatch);
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReceiveTotals, verified_bytes, wrong_bytes, wrong_messages,
                                   first_wrong)

// A credit is an empty Write-with-Immediate that carries the number of messages consumed on its QP.
// It tells the sender that their slots are free and their receives posted again.
class Receiver {
 public:
  Receiver(const Endpoint& endpoint, uint64_t seed, ReceiveTotals& totals);

  // Plain writes, reads and atomics complete nothing here, but polling is also what drives the NIC.
  absl::Status Poll();

  uint64_t consumed() const { return consumed_; }

 private:
  struct Flow {
    uint64_t consumed = 0;
    uint64_t credited = 0;
    bool credit_in_flight = false;
  };

  absl::Status Complete(std::span<const ibv_wc> completions);
  void Inspect(uint32_t qp, uint64_t message, const ibv_wc& completion);
  absl::Status ReturnCredit(uint32_t qp);

  const Endpoint& endpoint_;
  const uint64_t seed_;
  const uint32_t credit_step_;
  ReceiveTotals& totals_;
  std::vector<Flow> flows_;
  uint64_t consumed_ = 0;
};

}  // namespace spraynic::gen
