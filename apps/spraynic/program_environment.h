// The variables that lead an unmodified program to the device.
#pragma once

#include "absl/status/status.h"

namespace spraynic {

// Sets them in this process, for the program that it is about to become.
absl::Status PrepareProgramEnvironment(bool on_port = false);

// Takes this installation's libraries out of the loader's variables, however they came there.
void UndoProgramEnvironment();

}  // namespace spraynic
