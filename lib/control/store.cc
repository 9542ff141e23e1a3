#include "lib/control/store.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "lib/base/user_directory.h"

namespace spraynic::control {
namespace {

namespace fs = std::filesystem;

constexpr char kClaimEnding[] = ".claim";

std::string ClaimSuffix(const std::string& name) { return absl::StrCat(".", name, kClaimEnding); }

absl::StatusOr<Mapping> MapWhole(const fs::path& path, size_t size) {
  ASSIGN_OR_RETURN(const SharedFile file, SharedFile::Open(path));
  RETURN_IF_ERROR(file.CheckSize(size));
  return file.Map();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Store>> Store::Open(const fs::path& directory) {
  std::error_code error;
  fs::create_directory(directory, error);
  RETURN_IF_ERROR(FileError(error.value(), "create", directory));
  OwnedFile::Sweep(directory, kClaimEnding);
  ASSIGN_OR_RETURN(const SharedFile file,
                   SharedFile::OpenOrCreate(directory / "board", sizeof(Board)));
  RETURN_IF_ERROR(file.Reserve(0, sizeof(Board)));
  ASSIGN_OR_RETURN(Mapping board, file.Map());
  return std::shared_ptr<Store>(new Store(fs::absolute(directory), std::move(board)));
}

absl::StatusOr<ExclusiveSection> Store::Lock() const {
  return ExclusiveSection::Enter(directory_ / "lock");
}

std::string Store::Prefix(const char* kind, Scope scope) {
  return absl::StrCat(kind, ".", scope ? absl::StrCat("host", *scope) : "all", ".");
}

std::vector<uint64_t> Store::IdsAfter(const std::string& prefix) const {
  std::vector<uint64_t> ids;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory_, ignored)) {
    const std::string name = entry.path().filename();
    uint64_t id = 0;
    if (name.starts_with(prefix) && absl::SimpleAtoi(name.substr(prefix.size()), &id)) {
      ids.push_back(id);
    }
  }
  std::ranges::sort(ids);
  return ids;
}

absl::Status Store::ReadBytes(const std::string& name, void* out, size_t size) const {
  const absl::StatusOr<Mapping> mapping = MapWhole(directory_ / name, size);
  if (mapping.ok()) std::memcpy(out, mapping->get(), size);
  return absl::IsNotFound(mapping.status()) ? absl::OkStatus() : mapping.status();
}

absl::Status Store::WriteBytes(const std::string& name, const void* bytes, size_t size) {
  RETURN_IF_ERROR(SharedFile::Replace(directory_ / name, bytes, size));
  ++board().generation;
  return absl::OkStatus();
}

absl::Status Store::RemoveFile(const std::string& name) {
  std::error_code error;
  fs::remove(directory_ / name, error);
  ++board().generation;
  return FileError(error.value(), "remove", directory_ / name);
}

absl::StatusOr<std::unique_ptr<Store::Claim>> Store::ClaimOn(const std::string& name) const {
  ASSIGN_OR_RETURN(std::unique_ptr<OwnedFile> owned,
                   OwnedFile::Create(directory_, ClaimSuffix(name), sizeof(Claim::BadCounts)));
  ASSIGN_OR_RETURN(Mapping mapping, owned->file().Map());
  return std::make_unique<Claim>(std::move(owned), std::move(mapping));
}

Store::Usage Store::UsageOfName(const std::string& name) const {
  Usage usage;
  for (const fs::path& path : OwnedFile::Sweep(directory_, ClaimSuffix(name))) {
    ++usage.nics;
    const absl::StatusOr<Mapping> mapping = MapWhole(path, sizeof(Claim::BadCounts));
    if (!mapping.ok()) continue;
    const auto& counts = *reinterpret_cast<const Claim::BadCounts*>(mapping->get());
    for (size_t number = 0; number < kMaxEvs; ++number) {
      if (counts[number] != 0) usage.bad.set(number);
    }
  }
  return usage;
}

}  // namespace spraynic::control
