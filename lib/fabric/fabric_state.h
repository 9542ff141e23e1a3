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

// What is left of a link that still works, in each direction.
struct Degradation {
  bool operator==(const Degradation&) const = default;

  double rate = 1;  // As a fraction of its own, above 0. Only on a fabric with a link rate.
  double loss = 0;  // The chance that it loses a frame.
};

// A view of memory that the caller owns and that other processes may share. All zeros is a healthy,
// idle fabric. Callers of the setters take turns; readers need not.
class FabricState {
 public:
  static constexpr uint32_t kFromHost = UINT32_MAX;

  static size_t SizeFor(const FabricConfig& config, const Topology& topology);

  FabricState(const Topology& topology, void* memory);

  void SetUp(Part part, bool up);
  std::vector<Part> PartsDown() const;
  bool all_up() const { return (faults() & kSomeDown) == 0; }

  // Of a link, or of every link of a switch or plane. The default Degradation repairs the part.
  void Degrade(Part part, const Degradation& degradation);
  Degradation DegradationOf(Part part) const;
  std::vector<Part> PartsDegraded() const;
  bool degraded() const { return (faults() & kSomeDegraded) != 0; }
  // What the link, its plane and its ends come to: the lowest rate, and all of the losses.
  // `sender` is a switch, or kFromHost.
  Degradation DegradationOf(uint32_t sender, const Channel& channel) const;

  // Whether nothing is down or degraded.
  bool healthy() const { return faults() == 0; }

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
  static constexpr uint8_t kSomeDown = 1, kSomeDegraded = 2;

  struct Wear {
    std::atomic<float> rate;  // 0 for the whole of it.
    std::atomic<float> loss;
  };

  struct Header {
    std::atomic<uint8_t> faults;
    std::atomic<bool> impaired;
    std::atomic<double> loss, reorder, duplicate, corrupt, trim;
    std::atomic<Nanos> reorder_delay;
  };

  static size_t QueuesOffset(const Topology& topology);
  uint8_t faults() const { return header_->faults.load(std::memory_order_relaxed); }
  bool Up(Part part) const { return !down_[part].load(std::memory_order_relaxed); }

  const Topology& topology_;
  Header* header_;
  Wear* wear_;
  std::span<std::atomic<bool>> down_;
  LinkQueue* queues_;
};

}  // namespace spraynic
