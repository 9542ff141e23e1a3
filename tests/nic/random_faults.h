// What the seeded runs of every transport share.
#pragma once

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "lib/base/counters.h"
#include "lib/base/random.h"
#include "lib/fabric/config.h"
#include "lib/uet/config.h"

namespace spraynic::testing {

template <typename T>
T Pick(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random.Below(choices.size())];
}

inline void FillRandomly(std::span<uint8_t> bytes, Random& random) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t word = random.Next();
    std::memcpy(&bytes[at], &word, std::min(sizeof word, bytes.size() - at));
  }
}

inline FabricConfig RandomFabric(Random& random) {
  const auto sometimes = [&](double most) {
    return random.Chance(0.5) ? most * random.Below(101) / 100 : 0;
  };
  return {.topology = {.planes = Pick(random, {1, 2, 3, 8}), .radix = Pick(random, {4, 8})},
          .link_gbps = Pick(random, {25.0, 100.0}),
          .queue_bytes = Pick(random, {0U, 12'000U}),
          .trimming = random.Chance(0.7),
          .decapsulate = random.Chance(0.3),
          .forwarding = Pick(random, {Forwarding::kEcmp, Forwarding::kStructured}),
          .impairments = {.loss = sometimes(0.15),
                          .reorder = sometimes(0.3),
                          .duplicate = sometimes(0.1),
                          .corrupt = sometimes(0.05),
                          .trim = sometimes(0.1),
                          .reorder_delay = Pick(random, {2, 20, 200}) * kMicrosecond}};
}

inline uet::Config RandomUetConfig(Random& random) {
  using uet::Congestion, uet::Delivery, uet::Spraying;
  return {.ip_only = random.Chance(0.3),
          .ordered_delivery = Pick(random, {Delivery::kRud, Delivery::kRud, Delivery::kRod}),
          .congestion = Pick(random, {Congestion::kNscc, Congestion::kRccc, Congestion::kBoth}),
          .spraying = Pick(
              random, {Spraying::kOblivious, Spraying::kBitmap, Spraying::kReps, Spraying::kMixed}),
          .ev_mode = Pick(random,
                          {EvMode::kUdpPort, EvMode::kStructured, EvMode::kSrv6, EvMode::kSrv6Srh}),
          .ev_count = Pick(random, {1U, 16U, 256U}),
          .mpr = Pick<uint8_t>(random, {1, 8, 32}),
          .pdcs_per_peer = Pick(random, {1U, 8U}),
          .idle_time = Pick(random, {5 * kMicrosecond, 200 * kMillisecond}),
          .start_psn_bits = Pick(random, {0U, 0xffffff00, 0xffffff00})};
}

// Most runs cross the end of the PSN space.
inline uint32_t RandomFirstPsn(Random& random) {
  return random.Chance(0.7) ? 0xffffff - random.Below(300) : random.Below(1 << 24);
}

inline std::string Summary(const Counters& counters) {
  std::string text;
  for (size_t i = 0; i < kCounterCount; ++i) {
    if (counters.all[i].value() == 0) continue;
    absl::StrAppend(&text, CounterName(static_cast<Counter>(i)), "=", counters.all[i].value(), " ");
  }
  return text;
}

}  // namespace spraynic::testing
