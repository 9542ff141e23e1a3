#include "drivers/ethdev/ethdev.h"

#include "drivers/module.h"
#include "lib/base/status.h"

namespace spraynic {

absl::StatusOr<std::unique_ptr<Driver>> OpenEthdev(const EthdevOptions& options) {
  ASSIGN_OR_RETURN(auto* const open, LoadModuleEntry<decltype(OpenEthdev)>("ethdev"));
  return open(options);
}

}  // namespace spraynic
