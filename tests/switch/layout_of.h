// A switch's layout from the text of its file.
#pragma once

#include <fstream>
#include <string>
#include <vector>

#include "apps/switch/layout.h"
#include "lib/base/status.h"
#include "tests/support/process.h"

namespace spraynic::testing {

// The file is s.toml.
inline absl::StatusOr<standalone::Layout> LayoutOf(const std::string& text,
                                                   const std::vector<SettingsEntry>& options = {},
                                                   const std::vector<std::string>& ports = {}) {
  const TemporaryDirectory directory;
  const std::string path = directory.path() / "s.toml";
  std::ofstream(path) << text;
  ASSIGN_OR_RETURN(const SettingsFile file, SettingsFile::Read(path));
  ASSIGN_OR_RETURN(standalone::SwitchConfig config,
                   standalone::SwitchConfig::Make(file, options, ports));
  return standalone::Layout::Make(std::move(config));
}

}  // namespace spraynic::testing
