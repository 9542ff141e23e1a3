#include "lib/transport/reorder_pool.h"

#include "lib/wire/frame.h"

namespace spraynic {
namespace {

constexpr std::align_val_t kCacheLine{64};

bool IsLarge(size_t payload_size) { return payload_size > ReorderPool::kSmallPayload; }

size_t BlockSize(size_t payload_size) {
  return ReorderPool::kHeaderSize +
         (IsLarge(payload_size) ? kMaxPathMtu : ReorderPool::kSmallPayload);
}

}  // namespace

std::vector<void*>& ReorderPool::SparesFor(size_t payload_size) {
  return spares_[IsLarge(payload_size) && !blank_payloads_];
}

void* ReorderPool::Take(size_t payload_size) {
  const size_t size = BlockSize(payload_size);
  if (used_ + size > limit_) return nullptr;
  used_ += size;
  std::vector<void*>& spares = SparesFor(payload_size);
  if (spares.empty()) return ::operator new(blank_payloads_ ? kHeaderSize : size, kCacheLine);
  void* block = spares.back();
  spares.pop_back();
  return block;
}

void ReorderPool::Give(void* block, size_t payload_size) {
  used_ -= BlockSize(payload_size);
  SparesFor(payload_size).push_back(block);
}

const uint8_t* ReorderPool::Keep(void* block, Bytes payload) const {
  if (blank_payloads_ || payload.empty()) return kBlankPayload.data();
  uint8_t* kept = static_cast<uint8_t*>(block) + kHeaderSize;
  copier_(kept, payload);
  return kept;
}

void ReorderPool::ReleaseSpares() {
  for (std::vector<void*>& spares : spares_) {
    for (void* block : spares) ::operator delete(block, kCacheLine);
    spares.clear();
  }
}

}  // namespace spraynic
