// The commands of the switch's prompt.
#pragma once

#include "apps/common/command_shell.h"
#include "apps/switch/telemetry.h"

namespace spraynic::standalone {

class SwitchShell final : public CommandShell {
 public:
  explicit SwitchShell(RunningSwitch& running);

  bool busy() const override { return true; }
  absl::Status Advance() override;

 private:
  absl::Status ShowStatistics(Words operands) const;
  absl::Status Set(Words operands);
  absl::Status SetUp(bool up, Words parts);
  absl::Status Wait(Words operands);

  RunningSwitch& running_;
  const Telemetry telemetry_;
};

}  // namespace spraynic::standalone
