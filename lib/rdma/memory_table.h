// Registered memory, by key.
#pragma once

#include <cstdint>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

namespace spraynic {

// The protection domain that a region or QP belongs to. Any value that tells domains apart.
using Domain = uint32_t;

struct MemoryRegion {
  uint8_t* data = nullptr;
  uint64_t length = 0;
  uint64_t iova = 0;  // The address by which requests name the first byte.
  Domain domain = 0;
  uint32_t access = 0;  // ibv_access_flags.
};

class MemoryTable {
 public:
  // Keeps the chance that a guessed key is in use below one in four thousand.
  static constexpr size_t kMaxRegions = 1 << 20;

  // A key is all that guards memory from a peer, so outside tests `key_source` must be
  // cryptographically random.
  explicit MemoryTable(std::function<uint32_t()> key_source) : key_source_(std::move(key_source)) {}

  // Returns the region's key, which is both its lkey and its rkey.
  absl::StatusOr<uint32_t> Add(const MemoryRegion& region);
  void Remove(uint32_t key) { regions_.erase(key); }

  // Where the `length` bytes at `address` are, or null unless `key` gives `domain` all of `access`
  // to all of them.
  uint8_t* Resolve(uint32_t key, Domain domain, uint64_t address, uint64_t length,
                   uint32_t access) const {
    const auto found = regions_.find(key);
    if (found == regions_.end()) return nullptr;
    const MemoryRegion& region = found->second;
    const uint64_t offset = address - region.iova;
    const bool allowed = region.domain == domain && (region.access & access) == access &&
                         offset <= region.length && length <= region.length - offset;
    return allowed ? region.data + offset : nullptr;
  }

 private:
  std::function<uint32_t()> key_source_;
  absl::flat_hash_map<uint32_t, MemoryRegion> regions_;
};

}  // namespace spraynic
