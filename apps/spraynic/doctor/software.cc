// The local fabric and the libraries.
#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "apps/spraynic/doctor/checks.h"
#include "apps/spraynic/install_paths.h"
#include "apps/spraynic/program_environment.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/ring_files.h"
#include "lib/base/process.h"
#include "lib/base/status.h"

namespace spraynic::doctor {
namespace {

namespace fs = std::filesystem;

// Enough for a ring each way between every two of this many programs.
constexpr uint64_t kAmplePrograms = 8;

// The address of `symbol`.
absl::StatusOr<void*> Load(const std::string& library, const char* symbol, const char* remedy) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  void* found = handle == nullptr ? nullptr : dlsym(handle, symbol);
  if (found != nullptr) return found;
  return absl::FailedPreconditionError(absl::StrCat(dlerror(), "; ", remedy));
}

absl::StatusOr<fs::path> LoadOwn(const char* name, const char* source_directory,
                                 const char* symbol) {
  ASSIGN_OR_RETURN(fs::path library, PrivateFile(name, source_directory));
  RETURN_IF_ERROR(Load(library, symbol, "install what it needs, or spraynic again").status());
  return library;
}

Finding Loaded(const absl::StatusOr<fs::path>& library) {
  return Finding::Of(library.status(), library.value_or("").string() + " loads");
}

absl::StatusOr<fs::path> LoadVerbs() {
  return LoadOwn("libibverbs.so.1", "lib/libibverbs", "spraynic_query_qp");
}

}  // namespace

Finding CheckSpace(const fs::path& user_directory) {
  const uint64_t free = RoomForRingsIn(user_directory);
  const uint64_t pairs = free / (2 * Ring::FileSize(kRingBytes));
  const std::string fact =
      absl::StrCat(user_directory.native(), " has ", free >> 20, " MiB free, for ", pairs,
                   " pairs of programs at full speed");
  if (pairs >= kAmplePrograms * (kAmplePrograms - 1) / 2) return {Finding::kOk, fact};
  return {pairs == 0 ? Finding::kNo : Finding::kNote,
          fact + "; make room, give a container a larger --shm-size, or set SPRAYNIC_DIR"};
}

Finding CheckFabrics() {
  const absl::StatusOr<std::vector<std::string>> names = LocalFabric::List();
  if (!names.ok()) return Finding::Of(names.status(), "");
  std::vector<std::string> remarks;
  for (const std::string& name : *names) {
    const absl::StatusOr<std::unique_ptr<LocalFabric>> fabric = LocalFabric::Peek(name);
    const std::string remove = absl::StrCat("`spraynic fabric delete ", name, "`");
    if (!fabric.ok()) {
      remarks.emplace_back(fabric.status().message());
    } else if ((*fabric)->wiring() && (*fabric)->MemberAt(kSwitchHost, 0) == 0) {
      remarks.push_back(
          absl::StrCat("'", name, "' has lost its switch; start that or run ", remove));
    } else if ((*fabric)->Members().empty() && name != kDefaultFabric) {
      remarks.push_back(absl::StrCat("'", name, "' has no programs; to free it run ", remove));
    } else if (!(*fabric)->state().all_up()) {
      remarks.push_back(
          absl::StrCat("'", name, "' has parts down; see `spraynic fabric show ", name, "`"));
    }
  }
  if (remarks.empty()) return {Finding::kOk, "none is stale or damaged"};
  return {Finding::kNote, absl::StrJoin(remarks, ". ")};
}

Finding CheckTransport(const char* name, const fs::path& scratch) {
  const absl::StatusOr<fs::path> generator = PrivateFile("spraynic-gen", "apps/gen");
  if (!generator.ok()) return Finding::Of(generator.status(), "");
  const absl::StatusOr<ProcessResult> result =
      RunCommand({.argv = {*generator, "--transport", name, "--verify", "--count", "16"},
                  .environment = {{"SPRAYNIC_DIR", scratch}}},
                 60 * kSecond);
  if (result.ok() && result->exit_code != 0) {
    return {Finding::kNo, std::string(absl::StripAsciiWhitespace(result->err))};
  }
  return Finding::Of(result.status(), "1 MiB went between two processes, and every byte was right");
}

Finding CheckVerbs() {
  const absl::StatusOr<fs::path> library = LoadVerbs();
  const absl::Status preloadable = PrepareProgramEnvironment();
  return library.ok() && !preloadable.ok() ? Finding::Of(preloadable, "") : Loaded(library);
}

Finding CheckRdmacm() {
  if (!LoadVerbs().ok()) return {Finding::kNo, "it needs the verbs library"};
  return Loaded(LoadOwn("librdmacm.so.1", "lib/rdmacm", "rdma_create_id"));
}

Finding CheckLibfabric(const fs::path& scratch) {
  if (!LoadVerbs().ok() || !PrepareProgramEnvironment().ok()) {
    return {Finding::kNo, "it needs the verbs library"};
  }
  setenv("SPRAYNIC_DIR", scratch.c_str(), 1);
  setenv("FI_PROVIDER", "spraynic", 1);
  constexpr char kLibrary[] = "libfabric.so.1", kRemedy[] = "run `apt-get install libfabric1`";
  const absl::StatusOr<void*> version_of = Load(kLibrary, "fi_version", kRemedy);
  const absl::StatusOr<void*> get_info = Load(kLibrary, "fi_getinfo", kRemedy);
  if (!version_of.ok() || !get_info.ok()) return Finding::Of(get_info.status(), "");
  const uint32_t version = reinterpret_cast<uint32_t (*)()>(*version_of)();
  using GetInfo = int(uint32_t, const char*, const char*, uint64_t, const void*, void**);
  void* offers = nullptr;
  const int error =
      reinterpret_cast<GetInfo*>(*get_info)(version, nullptr, nullptr, 0, nullptr, &offers);
  const std::string name = absl::StrCat("version ", version >> 16, ".", version & 0xffff);
  if (error == 0) return {Finding::kOk, name + " loads, and offers the provider spraynic"};
  return {Finding::kNo, name +
                            " loads, but offers no provider spraynic; to see why, run "
                            "`FI_LOG_LEVEL=info spraynic run -- fi_info -p spraynic`"};
}

}  // namespace spraynic::doctor
