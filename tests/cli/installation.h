// A fixture that runs a relocated installation as an ordinary user.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "tests/support/process.h"

namespace spraynic::testing {

using Words = std::vector<std::string>;

inline Words Split(const std::string& text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

inline std::string Script(const std::string& name) {
  return SPRAYNIC_SOURCE_DIR "/scripts/" + name;
}

// Made once, by `meson install`, and moved to a path with a space in it.
inline std::filesystem::path InstalledTree() {
  namespace fs = std::filesystem;
  static const TemporaryDirectory directory;
  static const fs::path tree = [] {
    const fs::path staging = directory.path() / "staging";
    OutputOf({.argv = {"bash", "-ec", R"(source "$0"; install_under "$1")", Script("common.sh"),
                       staging},
              .environment = {{"BUILD_DIR", SPRAYNIC_BUILD_DIR}}});
    fs::path moved = directory.path() / "moved tree";
    fs::rename(staging.string() + SPRAYNIC_PREFIX, moved);
    fs::permissions(directory.path(), fs::perms::others_exec, fs::perm_options::add);
    return moved;
  }();
  return tree;
}

class InstalledTest : public ::testing::Test {
 protected:
  explicit InstalledTest(std::filesystem::path tree = InstalledTree()) : tree_(std::move(tree)) {}

  // `spraynic`, then the words of `line`, then `more` as they are.
  Command Installed(const std::string& line, const Words& more = {}) const {
    Command command{.argv = Split(line), .uid = user_};
    command.argv.insert(command.argv.begin(), program_);
    command.argv.insert(command.argv.end(), more.begin(), more.end());
    command.environment["SPRAYNIC_DIR"] = directory_.path();
    return command;
  }

  // Its standard output.
  std::string Succeed(const std::string& line, const Words& more = {}) const {
    const ProcessResult result = Finish(Installed(line, more));
    EXPECT_EQ(result.exit_code, 0) << line << result;
    return result.out;
  }

  std::string File(const std::string& name) const { return directory_.path() / name; }

  // Builds an installed example as its first lines say, and runs it with no launcher.
  std::string BuildAndRunExample(const std::string& example, const std::string& package) const {
    // pkg-config escapes a space in the tree's path for a shell to read, as make would have it.
    constexpr char kBuild[] =
        R"sh(eval "cc -Wall -Wextra -Werror \"\$0\" -o \"\$1\" $(pkg-config --cflags --libs "$2")")sh";
    OutputOf({.argv = {"sh", "-ec", kBuild, tree_ / "share/spraynic/examples" / (example + ".c"),
                       File(example), package},
              .environment = {{"PKG_CONFIG_PATH", libraries_ / "pkgconfig"}}});
    return OutputOf({.argv = {File(example)},
                     .environment = {{"SPRAYNIC_DIR", directory_.path()}, {"LD_LIBRARY_PATH", ""}},
                     .uid = user_});
  }

  const std::filesystem::path tree_;
  const std::filesystem::path libraries_ = tree_ / SPRAYNIC_LIBDIR;
  const std::string program_ = tree_ / "bin/spraynic";
  std::optional<uid_t> user_ = OrdinaryUser();
  const TemporaryDirectory directory_{user_};
};

}  // namespace spraynic::testing
