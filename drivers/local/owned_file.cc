#include "drivers/local/owned_file.h"

#include <unistd.h>

#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"

namespace spraynic {
namespace {

namespace fs = std::filesystem;

// An owner holds both. A sweeper takes the second, so that it cannot remove a new file after its
// maker has locked it, and is not itself taken for an owner.
constexpr size_t kOwnerByte = 0, kRemoverByte = 1;
constexpr int kMostTries = 100;

}  // namespace

OwnedFile::OwnedFile(FileLocks locks, SharedFile file)
    : locks_(std::move(locks)), file_(std::move(file)), owner_(getpid()) {}

absl::StatusOr<std::unique_ptr<OwnedFile>> OwnedFile::Create(const fs::path& directory,
                                                             absl::string_view suffix,
                                                             size_t size) {
  // A try fails if a sweeper finds the file before it is locked.
  for (int tries = 1;; ++tries) {
    // Containers that share the directory may have the same process ids.
    const fs::path path = directory / absl::StrCat(gettid(), "-", MonotonicNow(), suffix);
    ASSIGN_OR_RETURN(FileLocks locks, FileLocks::OpenOrCreate(path));
    absl::StatusOr<SharedFile> file = locks.TryLock(kRemoverByte) && locks.TryLock(kOwnerByte)
                                          ? SharedFile::Open(path)
                                          : FileError(errno, "lock", path);
    if (file.ok()) {
      std::unique_ptr<OwnedFile> owned(new OwnedFile(std::move(locks), *std::move(file)));
      RETURN_IF_ERROR(owned->file_.Reserve(0, size));
      return owned;
    }
    unlink(path.c_str());
    if (tries == kMostTries) return file.status();
  }
}

std::vector<fs::path> OwnedFile::Sweep(const fs::path& directory, absl::string_view suffix) {
  std::vector<fs::path> owned;
  std::error_code error;
  for (fs::directory_iterator at(directory, error), end; !error && at != end; at.increment(error)) {
    if (!absl::EndsWith(at->path().native(), suffix)) continue;
    const absl::StatusOr<FileLocks> locks = FileLocks::Open(at->path());
    if (!locks.ok()) continue;
    if (locks->LockedByAnother(kOwnerByte)) {
      owned.push_back(at->path());
    } else if (locks->TryLock(kRemoverByte)) {
      unlink(at->path().c_str());
    }
  }
  return owned;
}

bool OwnedFile::HasOwner(const fs::path& path) {
  const absl::StatusOr<FileLocks> locks = FileLocks::Open(path);
  return locks.ok() && locks->LockedByAnother(kOwnerByte);
}

void OwnedFile::Withdraw() const {
  if (owner_ == getpid()) unlink(file_.path().c_str());
}

}  // namespace spraynic
