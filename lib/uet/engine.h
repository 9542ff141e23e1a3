// The UET transport of one NIC: a fabric endpoint.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/uet/credit_issuer.h"
#include "lib/uet/pdc_table.h"

namespace spraynic::uet {

// Flows send through it, and resources in its directory receive. It outlives both.
class Engine {
 public:
  Engine(Node& node, MemoryTable& memory, Config config, uint64_t seed);

  Node& node() const { return context_.node; }
  const Config& config() const { return context_.config; }
  Directory& directory() { return context_.directory; }
  Random& random() { return context_.random; }
  PdcTable& pdcs() { return pdcs_; }

  // The largest payload of a packet to that address. The node has one of the same family.
  uint32_t MaxPayloadTo(const IpAddress& remote) const;

  // The frame in hand IsUet, and has one of the node's addresses. This may take more like it.
  void Receive(RxBurst& burst, Nanos now);

  // Call between polls.
  bool needs_sweep() const { return !context_.finished.empty(); }
  void Sweep() { pdcs_.Sweep(); }

  // A resource that heard from there is going, and the process may be about to.
  void TakeLeaveOf(const IpAddress& address, uint32_t number);
  // The NIC is about to be destroyed.
  void TakeLeave();

 private:
  // Each returns the counter of a frame that it drops.
  std::optional<Counter> Parse(RxBurst& burst);
  std::optional<Counter> Dispatch(RxBurst& burst, Nanos now);
  std::optional<Counter> DispatchSyn(Nanos now);
  void DispatchStateless();
  void Deliver(Pdc& pdc, Nanos now);
  bool IsForOther();
  void Refuse(NackCode code);
  // To whoever sent the packet in hand, with whom there need be no PDC.
  Channel& ChannelBack();

  CreditIssuer credits_;
  Context context_;
  PdcTable pdcs_;
  Received received_;
  std::optional<Channel> channel_back_;
  uint32_t channel_back_id_ = 0;
};

}  // namespace spraynic::uet
