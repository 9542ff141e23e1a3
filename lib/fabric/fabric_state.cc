#include "lib/fabric/fabric_state.h"

#include <algorithm>

namespace spraynic {

// Queues are written all the time, so they keep off the cache lines that are only read.
size_t FabricState::QueuesOffset(const Topology& topology) {
  constexpr size_t kSeparation = 128;
  const size_t of_parts = topology.part_count() * (sizeof(Wear) + sizeof(bool));
  return ((sizeof(Header) + of_parts) / kSeparation + 2) * kSeparation;
}

size_t FabricState::SizeFor(const FabricConfig& config, const Topology& topology) {
  const size_t queue_count = config.link_gbps > 0 ? size_t{2} * topology.link_count() : 0;
  return QueuesOffset(topology) + queue_count * sizeof(LinkQueue);
}

FabricState::FabricState(const Topology& topology, void* memory)
    : topology_(topology),
      header_(static_cast<Header*>(memory)),
      wear_(reinterpret_cast<Wear*>(header_ + 1)),
      down_(reinterpret_cast<std::atomic<bool>*>(wear_ + topology.part_count()),
            topology.part_count()),
      queues_(
          reinterpret_cast<LinkQueue*>(static_cast<uint8_t*>(memory) + QueuesOffset(topology))) {}

// Here and below the summary flag is raised first and lowered last, so that it errs on the safe
// side if the writer dies.
void FabricState::SetUp(Part part, bool up) {
  header_->faults |= kSomeDown;
  down_[part] = !up;
  if (up && PartsDown().empty()) header_->faults &= ~kSomeDown;
}

std::vector<Part> FabricState::PartsDown() const {
  std::vector<Part> parts;
  for (Part part = 0; part < down_.size(); ++part) {
    if (!Up(part)) parts.push_back(part);
  }
  return parts;
}

void FabricState::Degrade(Part part, const Degradation& degradation) {
  if (degradation == DegradationOf(part)) return;
  header_->faults |= kSomeDegraded;
  wear_[part].rate = degradation.rate == 1 ? 0 : degradation.rate;
  wear_[part].loss = degradation.loss;
  if (degradation == Degradation{} && PartsDegraded().empty()) header_->faults &= ~kSomeDegraded;
}

Degradation FabricState::DegradationOf(Part part) const {
  const float rate = wear_[part].rate.load(std::memory_order_relaxed);
  return {.rate = rate == 0 ? 1 : rate, .loss = wear_[part].loss.load(std::memory_order_relaxed)};
}

std::vector<Part> FabricState::PartsDegraded() const {
  std::vector<Part> parts;
  for (Part part = 0; degraded() && part < down_.size(); ++part) {
    if (DegradationOf(part) != Degradation{}) parts.push_back(part);
  }
  return parts;
}

Degradation FabricState::DegradationOf(uint32_t sender, const Channel& channel) const {
  Degradation all = DegradationOf(topology_.LinkPart(channel.link));
  const auto add = [&](Part part) {
    const Degradation more = DegradationOf(part);
    all = {std::min(all.rate, more.rate), all.loss + more.loss - all.loss * more.loss};
  };
  if (sender != kFromHost) add(topology_.SwitchPart(sender));
  if (!channel.to_host) add(topology_.SwitchPart(channel.node));
  add(topology_.switches()[channel.to_host ? sender : channel.node].plane);
  return all;
}

void FabricState::SetImpairments(const Impairments& impairments) {
  const auto& [loss, reorder, duplicate, corrupt, trim, reorder_delay] = impairments;
  header_->impaired = true;
  header_->reorder_delay = reorder_delay;
  header_->loss = loss;
  header_->reorder = reorder;
  header_->duplicate = duplicate;
  header_->corrupt = corrupt;
  header_->trim = trim;
  header_->impaired = loss + reorder + duplicate + corrupt + trim > 0;
}

Impairments FabricState::impairments() const {
  return {.loss = header_->loss,
          .reorder = header_->reorder,
          .duplicate = header_->duplicate,
          .corrupt = header_->corrupt,
          .trim = header_->trim,
          .reorder_delay = header_->reorder_delay};
}

}  // namespace spraynic
