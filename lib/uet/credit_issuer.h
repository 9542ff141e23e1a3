// The receiver's half of RCCC: shares out its link among the senders that ask for it.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "lib/transport/task.h"
#include "lib/uet/link.h"

namespace spraynic::uet {

// One sender's congestion control context. Counts are cumulative, in kByteCountUnit.
struct CreditAccount {
  uint32_t credit = 0;
  uint32_t target = 0;
  uint32_t window = 0;  // The sender's largest, as far as we can tell.
  uint32_t packet = 0;
  float share_on_wire = 1;  // Of each nominal byte.
  // The PDC and path on which it last asked. Null once that has closed.
  const Link* link = nullptr;
  Entropy entropy = 0;
  uint8_t port = 0;
  bool active = false;  // In line for credit that it asked for.
  bool idle = false;    // In line for credit that nobody wants.
  bool untold = false;
};

class CreditIssuer final : public Task {
 public:
  explicit CreditIssuer(Node& node) : node_(node) {}

  // Takes the credit target of a request or a credit request. `account` is the PDC's.
  void OnTarget(const Link& link, const Received& received,
                std::shared_ptr<CreditAccount>& account);
  static void Tell(const CreditAccount& account);

  Nanos deadline() const override {
    return active_.empty() && idle_.empty() ? kNever : next_grant_at_;
  }
  void OnTimer(Nanos now) override;

 private:
  using Line = std::deque<std::shared_ptr<CreditAccount>>;

  void Enqueue(const std::shared_ptr<CreditAccount>& account);

  Node& node_;
  Line active_;
  Line idle_;
  std::vector<std::shared_ptr<CreditAccount>> untold_;
  Nanos next_grant_at_ = 0;
};

}  // namespace spraynic::uet
