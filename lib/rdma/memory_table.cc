#include "lib/rdma/memory_table.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace spraynic {
namespace {

constexpr uint32_t kRemoteChanges = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

absl::Status Check(const MemoryRegion& region) {
  if ((region.access & kRemoteChanges) != 0 && (region.access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    return absl::InvalidArgumentError(
        "a region that peers may change needs IBV_ACCESS_LOCAL_WRITE");
  }
  if (region.iova + region.length < region.iova) {
    return absl::InvalidArgumentError("the region runs past the end of the address space");
  }
  return absl::OkStatus();
}

absl::Status HasWindows() {
  return absl::FailedPreconditionError("a memory window is bound to the region");
}

}  // namespace

absl::StatusOr<uint32_t> MemoryTable::Add(const MemoryRegion& region) {
  RETURN_IF_ERROR(Check(region));
  return Insert({.region = region});
}

absl::StatusOr<uint32_t> MemoryTable::AddWindow(Domain domain, ibv_mw_type type) {
  if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) {
    return absl::InvalidArgumentError("a memory window is of type 1 or 2");
  }
  return Insert({.region = {.domain = domain},
                 .kind = type == IBV_MW_TYPE_1 ? Kind::kWindowType1 : Kind::kWindowType2});
}

absl::StatusOr<uint32_t> MemoryTable::Insert(Entry entry) {
  if (entries_.size() == kMaxRegions) {
    return absl::ResourceExhaustedError(absl::StrCat("the limit is ", kMaxRegions, " regions"));
  }
  latest_ = nullptr;
  // Programs leave a key at 0 to mean none.
  do {
    entry.key = key_source_();
  } while (IndexOf(entry.key) == 0 || !entries_.try_emplace(IndexOf(entry.key), entry).second);
  return entry.key;
}

bool MemoryTable::Recall(uint32_t key) const {
  const auto found = entries_.find(IndexOf(key));
  if (found == entries_.end() || found->second.key != key) return false;
  latest_ = &found->second;
  return true;
}

std::optional<uint32_t> MemoryTable::RightsOf(uint32_t key, Domain domain) const {
  if (!Recall(key) || latest_->region.domain != domain) return std::nullopt;
  return latest_->region.access;
}

MemoryTable::Entry* MemoryTable::Find(uint32_t key) {
  const auto found = entries_.find(IndexOf(key));
  return found == entries_.end() ? nullptr : &found->second;
}

absl::Status MemoryTable::Replace(uint32_t key, const MemoryRegion& region) {
  RETURN_IF_ERROR(Check(region));
  Entry* entry = Find(key);
  if (entry == nullptr) return absl::InvalidArgumentError("no region has that key");
  if (entry->bound_windows != 0) return HasWindows();
  entry->region = region;
  return absl::OkStatus();
}

absl::Status MemoryTable::Remove(uint32_t key) {
  Entry* entry = Find(key);
  if (entry == nullptr) return absl::OkStatus();
  if (entry->bound_windows != 0) return HasWindows();
  Unbind(*entry);
  latest_ = nullptr;
  entries_.erase(IndexOf(key));
  return absl::OkStatus();
}

void MemoryTable::Unbind(Entry& window) {
  if (window.region_key == 0) return;
  --Find(window.region_key)->bound_windows;
  window.region_key = 0;
  window.region = {.domain = window.region.domain};
}

bool MemoryTable::Bind(const WindowBinding& binding, Domain domain, uint32_t qpn) {
  Entry* window = Find(binding.key);
  if (window == nullptr || window->kind == Kind::kRegion || window->region.domain != domain) {
    return false;
  }
  // A type 2 window must be invalidated first. A type 1 window is unbound by an empty range.
  if (window->kind == Kind::kWindowType2 && (window->region_key != 0 || binding.length == 0)) {
    return false;
  }
  const uint32_t needed =
      IBV_ACCESS_MW_BIND | ((binding.access & kRemoteChanges) != 0 ? IBV_ACCESS_LOCAL_WRITE : 0);
  uint8_t* start = Resolve(binding.region_key, domain, binding.address, binding.length, needed);
  if (binding.length != 0 && start == nullptr) return false;

  Unbind(*window);
  window->key = binding.key;
  window->qpn = qpn;
  if (binding.length == 0) return true;
  Entry& region = *Find(binding.region_key);
  ++region.bound_windows;
  window->region_key = binding.region_key;
  window->region = {.data = start,
                    .length = binding.length,
                    .iova = (binding.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : binding.address,
                    .domain = domain,
                    .access = binding.access,
                    .pager = region.region.pager};
  return true;
}

bool MemoryTable::Invalidate(uint32_t key, Domain domain) {
  Entry* window = Find(key);
  if (window == nullptr || window->key != key || window->kind != Kind::kWindowType2 ||
      window->region.domain != domain) {
    return false;
  }
  Unbind(*window);
  return true;
}

bool MemoryTable::AllowsOtherwise(const Entry& entry, const uint8_t* start, uint64_t length,
                                  uint32_t access, uint32_t qpn) {
  if (entry.kind != Kind::kRegion && qpn == 0) return false;
  if (entry.kind == Kind::kWindowType2 && qpn != entry.qpn) return false;
  const bool write = (access & (kRemoteChanges | IBV_ACCESS_LOCAL_WRITE)) != 0;
  return entry.region.pager == nullptr || entry.region.pager->is_mapped(start, length, write);
}

void MemoryTable::StoreOnDemand(uint8_t* target, Bytes data) const {
  const size_t body = data.size() - std::min(data.size(), sizeof(uint64_t));
  const Pager& pager = *latest_->region.pager;
  if (body != 0) pager.copy(target, data.data(), body);
  pager.copy(target + body, &data[body], data.size() - body);
}

bool MemoryTable::Load(uint8_t* to, const uint8_t* source, size_t size) const {
  if (const Pager* pager = latest_->region.pager) return pager->copy(to, source, size);
  std::memcpy(to, source, size);
  return true;
}

std::optional<uint64_t> MemoryTable::Update(uint8_t* target,
                                            absl::FunctionRef<uint64_t(uint64_t)> change) const {
  uint64_t found = 0;
  if (const Pager* pager = latest_->region.pager) {
    if (!pager->copy(&found, target, sizeof found)) return std::nullopt;
    const uint64_t changed = change(found);
    if (changed != found) pager->copy(target, &changed, sizeof changed);
    return found;
  }
  const std::atomic_ref word(*reinterpret_cast<uint64_t*>(target));
  found = word.load();
  while (!word.compare_exchange_weak(found, change(found))) {
  }
  return found;
}

bool MemoryTable::Scatter(std::span<const ibv_sge> segments, Domain domain, uint32_t offset,
                          Bytes data, bool ends_message) const {
  for (const ibv_sge& segment : segments) {
    if (data.empty()) break;
    if (offset >= segment.length) {
      offset -= segment.length;
      continue;
    }
    const Bytes piece = data.first(std::min<size_t>(data.size(), segment.length - offset));
    uint8_t* target =
        Resolve(segment.lkey, domain, segment.addr + offset, piece.size(), IBV_ACCESS_LOCAL_WRITE);
    if (target == nullptr) return false;
    data = data.subspan(piece.size());
    Store(target, piece, ends_message && data.empty());
    offset = 0;
  }
  return true;
}

}  // namespace spraynic
