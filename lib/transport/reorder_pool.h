// The memory that all QPs of a NIC share for early packets.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "lib/base/bytes.h"
#include "lib/rdma/placement.h"

namespace spraynic {

// Freed blocks are reused newest first, while they are still in cache.
class ReorderPool {
 public:
  static constexpr size_t kHeaderSize = 128;
  static constexpr size_t kSmallPayload = 192;

  // Blank payloads (see DriverInfo) count against the limit, but take no memory.
  explicit ReorderPool(size_t limit_bytes, bool blank_payloads = false)
      : limit_(limit_bytes), blank_payloads_(blank_payloads) {}
  ReorderPool(const ReorderPool&) = delete;
  ReorderPool& operator=(const ReorderPool&) = delete;
  ~ReorderPool() { ReleaseSpares(); }

  // From 0 to 1.
  double occupancy() const { return limit_ == 0 ? 0 : static_cast<double>(used_) / limit_; }

  // Room for a header and then the payload, or null at the limit.
  void* Take(size_t payload_size);
  void Give(void* block, size_t payload_size);
  // Puts the payload in its block, and returns where it can be read.
  const uint8_t* Keep(void* block, Bytes payload) const;
  void CopyBy(Copier copier) { copier_ = copier; }

  // Returns the blocks that are not in use to the heap.
  void ReleaseSpares();

 private:
  std::vector<void*>& SparesFor(size_t payload_size);

  size_t limit_;
  bool blank_payloads_;
  size_t used_ = 0;
  Copier copier_;
  std::array<std::vector<void*>, 2> spares_;  // Small blocks, and those of a whole MTU.
};

}  // namespace spraynic
