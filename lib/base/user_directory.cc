#include "lib/base/user_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace spraynic {

absl::StatusOr<std::filesystem::path> UserDirectory() {
  const char* chosen = std::getenv("SPRAYNIC_DIR");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(
      is_chosen ? chosen : absl::StrCat("/dev/shm/spraynic-", geteuid()), error);
  if (error) return FileError(error.value(), "find", chosen);
  // After "/" or "/.", lstat would follow a link, which its owner could later point elsewhere.
  while (path.has_relative_path() && (!path.has_filename() || path.filename() == ".")) {
    path = path.parent_path();
  }
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) return FileError(errno, "create", path);
  struct stat name{}, found{};
  if (lstat(path.c_str(), &name) != 0) return FileError(errno, "examine", path);
  if (name.st_uid != geteuid() || stat(path.c_str(), &found) != 0 || !S_ISDIR(found.st_mode) ||
      found.st_uid != geteuid() || (found.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return absl::PermissionDeniedError(
        absl::StrCat(path.string(), " must be a directory of your own with mode 0700; ",
                     "correct it, or name another in SPRAYNIC_DIR"));
  }
  return path;
}

absl::Status FileError(int error, const char* action, const std::filesystem::path& path) {
  if (error == 0) return absl::OkStatus();
  absl::Status status =
      absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path.string()));
  if (error != ENOSPC && error != EDQUOT) return status;
  return absl::ResourceExhaustedError(absl::StrCat(
      status.message(), "; make room there, or name another directory in SPRAYNIC_DIR"));
}

}  // namespace spraynic
