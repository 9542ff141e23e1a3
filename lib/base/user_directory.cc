#include "lib/base/user_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace spraynic {

absl::StatusOr<std::filesystem::path> UserDirectory() {
  const char* chosen = std::getenv("SPRAYNIC_DIR");
  std::string path =
      chosen != nullptr && *chosen != '\0' ? chosen : absl::StrCat("/dev/shm/spraynic-", geteuid());
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot create ", path));
  }
  struct stat found{};
  if (lstat(path.c_str(), &found) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot examine ", path));
  }
  if (!S_ISDIR(found.st_mode) || found.st_uid != geteuid() ||
      (found.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return absl::PermissionDeniedError(
        absl::StrCat(path, " must be a directory of your own with mode 0700; ",
                     "correct it, or name another in SPRAYNIC_DIR"));
  }
  return std::filesystem::path(std::move(path));
}

}  // namespace spraynic
