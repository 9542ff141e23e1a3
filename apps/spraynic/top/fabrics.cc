#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "apps/spraynic/top/networks.h"
#include "drivers/local/local_fabric.h"
#include "lib/base/clock.h"

namespace spraynic::top {
namespace {

// A queue is kept as the time at which it will be empty. With no link rate there are none.
std::vector<QueueReading> ReadQueues(const LocalFabric& fabric, Nanos since) {
  const double bytes_per_tick = fabric.config().link_gbps / (8 * kTicksPerNano);
  std::vector<QueueReading> queues;
  if (bytes_per_tick == 0) return queues;
  for (uint32_t link = 0; link < fabric.topology().link_count(); ++link) {
    for (const uint8_t direction : {Channel::kUp, Channel::kDown}) {
      const Channel channel{.link = link, .direction = direction};
      const LinkQueue& queue = fabric.state().QueueOf(channel);
      if (queue.DataBacklog(ToTicks(since)) == 0) continue;
      const uint8_t speed = fabric.topology().DescribeChannel(channel.queue()).kind.speed;
      const uint64_t depth =
          std::llround(bytes_per_tick * speed * queue.DataBacklog(ToTicks(MonotonicNow())));
      queues.push_back({.name = fabric.topology().ChannelName(channel.queue()), .depth = depth});
    }
  }
  return queues;
}

NetworkReading Read(const LocalFabric& fabric, Nanos since) {
  NetworkReading reading{.name = "fabric:" + fabric.name(),
                         .taken_at = MonotonicNow(),
                         .answered = true,
                         .queues = ReadQueues(fabric, since)};
  for (const Part part : fabric.state().PartsDown()) {
    absl::StrAppend(&reading.down, reading.down.empty() ? "" : " ",
                    fabric.topology().PartName(part));
  }
  for (uint32_t seat = 0; seat < fabric.seats_used(); ++seat) {
    for (size_t index = 0; index < kFabricCounterNames.size(); ++index) {
      reading.Count(kFabricCounterNames[index], fabric.CountersOf(seat).fabric.all[index].value());
    }
  }
  return reading;
}

}  // namespace

void NetworkReading::Count(absl::string_view counter, uint64_t value) {
  if (CountsDrops(counter)) dropped += value;
  if (counter == "ecn_marked") marked += value;
  if (CountsTrims(counter)) trimmed += value;
}

std::vector<NetworkReading> ReadFabrics(Nanos since) {
  std::vector<NetworkReading> readings;
  for (const std::string& name : LocalFabric::List().value_or(std::vector<std::string>())) {
    const absl::StatusOr<std::unique_ptr<LocalFabric>> fabric = LocalFabric::Peek(name);
    if (fabric.ok() && !(*fabric)->Members().empty()) readings.push_back(Read(**fabric, since));
  }
  return readings;
}

}  // namespace spraynic::top
