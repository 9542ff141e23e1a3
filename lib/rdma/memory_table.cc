#include "lib/rdma/memory_table.h"

#include <infiniband/verbs.h>

#include "absl/strings/str_cat.h"

namespace spraynic {

absl::StatusOr<uint32_t> MemoryTable::Add(const MemoryRegion& region) {
  if ((region.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0 &&
      (region.access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    return absl::InvalidArgumentError(
        "a region that peers may change needs IBV_ACCESS_LOCAL_WRITE");
  }
  if (region.iova + region.length < region.iova) {
    return absl::InvalidArgumentError("the region runs past the end of the address space");
  }
  if (regions_.size() == kMaxRegions) {
    return absl::ResourceExhaustedError(absl::StrCat("the limit is ", kMaxRegions, " regions"));
  }
  while (true) {
    // Programs leave a key at 0 to mean none.
    const uint32_t key = key_source_();
    if (key != 0 && regions_.try_emplace(key, region).second) return key;
  }
}

}  // namespace spraynic
