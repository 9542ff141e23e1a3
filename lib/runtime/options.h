// The settings of a device. Commands export them, and the library reads them from the environment.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "drivers/ethdev/ethdev.h"
#include "lib/nic/nic.h"

namespace spraynic {

struct DeviceOptions {
  // An address alone is enough when the EAL arguments make the ports.
  bool uses_dpdk() const { return !ethdev.ports.empty() || !ethdev.address.empty(); }

  // A controller acts on the host that it was told to be, and otherwise on every host.
  std::optional<int> control_scope() const { return host; }

  std::optional<std::string> fabric;
  std::optional<int> host;
  EthdevOptions ethdev;
  int queues = 0;                  // OptionsFromEnvironment makes it at least 1.
  std::vector<int> polling_cores;  // None, or one for each queue.
  NicConfig nic;
  std::optional<uint64_t> ev_profile;
  std::optional<uint64_t> cc_profile;
  std::string pcap_file;
  std::string stats_file;
  std::string key_file;
};

struct DeviceOption {
  enum class Kind : uint8_t {
    kPlain,
    kFile,  // Exported as an absolute path, since the program may change directory.
    kList,  // The flag is repeated, and the variable has kListSeparator between the values.
  };
  static constexpr char kListSeparator = ';';

  // Ignores white space around `text`. An empty text leaves the default.
  absl::Status Apply(absl::string_view text, DeviceOptions& options) const;

  const char* flag;
  const char* variable;
  const char* value_name;
  const char* help;
  absl::Status (*parse)(absl::string_view text, DeviceOptions& options);
  Kind kind = Kind::kPlain;
};

std::span<const DeviceOption> AllDeviceOptions();

// The table sets what MRC and UET have in common for MRC alone. This passes it on to UET, and takes
// the peer to be alike, since verbs has no field in which two ends could exchange it.
void ShareTransportSettings(NicConfig& nic);

// Also refuses options that contradict each other.
absl::StatusOr<DeviceOptions> OptionsFromEnvironment();

}  // namespace spraynic
