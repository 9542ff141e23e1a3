// Packet capture on any driver. libpcap is not loaded until CaptureTo is called.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "drivers/driver.h"

namespace spraynic {

// Returns a driver that acts as `inner` does and records every frame sent or received in the pcap
// file `path`. If another capture is writing that file, the process id goes before the extension.
absl::StatusOr<std::unique_ptr<Driver>> CaptureTo(const std::string& path,
                                                  std::unique_ptr<Driver> inner);

}  // namespace spraynic
