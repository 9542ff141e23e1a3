#include "lib/runtime/precheck.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "drivers/ethdev/address_plan.h"
#include "drivers/ethdev/interfaces.h"
#include "drivers/local/local_fabric.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"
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

// Only whether the interface will do. The full syntax is the driver's, and needs DPDK.
absl::Status CheckInterface(absl::string_view port) {
  const std::vector<absl::string_view> words = absl::StrSplit(port, absl::ByAnyChar(":,"));
  const std::string kind = absl::AsciiStrToLower(absl::StripAsciiWhitespace(words[0]));
  if (words.size() < 2 || (kind != "af_packet" && kind != "af_xdp")) return absl::OkStatus();
  const std::string interface(absl::StripAsciiWhitespace(words[1]));
  const absl::Status status = ethdev::CheckAttachable(interface);
  if (status.ok()) return absl::OkStatus();
  return {status.code(), absl::StrCat("port ", port, ": ", status.message())};
}

absl::Status CheckEthdev(const EthdevOptions& options) {
  for (const std::string& port : options.ports) RETURN_IF_ERROR(CheckInterface(port));
  RETURN_IF_ERROR(ethdev::Subnet::ParseList(options.address).status());
  // With no port named, the number of planes is not known until DPDK has started.
  if (options.ports.empty()) return absl::OkStatus();
  if (options.ports.size() > kMaxPorts) {
    return absl::InvalidArgumentError(absl::StrCat("the limit is ", kMaxPorts, " ports"));
  }
  return ethdev::AddressPlan::Make(options, options.ports.size()).status();
}

}  // namespace

absl::Status Precheck(const DeviceOptions& options) {
  RETURN_IF_ERROR(UserDirectory().status());
  RETURN_IF_ERROR(CheckWritable(options.pcap_file));
  RETURN_IF_ERROR(CheckWritable(options.stats_file));
  for (const int core : options.polling_cores) RETURN_IF_ERROR(Device::CheckCore(core));
  return options.uses_dpdk() ? CheckEthdev(options.ethdev) : CheckFabric(options);
}

}  // namespace spraynic
