// The commands of the prompt.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "apps/gen/generator.h"

namespace spraynic::gen {

class Shell {
 public:
  Shell(Generator& generator, const Traffic& traffic) : generator_(generator), traffic_(traffic) {}

  // Runs one line and prints its output. Blank lines and comments do nothing.
  absl::Status Execute(absl::string_view line);

  // The words that can follow `before` and begin with `prefix`.
  static std::vector<std::string> Completions(absl::string_view before, absl::string_view prefix);

  // Lets a run with a count or a time limit reach it, unless told to quit, and stops any other.
  absl::Status Finish();

  bool quit() const { return quit_; }
  const Traffic& traffic() const { return traffic_; }

 private:
  using Words = std::span<const std::string>;

  struct Entry {
    const char* phrase;
    const char* operands;
    const char* help;
    absl::Status (Shell::*run)(Words operands);
  };

  static std::span<const Entry> Entries();

  absl::Status Start(Words);
  absl::Status Stop(Words);
  absl::Status Wait(Words operands);
  absl::Status SetOne(Words operands);
  absl::Status ShowStatistics(Words);
  absl::Status ClearStatistics(Words);
  absl::Status ShowQps(Words);
  absl::Status ShowEvs(Words operands);
  absl::Status ShowConfig(Words);
  absl::Status Help(Words);
  absl::Status Quit(Words);

  absl::Status AdvanceUntil(Nanos deadline);
  absl::StatusOr<const Endpoint*> CurrentEndpoint();

  Generator& generator_;
  Traffic traffic_;
  bool quit_ = false;
};

}  // namespace spraynic::gen
