// A preloaded library that sends a program's look-ups of RDMA devices to the tree of tree.h. Unlike
// a mount namespace it needs no privilege, and changes nothing else that the program sees.
//
// It runs inside allocators and before constructors, so it allocates nothing and uses only libc.
#include <dlfcn.h>

#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "lib/sysfs/paths.h"

namespace spraynic::sysfs {
namespace {

bool IsPresented(const char* path) {
  // Some programs pass null, to learn from the error whether a system call exists.
  if (path == nullptr || path[0] != '/') return false;
  for (const std::string_view top : kPresented) {
    if (std::strncmp(path, top.data(), top.size()) != 0) continue;
    if (path[top.size()] == '\0' || path[top.size()] == '/') return true;
  }
  return false;
}

// Not inlined, so that other paths do not pay for the buffer in stack.
template <typename Call>
[[gnu::noinline]] auto CallInTree(const char* path, Call call) {
  const char* root = std::getenv(kRootVariable);
  char moved[PATH_MAX];
  const bool fits =
      root != nullptr && std::snprintf(moved, sizeof moved, "%s%s", root, path) < PATH_MAX;
  return call(fits ? moved : path);
}

// The definition that this library hides.
template <typename Function>
Function* Next(const char* name, std::atomic<void*>& known) {
  if (known == nullptr) known = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<Function*>(known.load());
}

}  // namespace

// The symbol is given by label, so that the promises in libc's own declarations (such as that a
// path is never null) do not apply here.
#define EXPORT(name, Result, parameters)                                  \
  [[gnu::visibility("default")]] Result Our_##name parameters asm(#name); \
  Result Our_##name parameters

// `parameters` has one called `path`, for which `arguments` has `real`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define REDIRECT(name, Result, parameters, arguments)                   \
  EXPORT(name, Result, parameters) {                                    \
    static constinit std::atomic<void*> known;                          \
    auto* const next = Next<Result parameters>(#name, known);           \
    const auto call = [&](const char* real) { return next arguments; }; \
    return IsPresented(path) ? CallInTree(path, call) : call(path);     \
  }
// NOLINTEND(bugprone-macro-parentheses)

#define REDIRECT_WITH_64(name, ...) REDIRECT(name, __VA_ARGS__) REDIRECT(name##64, __VA_ARGS__)

// Linux passes a variadic integer as it does a named one, so `mode` goes through untouched.
REDIRECT_WITH_64(open, int, (const char* path, int flags, int mode), (real, flags, mode))
REDIRECT_WITH_64(openat, int, (int at, const char* path, int flags, int mode),
                 (at, real, flags, mode))
REDIRECT_WITH_64(fopen, FILE*, (const char* path, const char* mode), (real, mode))
REDIRECT_WITH_64(stat, int, (const char* path, void* out), (real, out))
REDIRECT_WITH_64(lstat, int, (const char* path, void* out), (real, out))
REDIRECT_WITH_64(fstatat, int, (int at, const char* path, void* out, int flags),
                 (at, real, out, flags))
REDIRECT_WITH_64(scandir, int, (const char* path, void* out, void* filter, void* order),
                 (real, out, filter, order))
REDIRECT(statx, int, (int at, const char* path, int flags, unsigned mask, void* out),
         (at, real, flags, mask, out))
REDIRECT(opendir, void*, (const char* path), (real))
REDIRECT(chdir, int, (const char* path), (real))
REDIRECT(access, int, (const char* path, int mode), (real, mode))
REDIRECT(euidaccess, int, (const char* path, int mode), (real, mode))
REDIRECT(eaccess, int, (const char* path, int mode), (real, mode))
REDIRECT(faccessat, int, (int at, const char* path, int mode, int flags), (at, real, mode, flags))
REDIRECT(readlink, ssize_t, (const char* path, char* out, size_t size), (real, out, size))
REDIRECT(readlinkat, ssize_t, (int at, const char* path, char* out, size_t size),
         (at, real, out, size))
REDIRECT(getxattr, ssize_t, (const char* path, const char* key, void* out, size_t size),
         (real, key, out, size))
REDIRECT(lgetxattr, ssize_t, (const char* path, const char* key, void* out, size_t size),
         (real, key, out, size))

// What _FORTIFY_SOURCE makes of some of those.
REDIRECT(__open_2, int, (const char* path, int flags), (real, flags))
REDIRECT(__open64_2, int, (const char* path, int flags), (real, flags))
REDIRECT(__openat_2, int, (int at, const char* path, int flags), (at, real, flags))
REDIRECT(__openat64_2, int, (int at, const char* path, int flags), (at, real, flags))
REDIRECT(__realpath_chk, char*, (const char* path, char* out, size_t size), (real, out, size))

// Before glibc 2.36, dlsym would find the realpath of 2001, which refuses a null `out`.
EXPORT(realpath, char*, (const char* path, char* out)) {
  return Our___realpath_chk(path, out, PATH_MAX);
}

// Programs built for glibc before 2.33, as Python wheels are, call these instead of stat.
EXPORT(__xstat, int, (int, const char* path, void* out)) { return Our_stat(path, out); }
EXPORT(__xstat64, int, (int, const char* path, void* out)) { return Our_stat64(path, out); }
EXPORT(__lxstat, int, (int, const char* path, void* out)) { return Our_lstat(path, out); }
EXPORT(__lxstat64, int, (int, const char* path, void* out)) { return Our_lstat64(path, out); }

}  // namespace spraynic::sysfs
