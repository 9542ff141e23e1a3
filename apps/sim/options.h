// The command line of `spraynic sim`, as it was typed.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace spraynic::sim {

// By the option's name, without the dashes.
using SettingValues = std::map<std::string, std::string>;

struct Options {
  // Each has at least one, and every combination is a run.
  std::vector<std::string> topologies;
  std::vector<std::string> traffics;
  std::vector<std::string> transports;
  SettingValues settings;

  std::vector<std::string> faults;
  std::vector<std::string> fault_files;
  bool baseline = false;

  bool json = false;
  std::optional<std::string> report_file;
  std::optional<std::string> flow_file;
};

// Nothing after --help, which it has printed.
absl::StatusOr<std::optional<Options>> ParseCommandLine(const std::vector<std::string>& arguments);

// The command as a shell would take it.
std::string CommandText(const std::vector<std::string>& arguments);

}  // namespace spraynic::sim
