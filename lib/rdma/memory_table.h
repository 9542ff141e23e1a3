// Registered memory and memory windows, by key.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/base/bytes.h"
#include "lib/rdma/placement.h"

namespace spraynic {

// The protection domain that a region or QP belongs to. Any value that tells domains apart.
using Domain = uint32_t;

// How to touch memory whose pages may go at any moment. Neither function faults.
struct Pager {
  bool (*is_mapped)(const void* start, size_t length, bool write);
  bool (*copy)(void* to, const void* from, size_t length);
};

struct MemoryRegion {
  uint8_t* data = nullptr;
  uint64_t length = 0;
  uint64_t iova = 0;  // The address by which requests name the first byte.
  Domain domain = 0;
  uint32_t access = 0;           // ibv_access_flags.
  const Pager* pager = nullptr;  // Only for an on-demand region.
};

struct WindowBinding {
  uint64_t address;
  uint64_t length;
  uint32_t key;  // The window's key from now on. Only its low byte may differ from the last.
  uint32_t region_key;
  uint32_t access;
};

// The top 24 bits of a key find its entry. The low byte must match too, and binding changes it.
class MemoryTable {
 public:
  // Keeps the chance that a guessed key is in use below one in four thousand.
  static constexpr size_t kMaxRegions = 1 << 20;

  // A key is all that guards memory from a peer, so outside tests `key_source` must be
  // cryptographically random.
  explicit MemoryTable(std::function<uint32_t()> key_source) : key_source_(std::move(key_source)) {}

  // Returns the region's key, which is both its lkey and its rkey.
  absl::StatusOr<uint32_t> Add(const MemoryRegion& region);
  absl::StatusOr<uint32_t> AddWindow(Domain domain, ibv_mw_type type);

  // Both are FailedPrecondition while a window is bound to the region.
  absl::Status Replace(uint32_t key, const MemoryRegion& region);
  absl::Status Remove(uint32_t key);

  // For a request on QP `qpn`. Each changes nothing if it returns false.
  bool Bind(const WindowBinding& binding, Domain domain, uint32_t qpn);
  bool Invalidate(uint32_t key, Domain domain);

  // Where the `length` bytes at `address` are, or null unless `key` gives `domain` all of `access`
  // to all of them. `qpn` is that of the QP which a peer's request came to, and 0 for local use.
  uint8_t* Resolve(uint32_t key, Domain domain, uint64_t address, uint64_t length, uint32_t access,
                   uint32_t qpn = 0) const {
    if ((latest_ == nullptr || latest_->key != key) && !Recall(key)) return nullptr;
    const Entry& entry = *latest_;
    const MemoryRegion& region = entry.region;
    const uint64_t offset = address - region.iova;
    if (region.domain != domain || (region.access & access) != access || offset > region.length ||
        length > region.length - offset) {
      return nullptr;
    }
    // A region that covers the whole address space starts at null.
    auto* start = reinterpret_cast<uint8_t*>(reinterpret_cast<uintptr_t>(region.data) + offset);
    const bool plain = entry.kind == Kind::kRegion && region.pager == nullptr;
    return plain || AllowsOtherwise(entry, start, length, access, qpn) ? start : nullptr;
  }

  // The same bytes, to be touched directly. Empty if they are in an on-demand region too.
  std::span<uint8_t> Expose(uint32_t key, Domain domain, uint64_t address, uint64_t length,
                            uint32_t access, uint32_t qpn = 0) const {
    // To resolve all of them there would touch every page.
    if (Resolve(key, domain, address, 0, access, qpn) == nullptr || !resident()) return {};
    uint8_t* start = Resolve(key, domain, address, length, access, qpn);
    return {start, start != nullptr ? length : 0};
  }

  // The access flags of a key, to explain a refusal. Nothing if the domain has no such key.
  std::optional<uint32_t> RightsOf(uint32_t key, Domain domain) const;
  // Whether what the latest Resolve gave stays readable.
  bool resident() const { return latest_->region.pager == nullptr; }

  // For Store.
  void CopyBy(Copier copier) { copier_ = copier; }

  // The next four touch what the latest Resolve gave. A store that finds its pages gone is as good
  // as one made just before they went, so only loads can fail.
  void Store(uint8_t* target, Bytes data, bool ends_message) const {
    if (data.empty()) return;
    if (latest_->region.pager != nullptr) [[unlikely]]
      return StoreOnDemand(target, data);
    Place(target, data, ends_message, copier_);
  }
  bool Load(uint8_t* to, const uint8_t* source, size_t size) const;
  // `source` itself if it will stay readable, or else a copy in `scratch()`. Null if it is gone.
  template <typename Scratch>
  const uint8_t* Lend(const uint8_t* source, size_t size, Scratch scratch) const {
    if (source == nullptr || latest_->region.pager == nullptr) [[likely]]
      return source;
    uint8_t* copy = scratch();
    return Load(copy, source, size) ? copy : nullptr;
  }
  // Replaces the aligned word at `target` with `change(word)`, and returns what was there.
  std::optional<uint64_t> Update(uint8_t* target,
                                 absl::FunctionRef<uint64_t(uint64_t)> change) const;

  // Copies `data` to `offset` within a local scatter list, which is long enough. False if a key
  // does not allow it. If it `ends_message` its last word is stored last.
  bool Scatter(std::span<const ibv_sge> segments, Domain domain, uint32_t offset, Bytes data,
               bool ends_message) const;

 private:
  enum class Kind : uint8_t { kRegion, kWindowType1, kWindowType2 };

  struct Entry {
    MemoryRegion region;
    uint32_t key = 0;
    Kind kind = Kind::kRegion;
    uint32_t bound_windows = 0;  // Of a region.
    uint32_t region_key = 0;     // Of a window; 0 unless it is bound.
    uint32_t qpn = 0;            // The only QP through which a type 2 window can be reached.
  };

  static uint32_t IndexOf(uint32_t key) { return key >> 8; }
  static bool AllowsOtherwise(const Entry& entry, const uint8_t* start, uint64_t length,
                              uint32_t access, uint32_t qpn);
  absl::StatusOr<uint32_t> Insert(Entry entry);
  void StoreOnDemand(uint8_t* target, Bytes data) const;
  bool Recall(uint32_t key) const;
  Entry* Find(uint32_t key);
  void Unbind(Entry& window);

  std::function<uint32_t()> key_source_;
  absl::flat_hash_map<uint32_t, Entry> entries_;
  mutable const Entry* latest_ = nullptr;  // Packets come in runs with the same key.
  Copier copier_;
};

}  // namespace spraynic
