// A TOML file of settings, read as text so that files and options share their parsers.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace spraynic {

struct SettingsEntry {
  std::string key;    // In lower case, with `-` for `_`.
  std::string value;  // The members of an array have commas between them.
  std::string where;  // FILE:LINE.
  bool is_array = false;
};

// One [[name]].
struct SettingsTable {
  std::string name;
  std::string where;
  std::vector<SettingsEntry> entries;
};

// Everything is in the order of the file. `version` has been checked, and is left out.
struct SettingsFile {
  static absl::StatusOr<SettingsFile> Read(const std::string& path);

  std::vector<SettingsEntry> entries;
  std::vector<SettingsTable> tables;
};

// `status`, with `where` before its message unless that is empty.
absl::Status Located(absl::string_view where, const absl::Status& status);

}  // namespace spraynic
