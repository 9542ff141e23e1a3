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
  // The same unless it exists, for contents that start as zeros. Callers need not take turns.
  static absl::StatusOr<SharedFile> OpenOrCreate(const std::filesystem::path& path, size_t size);
  // Readers see the former file or the whole new one. Writers to one directory take turns.
  static absl::Status Replace(const std::filesystem::path& path, const void* bytes, size_t size);

  SharedFile(SharedFile&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~SharedFile();

  const std::filesystem::path& path() const { return path_; }
  size_t size() const;
  // An error that tells the user to remove the file, unless it has this size.
  absl::Status CheckSize(size_t expected) const;

  // Touching a mapped page that was not reserved, even to read it, raises SIGBUS if the file system
  // is full. This extends a file that is too short.
  absl::Status Reserve(size_t offset, size_t size) const;
  // `populate` takes the page faults now, and is only for a file that is wholly reserved.
  absl::StatusOr<Mapping> Map(bool populate = false) const;
  absl::Status RenameTo(const std::filesystem::path& path);

 private:
  SharedFile(std::filesystem::path path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}

  static absl::StatusOr<SharedFile> OpenWith(const std::filesystem::path& path, int flags);
  absl::Status Resize(size_t size) const;

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace spraynic
