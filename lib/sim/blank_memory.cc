#include "lib/sim/blank_memory.h"

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <new>

namespace spraynic::sim {
namespace {

constexpr Pager kDiscarding{
    .is_mapped = [](const void* /*start*/, size_t /*length*/, bool /*write*/) { return true; },
    .copy = [](void* /*to*/, const void* /*from*/, size_t /*length*/) { return true; }};

}  // namespace

BlankMemory::BlankMemory()
    : start_(static_cast<uint8_t*>(
          mmap(nullptr, kSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (start_ == MAP_FAILED) throw std::bad_alloc();
}

BlankMemory::~BlankMemory() { munmap(start_, kSize); }

MemoryRegion BlankMemory::Source() const {
  return {.data = start_, .length = kSize, .iova = address()};
}

MemoryRegion BlankMemory::Sink() const {
  MemoryRegion region = Source();
  region.access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  region.pager = &kDiscarding;
  return region;
}

}  // namespace spraynic::sim
