#include "drivers/ethdev/ethdev.h"

#include "drivers/module.h"
#include "lib/base/status.h"

namespace spraynic {

absl::StatusOr<std::unique_ptr<Driver>> OpenEthdev(const EthdevOptions& options) {
  ASSIGN_OR_RETURN(auto drivers, OpenEthdevQueues(options, 1));
  return std::move(drivers.front());
}

absl::StatusOr<std::vector<std::unique_ptr<Driver>>> OpenEthdevQueues(const EthdevOptions& options,
                                                                      int count) {
  ASSIGN_OR_RETURN(auto* const open, LoadModuleEntry<decltype(OpenEthdevQueues)>("ethdev"));
  return open(options, count);
}

}  // namespace spraynic
