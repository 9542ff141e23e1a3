// Turns what a message endpoint reports into completions and counts.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "lib/endpoint/work.h"
#include "lib/provider/address_vector.h"
#include "lib/provider/completions.h"

namespace spraynic::provider {

// The flags of a label are those of its completion entry, and these beside.
inline constexpr uint64_t kLabelFlags = FI_COMPLETION | FI_DISCARD | FI_MULTI_RECV | FI_INJECT;

// Guarded by the domain's lock.
class Reporter final : public endpoint::Observer {
 public:
  Reporter(FiDomain& domain, uint64_t caps) : domain_(domain), caps_(caps) {}

  // Gives what fi_ep_bind returns.
  int Bind(fid_t object, uint64_t flags);
  const FiAddressVector* addresses() const { return addresses_.get(); }

  // `direction` is FI_TRANSMIT or FI_RECV.
  bool HasRoomFor(uint64_t direction) const {
    const Side& side = SideOf(direction);
    return side.queue == nullptr || side.queue->HasRoom();
  }
  // FI_COMPLETION if an operation with these flags has an entry for its success, or else 0.
  uint64_t CompletionFlag(uint64_t direction, uint64_t flags) const {
    return SideOf(direction).selective ? flags & FI_COMPLETION : FI_COMPLETION;
  }

  // The program was told that these were as good as sent, and may close the endpoint.
  void OnInjected() { ++injected_; }
  bool has_injected() const { return injected_ != 0; }

  // `header` is null if nothing matched.
  void OnPeeked(const endpoint::Label& label, const endpoint::Header* header);

  bool HasRoom() const override { return HasRoomFor(FI_RECV); }
  void OnEnded(const endpoint::Label& label, uet::ReturnCode code) override;
  void OnReceived(const endpoint::Receipt& receipt) override;
  void OnAccessed(const uet::Request& request, const endpoint::Header& header) override;

 private:
  struct Side {
    std::shared_ptr<FiCompletionQueue> queue;
    bool selective = false;
  };

  // What a counter can be bound to.
  static constexpr std::array<uint64_t, 6> kEvents = {FI_SEND,  FI_RECV,        FI_READ,
                                                      FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE};

  const Side& SideOf(uint64_t direction) const {
    return direction == FI_RECV ? receive_ : transmit_;
  }
  int BindQueue(const FiCompletionQueue& queue, uint64_t flags);
  int BindCounter(const FiCounter& counter, uint64_t flags);
  void Count(uint64_t flags, bool succeeded) const;
  void PushReceived(const fi_cq_tagged_entry& entry, const endpoint::Header& header) const;

  FiDomain& domain_;
  const uint64_t caps_;
  std::shared_ptr<FiAddressVector> addresses_;
  std::shared_ptr<FiEventQueue> events_;
  Side transmit_;
  Side receive_;
  std::array<std::shared_ptr<FiCounter>, kEvents.size()> counters_;
  uint64_t counted_ = 0;  // The events that have one.
  size_t injected_ = 0;
};

}  // namespace spraynic::provider
