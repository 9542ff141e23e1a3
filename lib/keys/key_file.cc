#include "lib/keys/key_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace spraynic::tss {
namespace {

absl::Status Randomize(std::optional<Key>& key) {
  if (getentropy(key.emplace().data(), kAesKeySize) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot get random bytes for a key");
}

absl::Status CheckPrivate(int fd, const std::string& path) {
  struct stat found{};
  if (fstat(fd, &found) != 0 || !S_ISREG(found.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is not a regular file; name one that `spraynic keys create` made"));
  }
  if ((found.st_mode & (S_IRWXG | S_IRWXO)) == 0) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("other users have access to the key file ", path,
                                                  "; take it away with `chmod 600`"));
}

// So that root can rotate the keys of another user's programs.
bool KeepOwner(const std::string& path, int fd) {
  struct stat former{};
  return stat(path.c_str(), &former) != 0 || former.st_uid == geteuid() ||
         fchown(fd, former.st_uid, former.st_gid) == 0;
}

}  // namespace

absl::StatusOr<KeyFile> KeyFile::Create(const Domain& domain) {
  KeyFile file{.set = {.domain = domain}};
  RETURN_IF_ERROR(Randomize(file.set.keys[0]));
  return file;
}

// Streams would leave copies of the keys in their buffers.
absl::StatusOr<KeyFile> KeyFile::Read(const std::string& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot open the key file " + path);
  const absl::Cleanup closer = [fd] { close(fd); };
  RETURN_IF_ERROR(CheckPrivate(fd, path));
  KeyText text;
  const ssize_t size = TEMP_FAILURE_RETRY(read(fd, text.data(), text.size()));
  if (size < 0) return absl::ErrnoToStatus(errno, "cannot read the key file " + path);
  if (size == std::ssize(text)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is not a key file: one is shorter than ", text.size(), " bytes"));
  }
  return ParseKeyFile({text.data(), static_cast<size_t>(size)}, path);
}

absl::Status KeyFile::Write(const std::string& path, bool replace) const {
  std::error_code unresolved;
  std::string target = std::filesystem::canonical(path, unresolved);
  if (unresolved) target = path;
  std::string draft = target + ".XXXXXX";
  const int fd = mkostemp(draft.data(), O_CLOEXEC);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot write to " + path);
  const absl::Cleanup remover = [&] {
    close(fd);
    unlink(draft.c_str());
  };
  KeyText buffer;
  const absl::string_view text = FormatKeyFile(*this, buffer);
  errno = ENOSPC;  // The cause of a short write.
  if (write(fd, text.data(), text.size()) == std::ssize(text) && fsync(fd) == 0 &&
      (!replace || KeepOwner(target, fd)) &&
      (replace ? rename : link)(draft.c_str(), target.c_str()) == 0) {
    return absl::OkStatus();
  }
  if (errno != EEXIST) return absl::ErrnoToStatus(errno, "cannot write to " + path);
  return absl::AlreadyExistsError(
      absl::StrCat(path, " exists; change its key with `spraynic keys rotate`, or remove it"));
}

KeySet KeyFile::InForce(std::time_t now) const {
  KeySet keys = set;
  const uint8_t other = set.sending ^ 1;
  if (switch_at && now < *switch_at) {
    keys.sending = other;
  } else if (retire_at && now >= *retire_at) {
    keys.keys[other].reset();
  }
  return keys;
}

absl::Status KeyFile::Rotate(std::time_t now, uint32_t seconds) {
  if (set.domain.mode == Mode::kClient) {
    return absl::FailedPreconditionError(
        "a client's keys come from its server's; rotate those, and run `spraynic keys client` "
        "again");
  }
  if (seconds == 0) {
    switch_at = retire_at = std::nullopt;
    set.keys[set.sending].reset();
  } else if (const std::time_t end = retire_at.value_or(switch_at.value_or(now)); now < end) {
    return absl::FailedPreconditionError(
        absl::StrCat("both keys are in use until ", TimeText(end),
                     "; wait, or give --after 0 to drop them both at once"));
  } else {
    switch_at = now + 1 + seconds;  // `now` was rounded down.
    retire_at = *switch_at + seconds;
  }
  set.sending ^= 1;
  return Randomize(set.keys[set.sending]);
}

}  // namespace spraynic::tss
