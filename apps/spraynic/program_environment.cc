#include "apps/spraynic/program_environment.h"

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "apps/spraynic/install_paths.h"
#include "lib/base/status.h"
#include "lib/sysfs/paths.h"
#include "lib/sysfs/tree.h"

namespace spraynic {
namespace {

namespace fs = std::filesystem;

struct Library {
  const char* name;
  const char* source_directory;
};

constexpr Library kSysfs{"libspraynic-sysfs.so", "lib/sysfs"};
constexpr Library kRdmacm{"librdmacm.so.1", "lib/rdmacm"};
constexpr Library kVerbs{"libibverbs.so.1", "lib/libibverbs"};

void Remove(const char* variable, const char* separators, const fs::path& unwanted) {
  const char* set = std::getenv(variable);
  if (set == nullptr) return;
  std::vector<std::string> entries = absl::StrSplit(set, absl::ByAnyChar(separators));
  std::erase_if(entries, [&](const std::string& entry) {
    std::error_code ignored;
    return entry == unwanted.filename() || fs::equivalent(entry, unwanted, ignored);
  });
  setenv(variable, absl::StrJoin(entries, ":").c_str(), 1);
}

void Prepend(const char* variable, const std::string& value) {
  const char* set = std::getenv(variable);
  const std::string former = set == nullptr ? "" : set;
  if (former == value || absl::StartsWith(former, value + ":")) return;
  setenv(variable, (former.empty() ? value : absl::StrCat(value, ":", former)).c_str(), 1);
}

void Append(const char* variable, const std::string& value) {
  const char* set = std::getenv(variable);
  const std::string former = set == nullptr ? "" : set;
  if (absl::EndsWith(":" + former, ":" + value)) return;
  setenv(variable, (former.empty() ? value : absl::StrCat(former, ":", value)).c_str(), 1);
}

// The search path serves dlopen of an unversioned name, and the preload beats a program's own
// DT_RPATH. Returns the library's path.
absl::StatusOr<fs::path> Preload(const Library& wanted) {
  const auto [name, source_directory] = wanted;
  ASSIGN_OR_RETURN(fs::path library, PrivateFile(name, source_directory));
  const std::string directory = library.parent_path();
  if (directory.find_first_of(":;$") != std::string::npos) {
    return absl::FailedPreconditionError(
        absl::StrCat("the loader cannot search ", directory,
                     "; move spraynic to a path without ':', ';' or '$'"));
  }
  Prepend("LD_LIBRARY_PATH", directory);
  // LD_PRELOAD is split at spaces, but a bare name is looked up in the search path.
  Prepend("LD_PRELOAD", absl::StrContains(directory, ' ') ? name : library.c_str());
  return library;
}

absl::Status PresentDeviceFiles() {
  ASSIGN_OR_RETURN(const fs::path root, sysfs::ProvideTree());
  setenv(sysfs::kRootVariable, root.c_str(), 1);
  return Preload(kSysfs).status();
}

absl::Status SubstituteLibraries() {
  RETURN_IF_ERROR(Preload(kRdmacm).status());
  ASSIGN_OR_RETURN(const fs::path verbs, Preload(kVerbs));
  // NCCL opens the unversioned name, and may have a DT_RPATH as well.
  setenv("NCCL_IBVERBS_LIB", verbs.c_str(), 1);
  // A program built with AddressSanitizer would refuse to start behind a preloaded library.
  Prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  return absl::OkStatus();
}

// libfabric lists a provider that it was not built with after all of its own, so Open MPI is told
// which to take unless the user has chosen.
absl::Status OfferProvider() {
  ASSIGN_OR_RETURN(const fs::path provider, PrivateFile("libspraynic-fi.so", "lib/libibverbs"));
  Append("FI_PROVIDER_PATH", provider.parent_path());
  if (std::getenv("FI_PROVIDER") == nullptr &&
      std::getenv("OMPI_MCA_mtl_ofi_provider_exclude") == nullptr) {
    setenv("OMPI_MCA_mtl_ofi_provider_include", "spraynic", 0);
  }
  return absl::OkStatus();
}

// Left alone, these libraries run without touching the device: Debian turns off Open MPI's UCX
// layer, that layer accepts only Mellanox's device names, and UCX prefers shared memory between the
// processes of one machine. The user's own values win.
void SteerMiddleware(bool on_port) {
  setenv("OMPI_MCA_pml", "ucx", 0);
  setenv("OMPI_MCA_pml_ucx_devices", "any", 0);
  setenv("UCX_TLS", "^sm,tcp", 0);
  // Its default is Read, for which UET sends a request for every packet.
  setenv("UCX_RNDV_SCHEME", "put_zcopy", 0);
  // On a slow link it expects copies to cost nothing, and sends even megabytes in pieces of 8 KiB.
  if (on_port) setenv("UCX_RNDV_THRESH", "64k", 0);
}

}  // namespace

absl::Status PrepareProgramEnvironment(bool on_port) {
  RETURN_IF_ERROR(PresentDeviceFiles());
  RETURN_IF_ERROR(SubstituteLibraries());
  RETURN_IF_ERROR(OfferProvider());
  SteerMiddleware(on_port);
  return absl::OkStatus();
}

void UndoProgramEnvironment() {
  for (const auto& [name, source_directory] : {kSysfs, kRdmacm, kVerbs}) {
    const absl::StatusOr<fs::path> library = PrivateFile(name, source_directory);
    if (!library.ok()) continue;
    Remove("LD_PRELOAD", ": ", *library);
    Remove("LD_LIBRARY_PATH", ":;", library->parent_path());
  }
}

}  // namespace spraynic
