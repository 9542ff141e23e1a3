#include "lib/fabric/search.h"

#include <algorithm>
#include <array>
#include <map>

#include "lib/base/ports.h"

namespace spraynic {

bool Flood::Step() {
  before_ = reached_;
  for (const Cabling::Bundle& bundle : cabling_.bundles()) {
    if (bundle.kind.tier == 0) continue;
    if (bundle.lower.count == 1 && bundle.upper.count == 1) {
      reached_[bundle.upper.first] |= before_[bundle.lower.first];
      reached_[bundle.lower.first] |= before_[bundle.upper.first];
      continue;
    }
    Cross(bundle.lower, bundle.upper);
    Cross(bundle.upper, bundle.lower);
  }
  return reached_ != before_;
}

void Flood::Cross(const NodeRange& from, const NodeRange& to) {
  uint64_t searches = 0;
  for (uint32_t i = 0; i < from.count; ++i) searches |= before_[from.At(i)];
  for (uint32_t i = 0; searches != 0 && i < to.count; ++i) reached_[to.At(i)] |= searches;
}

uint32_t SwitchDiameter(const Cabling& cabling, uint32_t enough) {
  const uint32_t count = cabling.switches().size();
  uint32_t diameter = 0;
  for (uint32_t first = 0; first < count && diameter < enough; first += Flood::kWidth) {
    Flood flood(cabling);
    for (uint32_t i = 0; i < std::min(Flood::kWidth, count - first); ++i) flood.Start(i, first + i);
    uint32_t steps = 0;
    while (steps < enough && flood.Step()) ++steps;
    diameter = std::max(diameter, steps);
  }
  return diameter;
}

HostClasses::HostClasses(const Cabling& cabling) : class_of(cabling.host_count()) {
  std::map<std::array<uint16_t, kMaxPorts>, uint32_t> numbers;
  for (uint32_t host = 0; host < cabling.host_count(); ++host) {
    std::array<uint16_t, kMaxPorts> switches{};
    for (uint32_t port = 0; port < cabling.port_count(); ++port) {
      switches[port] = cabling.SwitchOf(host, port);
    }
    const auto [found, is_new] = numbers.try_emplace(switches, size.size());
    if (is_new) {
      first_host.push_back(host);
      size.push_back(0);
    }
    class_of[host] = found->second;
    ++size[found->second];
  }
}

}  // namespace spraynic
