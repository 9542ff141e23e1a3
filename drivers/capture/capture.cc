#include "drivers/capture/capture.h"

#include "drivers/module.h"
#include "lib/base/status.h"

namespace spraynic {

absl::StatusOr<std::unique_ptr<Driver>> CaptureTo(const std::string& path,
                                                  std::unique_ptr<Driver> inner) {
  ASSIGN_OR_RETURN(auto* const capture, LoadModuleEntry<decltype(CaptureTo)>("capture"));
  return capture(path, std::move(inner));
}

}  // namespace spraynic
