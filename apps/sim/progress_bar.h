// A line on standard error that shows how far a run has come, if that is a terminal.
#pragma once

#include <string>

#include "lib/sim/simulation.h"

namespace spraynic::sim {

class ProgressBar {
 public:
  // `run` counts from 0.
  ProgressBar(size_t run, size_t run_count);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();  // Clears the line.

  void Show(const Progress& progress);

 private:
  const std::string prefix_;
  const Nanos started_;
  Nanos next_drawing_;
  bool drawn_ = false;
};

}  // namespace spraynic::sim
