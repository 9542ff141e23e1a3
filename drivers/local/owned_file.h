// Shared files that each belong to one process, and are removed once it has ended.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "drivers/local/file_locks.h"
#include "drivers/local/shared_file.h"

namespace spraynic {

// No call waits for another process, so one that is stopped holds up nobody.
class OwnedFile {
 public:
  // All zeros and reserved, under a new name that ends with `suffix`. Others may first see it
  // empty.
  static absl::StatusOr<std::unique_ptr<OwnedFile>> Create(const std::filesystem::path& directory,
                                                           absl::string_view suffix, size_t size);
  // Of the files with that suffix, removes those whose owners have ended and gives the rest.
  static std::vector<std::filesystem::path> Sweep(const std::filesystem::path& directory,
                                                  absl::string_view suffix);
  static bool HasOwner(const std::filesystem::path& path);

  ~OwnedFile() { Withdraw(); }

  const SharedFile& file() const { return file_; }

  // Removes its name. Does nothing in a forked child.
  void Withdraw() const;

 private:
  OwnedFile(FileLocks locks, SharedFile file);

  const FileLocks locks_;
  const SharedFile file_;
  const pid_t owner_;
};

}  // namespace spraynic
