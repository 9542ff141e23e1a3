// The rows in which a topology is drawn, and the words for them.
#pragma once

#include <string>
#include <vector>

#include "lib/fabric/cabling.h"

namespace spraynic {

// The hosts, or the switches of one tier.
struct DrawnRow {
  std::string kind;
  std::vector<LinkEnd> nodes;
};

// From the hosts upwards.
std::vector<DrawnRow> RowsOf(const Cabling& cabling);

std::string Counted(size_t count, const char* one, const char* many);
std::string SizeOf(const DrawnRow& row);
// Without its kind.
std::string ShortName(const Cabling& cabling, LinkEnd node);

}  // namespace spraynic
