#include "drivers/local/fabric_directory.h"

#include <algorithm>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"

namespace spraynic::fabric_directory {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameSize = 64;
// No fabric's name starts with a dot.
constexpr char kLockFile[] = ".lock";
constexpr char kScratch[] = ".scratch";

fs::path ScratchBeside(const fs::path& directory) { return directory.parent_path() / kScratch; }

absl::Status ClearScratch(const fs::path& directory) {
  std::error_code error;
  fs::remove_all(ScratchBeside(directory), error);
  return FileError(error.value(), "remove", ScratchBeside(directory));
}

absl::Status MakeEmpty(const fs::path& path) {
  std::error_code error;
  fs::create_directory(path, error);
  return FileError(error.value(), "create", path);
}

absl::StatusOr<fs::path> Parent() {
  ASSIGN_OR_RETURN(const fs::path user, UserDirectory());
  fs::path fabrics = user / "fabrics";
  RETURN_IF_ERROR(MakeEmpty(fabrics));
  return fabrics;
}

}  // namespace

absl::StatusOr<fs::path> Of(absl::string_view typed_name) {
  const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed_name));
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (name.empty() || name.size() > kMaxNameSize || !absl::ascii_isalnum(name[0]) ||
      !std::ranges::all_of(name, allowed)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", absl::CHexEscape(typed_name), "' cannot name a fabric; use up to ", kMaxNameSize,
        " letters, digits, '.', '_' and '-', starting with a letter or digit"));
  }
  ASSIGN_OR_RETURN(const fs::path fabrics, Parent());
  return fabrics / name;
}

bool Exists(const fs::path& directory) {
  std::error_code ignored;
  return fs::exists(directory / kStateFile, ignored);
}

absl::StatusOr<std::vector<std::string>> Names() {
  ASSIGN_OR_RETURN(const fs::path fabrics, Parent());
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(fabrics, error)) {
    const std::string name = entry.path().filename();
    if (name != kScratch && Exists(entry.path())) names.push_back(name);
  }
  RETURN_IF_ERROR(FileError(error.value(), "list", fabrics));
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<ExclusiveSection> Lock(const fs::path& directory) {
  ASSIGN_OR_RETURN(ExclusiveSection lock,
                   ExclusiveSection::Enter(directory.parent_path() / kLockFile));
  ClearScratch(directory).IgnoreError();  // It matters only to Make and Remove, which then fail.
  return lock;
}

absl::Status Make(const fs::path& directory,
                  absl::FunctionRef<absl::Status(const fs::path&)> fill) {
  RETURN_IF_ERROR(Remove(directory));
  const fs::path scratch = ScratchBeside(directory);
  const absl::Cleanup undo = [&directory] { ClearScratch(directory).IgnoreError(); };
  RETURN_IF_ERROR(MakeEmpty(scratch));
  RETURN_IF_ERROR(fill(scratch));
  std::error_code error;
  fs::rename(scratch, directory, error);
  return FileError(error.value(), "create", directory);
}

absl::Status Remove(const fs::path& directory) {
  std::error_code error;
  fs::rename(directory, ScratchBeside(directory), error);
  // An overlay file system cannot rename a directory of its lower layer.
  if (error) fs::remove_all(directory, error);
  RETURN_IF_ERROR(FileError(error.value(), "remove", directory));
  return ClearScratch(directory);
}

}  // namespace spraynic::fabric_directory
