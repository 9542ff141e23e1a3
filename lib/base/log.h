// Messages for the user of a program that has this library inside it. Never called per packet.
#pragma once

#include "absl/strings/string_view.h"

namespace spraynic {

// Each writes one line to standard error. SPRAYNIC_LOG names the least level shown: debug, info,
// warning (the default), error or off.
void LogDebug(absl::string_view message);
void LogInfo(absl::string_view message);
void LogWarning(absl::string_view message);
void LogError(absl::string_view message);

}  // namespace spraynic
