#include "lib/transport/reorder_buffer.h"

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

void* ReorderPool::Take(size_t payload_size) {
  const size_t size = BlockSize(payload_size);
  if (used_ + size > limit_) return nullptr;
  used_ += size;
  std::vector<void*>& spares = spares_[IsLarge(payload_size)];
  if (spares.empty()) return ::operator new(size, kCacheLine);
  void* block = spares.back();
  spares.pop_back();
  return block;
}

void ReorderPool::Give(void* block, size_t payload_size) {
  used_ -= BlockSize(payload_size);
  spares_[IsLarge(payload_size)].push_back(block);
}

void ReorderPool::ReleaseSpares() {
  for (std::vector<void*>& spares : spares_) {
    for (void* block : spares) ::operator delete(block, kCacheLine);
    spares.clear();
  }
}

}  // namespace spraynic
