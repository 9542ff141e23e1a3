#include "lib/control/store.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"

namespace spraynic::control {
namespace {

namespace fs = std::filesystem;

// Process ids alone can repeat between containers that share the directory.
std::string UniqueWord() { return absl::StrCat(gettid(), ".", MonotonicNow()); }

absl::StatusOr<SharedFile> CreateReserved(const fs::path& path, size_t size) {
  ASSIGN_OR_RETURN(SharedFile file, SharedFile::Create(path, size));
  if (absl::Status status = file.Reserve(0, size); !status.ok()) {
    unlink(path.c_str());
    return status;
  }
  return file;
}

absl::StatusOr<Mapping> MapWhole(const SharedFile& file, size_t size, const fs::path& path) {
  if (file.size() == size) return file.Map();
  return absl::DataLossError(
      absl::StrCat(path.string(), " is damaged, or from another version of spraynic; remove it"));
}

}  // namespace

Store::Claim::~Claim() { unlink(path_.c_str()); }

absl::StatusOr<std::shared_ptr<Store>> Store::Open(const fs::path& directory) {
  const fs::path path = fs::absolute(directory / "board");
  std::error_code ignored;  // A failure shows when the board is opened.
  if (!fs::exists(path, ignored)) {
    fs::create_directory(directory, ignored);
    const fs::path draft = directory / ("draft." + UniqueWord());
    RETURN_IF_ERROR(CreateReserved(draft, sizeof(Board)).status());
    fs::create_hard_link(draft, path, ignored);  // Unlike renaming, this lets the first one win.
    fs::remove(draft, ignored);
  }
  ASSIGN_OR_RETURN(const SharedFile file, SharedFile::Open(path));
  ASSIGN_OR_RETURN(Mapping board, MapWhole(file, sizeof(Board), path));
  return std::shared_ptr<Store>(new Store(path.parent_path(), std::move(board)));
}

absl::StatusOr<ExclusiveSection> Store::Lock() const {
  return ExclusiveSection::Enter(directory_ / "lock");
}

std::string Store::Prefix(const char* kind, Scope scope) {
  return absl::StrCat(kind, ".", scope ? absl::StrCat("host", *scope) : "all", ".");
}

std::vector<std::string> Store::EndingsAfter(const std::string& prefix) const {
  std::vector<std::string> endings;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory_, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(prefix)) endings.push_back(name.substr(prefix.size()));
  }
  return endings;
}

std::vector<uint64_t> Store::IdsAfter(const std::string& prefix) const {
  std::vector<uint64_t> ids;
  for (const std::string& ending : EndingsAfter(prefix)) {
    if (uint64_t id = 0; absl::SimpleAtoi(ending, &id)) ids.push_back(id);
  }
  std::ranges::sort(ids);
  return ids;
}

absl::Status Store::ReadBytes(const std::string& name, void* out, size_t size) const {
  const absl::StatusOr<SharedFile> file = SharedFile::Open(directory_ / name);
  if (!file.ok()) return absl::IsNotFound(file.status()) ? absl::OkStatus() : file.status();
  ASSIGN_OR_RETURN(const Mapping mapping, MapWhole(*file, size, directory_ / name));
  std::memcpy(out, mapping.get(), size);
  return absl::OkStatus();
}

absl::Status Store::WriteBytes(const std::string& name, const void* bytes, size_t size) {
  ASSIGN_OR_RETURN(SharedFile file, CreateReserved(directory_ / "draft", size));
  ASSIGN_OR_RETURN(const Mapping mapping, file.Map(true));
  std::memcpy(mapping.get(), bytes, size);
  RETURN_IF_ERROR(file.RenameTo(directory_ / name));
  ++board().generation;
  return absl::OkStatus();
}

absl::Status Store::RemoveFile(const std::string& name) {
  std::error_code error;
  fs::remove(directory_ / name, error);
  ++board().generation;
  return absl::ErrnoToStatus(error.value(), "cannot remove " + (directory_ / name).string());
}

absl::StatusOr<std::unique_ptr<Store::Claim>> Store::ClaimOn(const std::string& name) const {
  const std::string word = UniqueWord();
  const fs::path path = directory_ / absl::StrCat("claim.", name, ".", word);
  ASSIGN_OR_RETURN(SharedFile file,
                   CreateReserved(directory_ / ("draft." + word), sizeof(Claim::BadCounts)));
  // Locked before it has its name, or it could be taken for a dead process's.
  RETURN_IF_ERROR(file.WaitForLock(0));
  RETURN_IF_ERROR(file.RenameTo(path));
  ASSIGN_OR_RETURN(Mapping mapping, file.Map());
  return std::make_unique<Claim>(path, std::move(file), std::move(mapping));
}

Store::Usage Store::UsageOfName(const std::string& name) const {
  const std::string prefix = absl::StrCat("claim.", name, ".");
  Usage usage;
  for (const std::string& ending : EndingsAfter(prefix)) {
    const fs::path path = directory_ / (prefix + ending);
    const absl::StatusOr<SharedFile> file = SharedFile::Open(path);
    if (!file.ok()) continue;
    if (!file->LockedByAnother(0)) {
      unlink(path.c_str());
      continue;
    }
    ++usage.nics;
    const absl::StatusOr<Mapping> mapping = MapWhole(*file, sizeof(Claim::BadCounts), path);
    if (!mapping.ok()) continue;
    const auto& counts = *reinterpret_cast<const Claim::BadCounts*>(mapping->get());
    for (size_t number = 0; number < kMaxEvs; ++number) {
      if (counts[number] != 0) usage.bad.set(number);
    }
  }
  return usage;
}

}  // namespace spraynic::control
