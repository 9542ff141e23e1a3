#include "lib/verbs/address_space.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>

#include "lib/base/uncancellable.h"

namespace spraynic::verbs {
namespace {

// Up to this size, faulting the pages in is quicker than reading the list of mappings.
constexpr size_t kSmallRange = 64 << 10;

bool MappingsAllow(std::istream& mappings, uintptr_t next, uintptr_t end, bool write) {
  for (std::string line; next < end && std::getline(mappings, line);) {
    uintptr_t low = 0;
    uintptr_t high = 0;
    char readable = 0;
    char writable = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> low >> dash >> high >> readable >> writable;
    if (high <= next) continue;
    if (low > next || readable != 'r' || (write && writable != 'w')) return false;
    next = high;
  }
  return next >= end;
}

void* PageOf(uintptr_t address) {
  return reinterpret_cast<void*>(address - address % getpagesize());
}

bool Probe(const void* start, size_t length, bool write, size_t populate_up_to) {
  if (length == 0) return true;
  const auto first = reinterpret_cast<uintptr_t>(start);
  const uintptr_t end = first + length;
  if (end < first) return false;
  if (length <= populate_up_to) {
    if (Populate(start, length, write)) return true;
    // Which may mean a wrong protection, but also a special mapping or an old kernel.
    if (errno != EINVAL) return false;
  }
  const Uncancellable uncancellable;  // Binding a window comes here from inside the NIC.
  std::ifstream mappings("/proc/self/maps");
  // Without /proc, only holes can be found.
  if (!mappings) return msync(PageOf(first), length + first % getpagesize(), MS_ASYNC) == 0;
  return MappingsAllow(mappings, first, end, write);
}

}  // namespace

bool IsAccessible(const void* start, size_t length, bool write) {
  return Probe(start, length, write, kSmallRange);
}

bool Populate(const void* start, size_t length, bool write) {
  const auto first = reinterpret_cast<uintptr_t>(start);
  return madvise(PageOf(first), length + first % getpagesize(),
                 write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

bool FaultIn(const void* start, size_t length, bool write) {
  return Probe(start, length, write, kLargestFaultIn);
}

bool CopyIfMapped(void* to, const void* from, size_t length) {
  const iovec target{to, length};
  const iovec source{const_cast<void*>(from), length};
  return process_vm_readv(getpid(), &target, 1, &source, 1, 0) == static_cast<ssize_t>(length);
}

}  // namespace spraynic::verbs
