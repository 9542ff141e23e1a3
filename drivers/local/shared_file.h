// Files that processes share by mapping them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"

namespace spraynic {

struct Unmapper {
  void operator()(uint8_t* start) const;

  size_t size = 0;
};

// Outlives both the descriptor and the name of its file.
using Mapping = std::unique_ptr<uint8_t, Unmapper>;

class SharedFile {
 public:
  static absl::StatusOr<SharedFile> Open(const std::filesystem::path& path);
  // All zeros, with no memory behind it yet. Replaces any file of that name.
  static absl::StatusOr<SharedFile> Create(const std::filesystem::path& path, size_t size);

  SharedFile(SharedFile&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~SharedFile();

  size_t size() const;

  // Touching a mapped page that was not reserved raises SIGBUS if the file system is full.
  absl::Status Reserve(size_t offset, size_t size) const;
  // `populate` takes the page faults now, and is only for a file that is wholly reserved.
  absl::StatusOr<Mapping> Map(bool populate = false) const;
  absl::Status RenameTo(const std::filesystem::path& path);

  // Advisory locks on single bytes, which the kernel drops however their owner ends.
  bool TryLock(size_t byte) const;
  absl::Status WaitForLock(size_t byte) const;
  void Unlock(size_t byte) const;
  bool LockedByAnother(size_t first_byte, size_t count = 1) const;

 private:
  SharedFile(std::filesystem::path path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}

  friend class ExclusiveSection;
  static absl::StatusOr<SharedFile> OpenWith(const std::filesystem::path& path, int flags);
  absl::Status Failure(int error, const char* action) const;

  std::filesystem::path path_;
  int descriptor_;
};

// Excludes every other thread and process that enters with the same path.
class ExclusiveSection {
 public:
  static absl::StatusOr<ExclusiveSection> Enter(const std::filesystem::path& lock_file);

  ExclusiveSection(ExclusiveSection&&) = default;
  // Closing would not be enough if another thread had forked meanwhile.
  ~ExclusiveSection() {
    if (file_.descriptor_ >= 0) file_.Unlock(0);
  }

 private:
  explicit ExclusiveSection(SharedFile file) : file_(std::move(file)) {}

  SharedFile file_;
};

}  // namespace spraynic
