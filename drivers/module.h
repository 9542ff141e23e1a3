// Drivers that need heavy libraries are shared modules, so that programs which do not use them
// never load those libraries.
#pragma once

#include "absl/status/statusor.h"

// Makes `function` the one entry point of a module.
#define SPRAYNIC_MODULE_ENTRY(function) \
  extern "C" [[gnu::visibility("default")]] const auto spraynic_module_entry = &(function)

namespace spraynic {

// The address of the entry pointer of drivers/`name`. The module is never unloaded.
absl::StatusOr<void*> LoadModule(const char* name);

template <typename Function>
absl::StatusOr<Function*> LoadModuleEntry(const char* name) {
  const absl::StatusOr<void*> entry = LoadModule(name);
  if (!entry.ok()) return entry.status();
  return *static_cast<Function**>(*entry);
}

}  // namespace spraynic
