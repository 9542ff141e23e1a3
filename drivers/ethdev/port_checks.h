// What would keep a port from opening, found without DPDK and so before a program starts.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "drivers/ethdev/port_spec.h"
#include "lib/wire/frame.h"

namespace spraynic::ethdev {

// Enough for the smallest path MTU of InfiniBand.
inline constexpr uint32_t kMinFrameSize = TxFrame::kMaxHeaderSize + 256 + kIcrcSize;

// An error names the port, the cause and the remedy. `root` holds sys and dev.
absl::Status CheckPort(const PortSpec& spec, const std::vector<std::string>& eal_args,
                       const std::filesystem::path& root = "/");

}  // namespace spraynic::ethdev
