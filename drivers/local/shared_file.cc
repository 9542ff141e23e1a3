#include "drivers/local/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace spraynic {
namespace {

struct flock Range(int16_t type, size_t first_byte, size_t count = 1) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(first_byte),
          .l_len = static_cast<off_t>(count)};
}

}  // namespace

void Unmapper::operator()(uint8_t* start) const { munmap(start, size); }

absl::StatusOr<SharedFile> SharedFile::OpenWith(const std::filesystem::path& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  const int error = errno;
  SharedFile file(path, descriptor);
  if (descriptor < 0) return file.Failure(error, "open");
  return file;
}

absl::StatusOr<SharedFile> SharedFile::Open(const std::filesystem::path& path) {
  return OpenWith(path, 0);
}

absl::StatusOr<SharedFile> SharedFile::Create(const std::filesystem::path& path, size_t size) {
  ASSIGN_OR_RETURN(SharedFile file, OpenWith(path, O_CREAT | O_TRUNC));
  if (ftruncate(file.descriptor_, size) != 0) return file.Failure(errno, "extend");
  return file;
}

SharedFile::~SharedFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

size_t SharedFile::size() const {
  struct stat found{};
  return fstat(descriptor_, &found) == 0 ? found.st_size : 0;
}

absl::Status SharedFile::Reserve(size_t offset, size_t size) const {
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(descriptor_, offset, size);
  return error == 0 ? absl::OkStatus() : Failure(error, "reserve memory for");
}

absl::StatusOr<Mapping> SharedFile::Map(bool populate) const {
  const size_t length = size();
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                     MAP_SHARED | (populate ? MAP_POPULATE : 0), descriptor_, 0);
  if (start == MAP_FAILED) return Failure(errno, "map");
  return Mapping(static_cast<uint8_t*>(start), Unmapper{length});
}

absl::Status SharedFile::RenameTo(const std::filesystem::path& path) {
  if (std::rename(path_.c_str(), path.c_str()) != 0) return Failure(errno, "rename");
  path_ = path;
  return absl::OkStatus();
}

bool SharedFile::TryLock(size_t byte) const {
  struct flock range = Range(F_WRLCK, byte);
  return fcntl(descriptor_, F_OFD_SETLK, &range) == 0;
}

absl::Status SharedFile::WaitForLock(size_t byte) const {
  struct flock range = Range(F_WRLCK, byte);
  if (TEMP_FAILURE_RETRY(fcntl(descriptor_, F_OFD_SETLKW, &range)) != 0)
    return Failure(errno, "lock");
  return absl::OkStatus();
}

void SharedFile::Unlock(size_t byte) const {
  struct flock range = Range(F_UNLCK, byte);
  fcntl(descriptor_, F_OFD_SETLK, &range);
}

bool SharedFile::LockedByAnother(size_t first_byte, size_t count) const {
  struct flock range = Range(F_WRLCK, first_byte, count);
  return fcntl(descriptor_, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

absl::Status SharedFile::Failure(int error, const char* action) const {
  absl::Status status =
      absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path_.string()));
  if (error != ENOSPC) return status;
  return absl::ResourceExhaustedError(absl::StrCat(
      status.message(), "; make room there, or name another directory in SPRAYNIC_DIR"));
}

absl::StatusOr<ExclusiveSection> ExclusiveSection::Enter(const std::filesystem::path& lock_file) {
  ASSIGN_OR_RETURN(SharedFile file, SharedFile::OpenWith(lock_file, O_CREAT));
  RETURN_IF_ERROR(file.WaitForLock(0));
  return ExclusiveSection(std::move(file));
}

}  // namespace spraynic
