// Each check tries one thing, and says how it went.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "drivers/ethdev/port_spec.h"

namespace spraynic::doctor {

struct Finding {
  enum Verdict : uint8_t { kOk, kNote, kNo };

  // `fact` if all is well, and otherwise the error, whose message has the remedy.
  static Finding Of(const absl::Status& status, std::string fact) {
    if (status.ok()) return {kOk, std::move(fact)};
    return {kNo, std::string(status.message())};
  }

  Verdict verdict;
  std::string text;
};

// Runs `check` in a process of its own, which it may load libraries into, crash or hang.
Finding Isolated(const std::function<Finding()>& check);

// software.cc. `scratch` is a private directory.
Finding CheckSpace(const std::filesystem::path& user_directory);
Finding CheckFabrics();
Finding CheckTransport(const char* name, const std::filesystem::path& scratch);
Finding CheckVerbs();
Finding CheckRdmacm();
Finding CheckLibfabric(const std::filesystem::path& scratch);

// ports.cc
Finding CheckMemif(const std::filesystem::path& scratch);
// af_packet, af_xdp or tap. Leaves the caller's network namespace, so it must be Isolated.
Finding CheckKernelPort(ethdev::PortSpec::Kind kind);
Finding CheckPci();

// machine.cc
bool HasCapability(int capability);
Finding CheckPrivileges();
Finding CheckCores();
Finding CheckHugePages();
Finding CheckVfio();

}  // namespace spraynic::doctor
