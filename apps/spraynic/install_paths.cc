#include "apps/spraynic/install_paths.h"

#include "absl/strings/str_cat.h"

namespace spraynic {

namespace fs = std::filesystem;

absl::StatusOr<fs::path> PrivateFile(const char* name, const char* source_directory) {
  std::error_code error;
  const fs::path own_directory = fs::read_symlink("/proc/self/exe", error).parent_path();
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read /proc/self/exe");
  const fs::path installed =
      own_directory / fs::path(SPRAYNIC_PRIVATE_LIBDIR).lexically_relative(SPRAYNIC_BINDIR);
  for (const fs::path& place : {installed, own_directory / "../.." / source_directory}) {
    if (fs::exists(place / name, error)) return (place / name).lexically_normal();
  }
  return absl::NotFoundError(absl::StrCat("cannot find ", name, " in ",
                                          installed.lexically_normal().string(),
                                          "; build or install the whole of spraynic"));
}

}  // namespace spraynic
