// Distances over a whole fabric.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/fabric/cabling.h"

namespace spraynic {

// Breadth-first search from 64 places at once. A step costs the switches of each bundle, not its
// links.
class Flood {
 public:
  static constexpr uint32_t kWidth = 64;

  explicit Flood(const Cabling& cabling) : cabling_(cabling), reached_(cabling.switches().size()) {}

  void Start(uint32_t search, uint32_t index) { reached_[index] |= uint64_t{1} << search; }
  // A bit for each search that has come to the switch.
  uint64_t At(uint32_t index) const { return reached_[index]; }
  // Of those, the ones that came in the last step.
  uint64_t NewAt(uint32_t index) const { return reached_[index] & ~before_[index]; }

  // Goes one link further. False if that reaches nothing new.
  bool Step();

 private:
  void Cross(const NodeRange& from, const NodeRange& to);

  const Cabling& cabling_;
  std::vector<uint64_t> reached_;
  std::vector<uint64_t> before_;
};

// The most links on a shortest path between two switches, or `enough` if that is less.
uint32_t SwitchDiameter(const Cabling& cabling, uint32_t enough = UINT32_MAX);

// Hosts whose ports lead to the same switches are alike to routing.
struct HostClasses {
  explicit HostClasses(const Cabling& cabling);

  std::vector<uint32_t> class_of;  // By host.
  std::vector<uint32_t> first_host;
  std::vector<uint32_t> size;
};

}  // namespace spraynic
