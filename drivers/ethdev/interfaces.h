// The kernel's network interfaces, which some PMDs stand on and report wrongly or not at all.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace spraynic::ethdev {

struct Interface {
  static std::optional<Interface> Named(const std::string& name);
  static std::optional<Interface> Numbered(unsigned index);

  std::string name;
  bool ethernet = false;
  bool up = false;
  bool carrier = false;
  bool promiscuous = false;
  uint32_t mtu = 0;
};

// A clause for error messages that lists the Ethernet interfaces that are up.
std::string UsableInterfaces();

// Whether a packet socket can be attached to `name`; if not, why and what to do.
absl::Status CheckAttachable(const std::string& name);

}  // namespace spraynic::ethdev
