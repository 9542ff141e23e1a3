// From a port's name to the arguments that make DPDK create it.
#pragma once

#include <rte_ethdev.h>

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "drivers/ethdev/port_spec.h"
#include "lib/base/file_descriptor.h"

namespace spraynic::ethdev {

// Holds any frame with room for af_packet's slot header, and keeps buffers on cache lines.
inline constexpr int kBufferSize = 4608;

struct Devargs {
  // Checks what can be checked without DPDK, and settles which end of a memif this is.
  static absl::StatusOr<Devargs> For(const PortSpec& spec, int queue_count);

  std::string name;
  std::string text;
  bool peer_is_waiting = false;  // A memif server is listening on the socket.
  // Keeps other processes from choosing a memif role until this device has been made.
  FileDescriptor election;
};

// What a device that exists was given for `key`. Empty if nothing.
std::string Devarg(const rte_eth_dev_info& device, const char* key);
uint32_t NumberDevarg(const rte_eth_dev_info& device, const char* key, uint32_t otherwise);

}  // namespace spraynic::ethdev
