#include "lib/fabric/fabric_state.h"

namespace spraynic {

// Queues are written all the time, so they keep off the cache lines that are only read.
size_t FabricState::QueuesOffset(const Topology& topology) {
  constexpr size_t kSeparation = 128;
  return ((sizeof(Header) + topology.part_count()) / kSeparation + 2) * kSeparation;
}

size_t FabricState::SizeFor(const FabricConfig& config, const Topology& topology) {
  const size_t queue_count = config.link_gbps > 0 ? size_t{2} * topology.link_count() : 0;
  return QueuesOffset(topology) + queue_count * sizeof(LinkQueue);
}

FabricState::FabricState(const Topology& topology, void* memory)
    : topology_(topology),
      header_(static_cast<Header*>(memory)),
      down_(reinterpret_cast<std::atomic<bool>*>(header_ + 1), topology.part_count()),
      queues_(
          reinterpret_cast<LinkQueue*>(static_cast<uint8_t*>(memory) + QueuesOffset(topology))) {}

// Here and below the summary flag is raised first and lowered last, so that it errs on the safe
// side if the writer dies.
void FabricState::SetUp(Part part, bool up) {
  header_->any_down = true;
  down_[part] = !up;
  if (up) header_->any_down = !PartsDown().empty();
}

std::vector<Part> FabricState::PartsDown() const {
  std::vector<Part> parts;
  for (Part part = 0; part < down_.size(); ++part) {
    if (!Up(part)) parts.push_back(part);
  }
  return parts;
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
