#include "tests/soak/footprint.h"

#include <sys/stat.h>

#include <fstream>
#include <iterator>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace spraynic::testing {

ProcessFootprint ProcessFootprint::Of(pid_t pid, const std::filesystem::path& directory) {
  const std::filesystem::path process = "/proc/" + std::to_string(pid);
  ProcessFootprint footprint;
  footprint.descriptors = std::distance(std::filesystem::directory_iterator(process / "fd"), {});
  std::ifstream maps(process / "maps"), status(process / "status");
  for (std::string line; std::getline(maps, line);) {
    if (!absl::StrContains(line, directory.native())) continue;
    const size_t name = line.find("/ring-");
    if (name == line.npos) {
      ++footprint.other_files;
    } else {
      auto& [reader, writer] = footprint.rings.emplace_back();
      char dash = 0;
      std::istringstream(line.substr(line.find('-', name) + 1)) >> reader >> dash >> writer;
    }
  }
  for (std::string word; status >> word;) {
    if (word == "RssAnon:") status >> footprint.anonymous_kib;
  }
  return footprint;
}

DirectoryFootprint DirectoryFootprint::Of(const std::filesystem::path& directory) {
  DirectoryFootprint footprint;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    std::string name = entry.path().lexically_relative(directory);
    std::erase_if(name, absl::ascii_isdigit);
    footprint.names.insert(name);
    struct stat found{};
    if (lstat(entry.path().c_str(), &found) == 0) footprint.kib += found.st_blocks / 2;
  }
  return footprint;
}

}  // namespace spraynic::testing
