#include "drivers/ethdev/neighbors.h"

#include "lib/wire/envelope.h"

namespace spraynic::ethdev {
namespace {

constexpr MacAddress kBroadcast = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

bool IsGroup(const MacAddress& mac) { return (mac[0] & 1) != 0; }

}  // namespace

NextHop Neighbors::Add(const IpAddress& peer) {
  const auto [entry, is_new] = numbers_.try_emplace(peer, macs_.size());
  if (is_new) macs_.emplace_back();
  for (int port = 0; port < kMaxPorts; ++port) {
    MacAddress& mac = macs_[entry->second][port];
    if (mac != kBroadcast) ++unheard_[port];
    mac = kBroadcast;
  }
  return entry->second;
}

void Neighbors::Learn(Bytes frame, const MacAddress& source, int port) {
  Envelope envelope;
  if (IsGroup(source) || ParseEnvelope(frame, envelope) != ParseResult::kOk) return;
  const auto entry = numbers_.find(envelope.source);
  if (entry == numbers_.end()) return;
  MacAddress& mac = macs_[entry->second][port];
  if (mac == kBroadcast) --unheard_[port];
  mac = last_source_[port] = source;
}

}  // namespace spraynic::ethdev
