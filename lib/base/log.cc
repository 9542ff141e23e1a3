#include "lib/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "lib/base/uncancellable.h"

namespace spraynic {
namespace {

spdlog::level::level_enum ChosenLevel() {
  const char* variable = std::getenv("SPRAYNIC_LOG");
  const std::string name = absl::AsciiStrToLower(variable == nullptr ? "" : variable);
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  // spdlog reads an unknown name as "off", and a typing slip must not hide errors.
  return level == spdlog::level::off && name != "off" ? spdlog::level::warn : level;
}

void Log(spdlog::level::level_enum level, absl::string_view message) {
  // Outside spdlog's registry, which belongs to the host program, and never destroyed, because the
  // helper thread may log while the program exits.
  static spdlog::logger* const logger = [] {
    auto* made = new spdlog::logger("spraynic", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%n: %l: %v");
    made->set_level(ChosenLevel());
    return made;
  }();
  const Uncancellable uncancellable;
  logger->log(level, spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace

void LogDebug(absl::string_view message) { Log(spdlog::level::debug, message); }
void LogInfo(absl::string_view message) { Log(spdlog::level::info, message); }
void LogWarning(absl::string_view message) { Log(spdlog::level::warn, message); }
void LogError(absl::string_view message) { Log(spdlog::level::err, message); }

}  // namespace spraynic
