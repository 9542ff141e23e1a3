// The kernel's network interfaces, which some PMDs stand on and report wrongly or not at all.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/wire/address.h"

namespace spraynic::ethdev {

struct Interface {
  static std::optional<Interface> Named(const std::string& name);
  static std::optional<Interface> Numbered(unsigned index);

  // The kernel may take a second to show a change in `carrier`. This asks the driver, but it
  // waits for any change to the network's settings that is under way.
  bool AskForCarrier() const;

  std::string name;
  bool ethernet = false;
  bool up = false;
  bool carrier = false;
  uint32_t mtu = 0;
};

// A locally administered address for the far end of a tap. It is the same whenever that tap is
// opened, so that neighbours need not learn a new one, and differs on any other.
MacAddress MacBehindTap(const std::string& name);

// A clause for error messages that lists the Ethernet interfaces that are up.
std::string UsableInterfaces();

}  // namespace spraynic::ethdev
