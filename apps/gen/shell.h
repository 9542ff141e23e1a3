// The commands of the prompt.
#pragma once

#include "apps/common/command_shell.h"
#include "apps/gen/generator.h"

namespace spraynic::gen {

class Shell final : public CommandShell {
 public:
  Shell(Generator& generator, const Traffic& traffic);

  bool busy() const override { return generator_.running(); }
  absl::Status Advance() override { return generator_.Advance(); }

  // Lets a run with a count or a time limit reach it, unless told to quit, and stops any other.
  absl::Status Finish();

  const Traffic& traffic() const { return traffic_; }

 private:
  absl::Status Start(Words);
  absl::Status Stop(Words);
  absl::Status Wait(Words operands);
  absl::Status SetOne(Words operands);
  absl::Status ShowStatistics(Words operands);
  absl::Status ClearStatistics(Words operands);
  absl::Status ShowQps(Words);
  absl::Status ShowEvs(Words operands);
  absl::Status ShowConfig(Words);

  static absl::Status CheckPort(Words operands, const char* phrase);
  absl::Status AdvanceUntil(Nanos deadline);
  absl::StatusOr<const Endpoint*> CurrentEndpoint();

  Generator& generator_;
  Traffic traffic_;
};

}  // namespace spraynic::gen
