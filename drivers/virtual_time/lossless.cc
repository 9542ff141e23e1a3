// A virtual network whose switches pause their senders. A pause changes when frames that are
// already queued will leave, so they wait in the real queues of the standalone switch.
#include <limits>

#include "drivers/virtual_time/virtual_network.h"
#include "lib/fabric/traffic_manager.h"

namespace spraynic {

// Each queue has a fixed limit, of which the marking and pause thresholds are fractions.
void VirtualNetwork::MakeLossless(uint64_t seed) {
  FabricConfig config = config_;
  config.queue_bytes = forwarder_.DeepQueueBytes();
  const BufferConfig buffer{.bytes = std::numeric_limits<int64_t>::max() / 4, .lossless = true};
  queues_ = std::make_unique<TrafficManager>(config, buffer, forwarder_, switch_traffic_.size(),
                                             counters_, seed, nullptr);
}

bool VirtualNetwork::Paused(const Channel& uplink) const {
  return queues_->LinkAt(uplink.queue()).paused_until != 0;
}

uint64_t VirtualNetwork::pauses() const {
  uint64_t total = 0;
  if (queues_ == nullptr) return total;
  for (const auto& [queue, link] : queues_->links()) total += link.pauses;
  return total;
}

bool VirtualNetwork::Deadlocked() const { return queues_ != nullptr && queues_->Stalled(); }

void VirtualNetwork::Enqueue(uint32_t index, PacketId id, SwitchLink& came_by, Ticks now) {
  FrameView frame = packets_.ViewOf(id);
  const Egress egress = Route(index, id, frame);
  if (!egress || !forwarder_.Depart(index, egress.channel(), frame)) return packets_.Remove(id);
  SwitchLink& link = queues_->LinkAt(egress.channel().queue());
  link.sender = index;
  link.channel = egress.channel();
  link.last_hop = link.channel.to_host;
  if (!queues_->Enqueue(link, {.frame = frame, .came_by = &came_by, .loan = id}, now)) {
    return packets_.Remove(id);
  }
  if (meter_ != nullptr) {
    meter_->OnQueued(link.channel, frame.size, link.queue.depth(), CeilToNanos(now));
  }
}

void VirtualNetwork::ServeQueues(Nanos until) {
  while (const std::optional<TrafficManager::Arrival> arrival =
             queues_->NextArrival(ToTicks(until))) {
    Transit transit = arrival->parcel->transit;
    queues_->Recycle(arrival->parcel);
    const Channel& channel = arrival->link->channel;
    if (channel.to_host) {
      Carry(*transit.loan, transit.frame, {Hop::kHost, channel.host_port, channel.node},
            arrival->time);
    } else {
      packets_.Update(*transit.loan, transit.frame);
      Enqueue(channel.node, *transit.loan, *arrival->link, arrival->time);
    }
  }
}

}  // namespace spraynic
