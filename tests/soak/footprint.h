// What a process and a directory hold.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace spraynic::testing {

struct ProcessFootprint {
  // `directory` is its SPRAYNIC_DIR.
  static ProcessFootprint Of(pid_t pid, const std::filesystem::path& directory);

  size_t descriptors = 0;
  // Mapped, whether or not they still have names.
  std::vector<std::array<uint64_t, 2>> rings;  // The members at their ends.
  size_t other_files = 0;
  uint64_t anonymous_kib = 0;
};

struct DirectoryFootprint {
  static DirectoryFootprint Of(const std::filesystem::path& directory);

  std::multiset<std::string> names;  // Relative, and without their digits.
  uint64_t kib = 0;
};

}  // namespace spraynic::testing
