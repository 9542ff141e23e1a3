// A congestion control context: the window, the credit and the paths towards one peer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "lib/transport/nscc.h"
#include "lib/uet/channel.h"
#include "lib/uet/path_selector.h"

namespace spraynic::uet {

// The RUD PDCs to one peer share one, and every other PDC has its own. Sizes are nominal bytes.
class Ccc {
 public:
  Ccc(Node& node, const Config& config, const Channel& channel, Delivery delivery, uint8_t id,
      uint64_t seed);

  PathSelector& paths() { return paths_; }
  Nscc& nscc() { return nscc_; }
  const Nscc& nscc() const { return nscc_; }
  bool uses_credit() const { return uses_credit_; }

  // A whole packet must fit, so that the smallest window is one packet and not two (§3.6.13).
  bool HasWindow() const { return nscc_.window() - nscc_.inflight() >= mtu_; }
  bool HasCredit() const { return !uses_credit_ || credit() > 0; }
  // How much may be sent before the window or the credit runs out.
  int64_t Budget() const {
    const int64_t open = nscc_.window() - nscc_.inflight() - mtu_ + 1;
    return uses_credit_ ? std::min(open, credit()) : open;
  }
  void OnSend(uint32_t size) {
    nscc_.OnSend(size);
    if (uses_credit_) Pay(size);
  }

  // RCCC. The field that names this context and asks for enough credit to send `backlog`.
  uint32_t CreditTarget(int64_t backlog);
  // Takes the receiver's running total, in 24 bits.
  void OnCredit(uint32_t units);
  // At the first answer, what is left of the credit for the first round trip is forfeit.
  void EndSpeculation() { speculative_ = 0; }

  // How often the retry timer of any of its PDCs has run out.
  uint32_t timeouts() const { return timeouts_; }
  void OnTimeout() {
    ++timeouts_;
    WakeMembers();
  }

  // The tasks that wait on it.
  void Join(Task& task) { members_.push_back(&task); }
  void Leave(Task& task) { std::erase(members_, &task); }
  // Call when one of them may have made room for the others.
  void WakeMembers() {
    if (members_.size() > 1) WakeEach();
  }

 private:
  int64_t credit() const { return speculative_ + balance_; }
  void Pay(int64_t size);
  void WakeEach();

  Scheduler& scheduler_;
  bool uses_credit_;
  uint8_t id_;
  uint32_t mtu_;
  Nscc nscc_;
  PathSelector paths_;

  int64_t speculative_;
  int64_t balance_ = 0;
  uint32_t granted_units_ = 0;
  uint32_t target_units_ = 0;

  uint32_t timeouts_ = 0;
  std::vector<Task*> members_;
  size_t first_woken_ = 0;
};

}  // namespace spraynic::uet
