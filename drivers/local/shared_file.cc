#include "drivers/local/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"

namespace spraynic {

void Unmapper::operator()(uint8_t* start) const { munmap(start, size); }

absl::StatusOr<SharedFile> SharedFile::OpenWith(const std::filesystem::path& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) return FileError(errno, "open", path);
  return SharedFile(path, descriptor);
}

absl::StatusOr<SharedFile> SharedFile::Open(const std::filesystem::path& path) {
  return OpenWith(path, 0);
}

absl::StatusOr<SharedFile> SharedFile::Create(const std::filesystem::path& path, size_t size) {
  ASSIGN_OR_RETURN(SharedFile file, OpenWith(path, O_CREAT | O_TRUNC));
  RETURN_IF_ERROR(file.Resize(size));
  return file;
}

absl::StatusOr<SharedFile> SharedFile::OpenOrCreate(const std::filesystem::path& path,
                                                    size_t size) {
  ASSIGN_OR_RETURN(SharedFile file, OpenWith(path, O_CREAT));
  RETURN_IF_ERROR(file.size() == 0 ? file.Resize(size) : file.CheckSize(size));
  return file;
}

absl::Status SharedFile::Replace(const std::filesystem::path& path, const void* bytes,
                                 size_t size) {
  const std::filesystem::path draft = path.parent_path() / "draft";
  const absl::Cleanup remove_draft = [&draft] { unlink(draft.c_str()); };
  ASSIGN_OR_RETURN(SharedFile file, Create(draft, size));
  RETURN_IF_ERROR(file.Reserve(0, size));
  ASSIGN_OR_RETURN(const Mapping mapping, file.Map(/*populate=*/true));
  std::memcpy(mapping.get(), bytes, size);
  return file.RenameTo(path);
}

SharedFile::~SharedFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

size_t SharedFile::size() const {
  struct stat found{};
  return fstat(descriptor_, &found) == 0 ? found.st_size : 0;
}

absl::Status SharedFile::CheckSize(size_t expected) const {
  if (size() == expected) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat(path_.string(), " is damaged, or from another version of spraynic; remove it"));
}

absl::Status SharedFile::Resize(size_t size) const {
  return FileError(ftruncate(descriptor_, size) == 0 ? 0 : errno, "extend", path_);
}

absl::Status SharedFile::Reserve(size_t offset, size_t size) const {
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(descriptor_, offset, size);
  return FileError(error, "reserve memory for", path_);
}

absl::StatusOr<Mapping> SharedFile::Map(bool populate) const {
  const size_t length = size();
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                     MAP_SHARED | (populate ? MAP_POPULATE : 0), descriptor_, 0);
  if (start == MAP_FAILED) return FileError(errno, "map", path_);
  return Mapping(static_cast<uint8_t*>(start), Unmapper{length});
}

absl::Status SharedFile::RenameTo(const std::filesystem::path& path) {
  if (std::rename(path_.c_str(), path.c_str()) != 0) return FileError(errno, "rename", path_);
  path_ = path;
  return absl::OkStatus();
}

}  // namespace spraynic
