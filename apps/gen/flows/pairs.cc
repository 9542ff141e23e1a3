#include "apps/gen/flows/pairs.h"

#include <algorithm>
#include <map>
#include <set>

#include "apps/gen/pattern.h"
#include "apps/gen/traffic.h"
#include "lib/base/random.h"

namespace spraynic::gen::flows {
namespace {

constexpr uint32_t kCacheLine = 64;
constexpr uint64_t kMostSlots = kMaxImmediatesInFlight;
constexpr uint64_t kFewestSlots = 2;
// Many pairs take fewer slots each, to stay within this.
constexpr uint64_t kBufferBudget = 256 << 20;
// A prime, so that a slot is not soon given the same window again.
constexpr uint64_t kWindows = 4093;

}  // namespace

std::vector<Pair> PairsOf(const workload::Workload& workload) {
  struct Need {
    uint64_t chunks = 0;
    uint64_t largest = 0;
  };
  std::map<std::pair<uint32_t, uint32_t>, Need> needs;
  for (const workload::Flow& flow : workload.flows) {
    Need& need = needs[{flow.source, flow.destination}];
    need.chunks += (flow.bytes + kChunkBytes - 1) / kChunkBytes;
    need.largest = std::max(need.largest, flow.bytes);
  }
  std::vector<Pair> pairs;
  for (const auto& [ends, need] : needs) {
    const uint32_t slot_bytes =
        (std::min<uint64_t>(need.largest, kChunkBytes) + kCacheLine - 1) / kCacheLine * kCacheLine;
    const uint64_t affordable =
        std::clamp(kBufferBudget / needs.size() / slot_bytes, kFewestSlots, kMostSlots);
    const uint32_t slots = std::min(need.chunks, affordable);
    pairs.push_back({ends.first, ends.second, slots, slot_bytes});
  }
  return pairs;
}

std::vector<uint32_t> HostsOf(std::span<const Pair> pairs) {
  std::set<uint32_t> hosts;
  for (const Pair& pair : pairs) hosts.insert({pair.source, pair.destination});
  return {hosts.begin(), hosts.end()};
}

Payload::Payload(uint64_t seed) : block_(kWindows * kCacheLine + kChunkBytes) {
  Pattern(seed, 0, 0).Fill(block_);
}

const uint8_t* Payload::Of(const Pair& pair, uint64_t chunk) const {
  const uint64_t first = MixBits(uint64_t{pair.source} << 32 | pair.destination) % kWindows;
  return &block_[(first + chunk) % kWindows * kCacheLine];
}

}  // namespace spraynic::gen::flows
