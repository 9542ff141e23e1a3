#include "drivers/local/file_locks.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <thread>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "lib/base/log.h"
#include "lib/base/nanos.h"
#include "lib/base/status.h"
#include "lib/base/uncancellable.h"
#include "lib/base/user_directory.h"

namespace spraynic {
namespace {

// The kernel's own wait has no time limit, so the first part of a wait is spent in tries.
constexpr Nanos kFirstPause = 50 * kMicrosecond, kLongestPause = 8 * kMillisecond;
constexpr Nanos kSilentWait = 2 * kSecond;

// Those of every FileLocks in the process.
struct LockDescriptors {
  // Never destroyed, since other threads may use it while the process exits.
  static LockDescriptors& Get() {
    static LockDescriptors* const all = [] {
      auto* made = new LockDescriptors;
      pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); }, CloseInChild);
      return made;
    }();
    return *all;
  }

  static void CloseInChild() {
    for (int* descriptor : Get().open) close(std::exchange(*descriptor, -1));
    Get().mutex.unlock();
  }

  std::mutex mutex;
  absl::flat_hash_set<int*> open;
};

struct flock Range(int16_t type, size_t first_byte, size_t count = 1) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(first_byte),
          .l_len = static_cast<off_t>(count)};
}

}  // namespace

absl::StatusOr<FileLocks> FileLocks::OpenWith(const std::filesystem::path& path, int flags) {
  LockDescriptors& all = LockDescriptors::Get();
  const std::lock_guard lock(all.mutex);
  const int descriptor = open(path.c_str(), flags | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) return FileError(errno, "open", path);
  return FileLocks(path, *all.open.insert(new int(descriptor)).first);
}

absl::StatusOr<FileLocks> FileLocks::Open(const std::filesystem::path& path) {
  return OpenWith(path, 0);
}

absl::StatusOr<FileLocks> FileLocks::OpenOrCreate(const std::filesystem::path& path) {
  return OpenWith(path, O_CREAT);
}

void FileLocks::Closer::operator()(int* descriptor) const {
  const Uncancellable uncancellable;
  LockDescriptors& all = LockDescriptors::Get();
  const std::lock_guard lock(all.mutex);
  all.open.erase(descriptor);
  if (*descriptor >= 0) close(*descriptor);
  delete descriptor;
}

bool FileLocks::TryLock(size_t byte) const {
  struct flock range = Range(F_WRLCK, byte);
  return fcntl(*descriptor_, F_OFD_SETLK, &range) == 0;
}

absl::Status FileLocks::Lock(size_t byte) const {
  for (Nanos waited = 0; waited < kSilentWait;) {
    if (TryLock(byte)) return absl::OkStatus();
    if (errno != EAGAIN && errno != EACCES) return FileError(errno, "lock", path_);
    const Nanos pause = std::clamp(waited / 2, kFirstPause, kLongestPause);
    std::this_thread::sleep_for(std::chrono::nanoseconds(pause));
    waited += pause;
  }
  LogWarning(absl::StrCat("waiting for the process that has locked ", path_.string(),
                          "; if it is stopped, continue or end it"));
  struct flock range = Range(F_WRLCK, byte);
  if (TEMP_FAILURE_RETRY(fcntl(*descriptor_, F_OFD_SETLKW, &range)) == 0) return absl::OkStatus();
  return FileError(errno, "lock", path_);
}

void FileLocks::Unlock(size_t byte) const {
  struct flock range = Range(F_UNLCK, byte);
  fcntl(*descriptor_, F_OFD_SETLK, &range);
}

bool FileLocks::LockedByAnother(size_t first_byte, size_t count) const {
  struct flock range = Range(F_WRLCK, first_byte, count);
  return fcntl(*descriptor_, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

absl::StatusOr<ExclusiveSection> ExclusiveSection::Enter(const std::filesystem::path& lock_file) {
  ASSIGN_OR_RETURN(FileLocks locks, FileLocks::OpenOrCreate(lock_file));
  RETURN_IF_ERROR(locks.Lock(0));
  return ExclusiveSection(std::move(locks));
}

}  // namespace spraynic
