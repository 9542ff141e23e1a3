// Locks between processes, which the kernel drops however their owner ends.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"

namespace spraynic {

// One holder of advisory locks on single bytes of a file. A lock lasts while any descriptor or
// mapping of its opening does, so this opening is never mapped and a forked child's copy is closed.
// Otherwise a child would keep the locks of a parent that was killed.
class FileLocks {
 public:
  static absl::StatusOr<FileLocks> Open(const std::filesystem::path& path);
  static absl::StatusOr<FileLocks> OpenOrCreate(const std::filesystem::path& path);

  bool TryLock(size_t byte) const;
  // Warns if the wait is long, as when the holder has been stopped.
  absl::Status Lock(size_t byte) const;
  void Unlock(size_t byte) const;
  bool LockedByAnother(size_t first_byte, size_t count = 1) const;

  // False once it has been moved from.
  bool is_open() const { return descriptor_ != nullptr; }

 private:
  struct Closer {
    void operator()(int* descriptor) const;
  };

  FileLocks(std::filesystem::path path, int* descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}
  static absl::StatusOr<FileLocks> OpenWith(const std::filesystem::path& path, int flags);

  std::filesystem::path path_;
  std::unique_ptr<int, Closer> descriptor_;  // -1 in a forked child.
};

// Excludes every other thread and process that enters with the same path.
class ExclusiveSection {
 public:
  static absl::StatusOr<ExclusiveSection> Enter(const std::filesystem::path& lock_file);

  ExclusiveSection(ExclusiveSection&&) = default;
  // Closing would not be enough while a new child had yet to run.
  ~ExclusiveSection() {
    if (locks_.is_open()) locks_.Unlock(0);
  }

 private:
  explicit ExclusiveSection(FileLocks locks) : locks_(std::move(locks)) {}

  FileLocks locks_;
};

}  // namespace spraynic
