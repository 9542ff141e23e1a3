// Address space that reads as zeros and takes no memory. Every write comes from it and goes to it.
#pragma once

#include <cstdint>

#include "lib/rdma/memory_table.h"

namespace spraynic::sim {

class BlankMemory {
 public:
  static constexpr uint32_t kSize = 1 << 30;

  BlankMemory();
  BlankMemory(const BlankMemory&) = delete;
  BlankMemory& operator=(const BlankMemory&) = delete;
  ~BlankMemory();

  uint64_t address() const { return reinterpret_cast<uint64_t>(start_); }
  MemoryRegion Source() const;
  // What is written to it is checked as any write is, and then thrown away.
  MemoryRegion Sink() const;

 private:
  uint8_t* start_;
};

}  // namespace spraynic::sim
