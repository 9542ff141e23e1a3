// A port as the user names it.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace spraynic::ethdev {

struct PortSpec {
  enum class Kind { kAfPacket, kAfXdp, kTap, kMemif, kPci, kDevargs };

  static absl::StatusOr<PortSpec> Parse(absl::string_view text);

  std::string text;
  Kind kind = Kind::kDevargs;
  std::string target;                // The interface, socket, PCI address or DPDK device name.
  std::vector<std::string> options;  // Each key=value, for the PMD.
};

// Refuses more ports than there can be planes, and a port named twice.
absl::StatusOr<std::vector<PortSpec>> ParsePortSpecs(const std::vector<std::string>& texts);

// `cause`, told of the port `name`.
absl::Status PortError(absl::string_view name, const absl::Status& cause);

}  // namespace spraynic::ethdev
