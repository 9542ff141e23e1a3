// What changes while a fabric runs: faults, impairments and queues.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "lib/base/ports.h"
#include "lib/fabric/config.h"
#include "lib/fabric/link_queue.h"
#include "lib/fabric/topology.h"

namespace spraynic {

// A view of memory that the caller owns and that other processes may share. All zeros is a healthy,
// idle fabric. Callers of the setters take turns; readers need not.
class FabricState {
 public:
  static size_t SizeFor(const FabricConfig& config, const Topology& topology);

  FabricState(const Topology& topology, void* memory);

  void SetUp(Part part, bool up);
  std::vector<Part> PartsDown() const;
  bool all_up() const { return !header_->any_down.load(std::memory_order_relaxed); }

  // Whether the switch and its plane are up.
  bool SwitchUp(uint32_t index) const {
    return Up(topology_.SwitchPart(index)) && Up(topology_.switches()[index].plane);
  }
  // Whether the link and any switch at its far end are up.
  bool Passable(const Channel& channel) const {
    return Up(topology_.LinkPart(channel.link)) && (channel.to_host || SwitchUp(channel.node));
  }

  void SetImpairments(const Impairments& impairments);
  Impairments impairments() const;
  bool impaired() const { return header_->impaired.load(std::memory_order_relaxed); }

  // Only on a fabric with a link rate.
  LinkQueue& QueueOf(const Channel& channel) const { return queues_[channel.queue()]; }

 private:
  struct Header {
    std::atomic<bool> any_down;
    std::atomic<bool> impaired;
    std::atomic<double> loss, reorder, duplicate, corrupt, trim;
    std::atomic<Nanos> reorder_delay;
  };

  static size_t QueuesOffset(const Topology& topology);
  bool Up(Part part) const { return !down_[part].load(std::memory_order_relaxed); }

  const Topology& topology_;
  Header* header_;
  std::span<std::atomic<bool>> down_;
  LinkQueue* queues_;
};

}  // namespace spraynic
