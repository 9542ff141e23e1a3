#include "lib/runtime/precheck.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "drivers/ethdev/address_plan.h"
#include "drivers/ethdev/port_checks.h"
#include "drivers/local/local_fabric.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"
#include "lib/keys/key_file.h"
#include "lib/runtime/device.h"

namespace spraynic {
namespace {

namespace fs = std::filesystem;

absl::Status CheckWritable(const fs::path& file) {
  if (file.empty()) return absl::OkStatus();
  std::error_code ignored;
  const fs::path decisive =
      fs::exists(file, ignored) ? file : fs::absolute(file, ignored).parent_path() / ".";
  const bool directory = fs::is_directory(file, ignored);
  if (!directory && access(decisive.c_str(), W_OK) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(directory ? EISDIR : errno, "cannot write to " + file.string());
}

absl::Status CheckFabric(const DeviceOptions& options) {
  const std::string name = options.fabric.value_or(kDefaultFabric);
  return (options.host ? LocalFabric::Join(name, options.host) : LocalFabric::Open(name)).status();
}

absl::Status CheckEthdev(const EthdevOptions& options) {
  RETURN_IF_ERROR(ethdev::Subnet::ParseList(options.address).status());
  ASSIGN_OR_RETURN(const auto ports, ethdev::ParsePortSpecs(options.ports));
  for (const auto& port : ports) RETURN_IF_ERROR(ethdev::CheckPort(port, options.eal_args));
  // With no port named, the number of planes is not known until DPDK has started.
  if (options.ports.empty()) return absl::OkStatus();
  return ethdev::AddressPlan::Make(options, options.ports.size()).status();
}

}  // namespace

absl::Status Precheck(const DeviceOptions& options) {
  RETURN_IF_ERROR(UserDirectory().status());
  RETURN_IF_ERROR(CheckWritable(options.pcap_file));
  RETURN_IF_ERROR(CheckWritable(options.stats_file));
  if (!options.key_file.empty()) RETURN_IF_ERROR(tss::KeyFile::Read(options.key_file).status());
  for (const int core : options.polling_cores) RETURN_IF_ERROR(Device::CheckCore(core));
  return options.uses_dpdk() ? CheckEthdev(options.ethdev) : CheckFabric(options);
}

}  // namespace spraynic
