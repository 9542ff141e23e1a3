#include "drivers/module.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"

namespace spraynic {
namespace {

namespace fs = std::filesystem;

// Of the library or program that this code was linked into.
fs::path OwnDirectory() {
  Dl_info info;
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&OwnDirectory), &info, reinterpret_cast<void**>(&map),
          RTLD_DL_LINKMAP);
  const bool in_library = map != nullptr && map->l_name[0] != '\0';
  std::error_code ignored;
  return fs::canonical(in_library ? map->l_name : "/proc/self/exe", ignored).parent_path();
}

// Worked out at load time, since a relative library path means nothing after a chdir.
const fs::path& own_directory = *new fs::path(OwnDirectory());

}  // namespace

absl::StatusOr<void*> LoadModule(const char* name) {
  const std::string file = absl::StrCat("spraynic-", name, ".so");
  const fs::path places[] = {
      own_directory,               // The private directory.
      own_directory / "spraynic",  // From the library directory.
      own_directory / fs::path(SPRAYNIC_PRIVATE_LIBDIR).lexically_relative(SPRAYNIC_BINDIR),
      own_directory / "../../drivers" / name,  // This and the next are in the build tree.
      own_directory / "../../lib" / name,
  };
  for (const fs::path& place : places) {
    std::error_code ignored;
    if (!fs::exists(place / file, ignored)) continue;
    void* module = dlopen((place / file).c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = module == nullptr ? nullptr : dlsym(module, "spraynic_module_entry");
    if (entry != nullptr) return entry;
    return absl::FailedPreconditionError(
        absl::StrCat("cannot load ", file, ": ", dlerror(), "; install the library that it needs"));
  }
  return absl::NotFoundError(absl::StrCat("cannot find ", file, " from ", own_directory.string(),
                                          "; build or install the whole of spraynic"));
}

}  // namespace spraynic
