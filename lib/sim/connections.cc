#include "lib/sim/connections.h"

#include <algorithm>

#include "lib/base/status.h"

namespace spraynic::sim {
namespace {

uint64_t DivideUp(uint64_t dividend, uint64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

}  // namespace

// Each QP takes whole packets, so a small flow leaves some of them unused.
absl::StatusOr<uint32_t> Connections::Start(workload::FlowId id, Station& sender,
                                            Station& receiver) {
  const workload::Flow& flow = workload_.flows[id];
  ASSIGN_OR_RETURN(uint32_t index, Choose(flow, sender, receiver));
  const uint64_t share =
      DivideUp(DivideUp(flow.bytes, scenario_.mtu), scenario_.qps) * scenario_.mtu;
  uint32_t writes = 0;
  for (uint64_t left = flow.bytes; left != 0 || writes == 0; ++index) {
    const uint64_t bytes = std::min(left, share);
    left -= bytes;
    writes += std::max<uint64_t>(DivideUp(bytes, BlankMemory::kSize), 1);
    lanes_[index].waiting.push_back({id, bytes});
    RETURN_IF_ERROR(Post(index));
  }
  return writes;
}

absl::StatusOr<uint32_t> Connections::Choose(const workload::Flow& flow, Station& sender,
                                             Station& receiver) {
  Pool& pool = pools_[{sender.host(), receiver.host(), flow.group}];
  if (!pool.connections.empty()) {
    pool.turn = (pool.turn + 1) % pool.connections.size();
    const uint32_t first = pool.connections[pool.turn];
    if (workload_.groups[flow.group].collective_bytes != 0 || IsIdle(first)) return first;
  }
  const uint32_t first = lanes_.size();
  for (uint32_t count = 0; count < scenario_.qps; ++count) {
    ASSIGN_OR_RETURN(const auto ends, Station::Connect(sender, receiver, scenario_));
    lanes_.push_back({&sender, &receiver, ends.first, ends.second});
  }
  pool.connections.push_back(first);
  return first;
}

bool Connections::IsIdle(uint32_t first) const {
  return std::all_of(
      lanes_.begin() + first, lanes_.begin() + first + scenario_.qps,
      [](const Lane& lane) { return lane.open == 0 && lane.near->state() == IBV_QPS_RTS; });
}

absl::Status Connections::Post(uint32_t index) {
  Lane& lane = lanes_[index];
  for (; lane.open < Station::kDepth && !lane.waiting.empty(); ++lane.open) {
    Lane::Part& part = lane.waiting[lane.first_waiting];
    const uint32_t size = std::min<uint64_t>(part.bytes, BlankMemory::kSize);
    const bool notifies = workload_.flows[part.flow].on_received != workload::kNoTrigger;
    RETURN_IF_ERROR(lane.sender->Write(*lane.near, *lane.receiver, notifies ? lane.far : nullptr,
                                       uint64_t{index} << 32 | part.flow, size));
    part.bytes -= size;
    if (part.bytes == 0 && ++lane.first_waiting == lane.waiting.size()) {
      lane.waiting.clear();
      lane.first_waiting = 0;
    }
  }
  return absl::OkStatus();
}

absl::Status Connections::OnWritten(const ibv_wc& completion) {
  const uint32_t index = completion.wr_id >> 32;
  --lanes_[index].open;
  return Post(index);
}

}  // namespace spraynic::sim
