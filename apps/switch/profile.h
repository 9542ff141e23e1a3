// The switch chips whose port speeds and buffers can be taken on.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace spraynic::standalone {

struct Profile {
  // A chip, its ports, or both: 102.4T, 256x400G or 102.4T:256x400G.
  static absl::StatusOr<Profile> Parse(absl::string_view text);

  std::string name() const;

  const char* chip;
  const char* ports;
  uint32_t port_count;
  uint32_t port_gbps;
  uint32_t cell_bytes;
  uint32_t cell_count;
};

}  // namespace spraynic::standalone
