// The results as people read them, in a terminal and at the top of the report.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "apps/sim/plan.h"

namespace spraynic::sim {

struct ResultTable {
  explicit ResultTable(std::span<const Result> results);

  // All but the notes.
  std::string Text() const;

  std::string heading;  // What the runs have in common.
  std::vector<std::string> titles;
  std::vector<std::vector<std::string>> rows;
  size_t text_columns = 0;         // The rest are figures.
  std::vector<std::string> notes;  // One for each run with unfinished flows.
};

// With `?` for each control character, which a terminal would obey.
std::string Printable(std::string text);

}  // namespace spraynic::sim
