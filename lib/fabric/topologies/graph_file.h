// A topology that a user has written out, switch by switch and link by link.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/fabric/cabling.h"

namespace spraynic {

// Like an interned string, each is kept until the process ends, so that a TopologySpec can point to
// one and still be plain data. The same path and text give the same pointer.
struct GraphFile {
  // Successive hosts on the same switches, one for each port.
  struct HostRun {
    uint32_t count;
    std::vector<uint32_t> switches;
  };

  struct Link {
    uint32_t one, other;
    uint8_t speed;
  };

  static absl::StatusOr<const GraphFile*> Read(const std::string& path);
  // `path` is only for messages, and need not exist.
  static absl::StatusOr<const GraphFile*> Parse(const std::string& path, const std::string& text);

  void Lay(Cabling& cabling) const;

  std::string path;
  std::string text;
  Cabling::Hosts hosts;
  std::vector<std::string> labels;
  std::vector<uint8_t> tiers;  // By switch: the links to the nearest one that has hosts.
  std::vector<HostRun> runs;
  std::vector<Link> links;
  uint32_t diameter = 0;  // In links between switches.
};

}  // namespace spraynic
