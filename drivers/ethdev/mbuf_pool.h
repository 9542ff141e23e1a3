// Mbuf pools for one thread at a time.
#pragma once

#include <rte_mbuf.h>
#include <rte_mempool.h>

#include <cstdint>
#include <cstring>
#include <memory>

#include "absl/status/statusor.h"
#include "lib/base/bytes.h"

namespace spraynic::ethdev {

struct MbufPoolDeleter {
  void operator()(rte_mempool* pool) const { rte_mempool_free(pool); }
};
using MbufPool = std::unique_ptr<rte_mempool, MbufPoolDeleter>;

// DPDK's per-lcore caches do nothing for the program's threads, and its ring would cycle through
// every buffer. These pools are plain stacks: no atomics, and the warmest buffer is used next.
// A pool made by an lcore has a cache as well, which saves a call for each mbuf.
// `room` includes the headroom. Needs a ControlLock.
absl::StatusOr<MbufPool> MakeMbufPool(uint32_t count, uint16_t room, int socket);
// Mbufs with no buffer, which their owner finds with rte_mempool_obj_iter and keeps for good: none
// can be allocated, and freeing one does nothing. Needs a ControlLock.
absl::StatusOr<MbufPool> MakeKeptMbufs(uint32_t count, int socket);

// Null if the pool is empty. The frame must fit its mbufs.
inline rte_mbuf* MbufOf(Bytes frame, rte_mempool* pool) {
  rte_mbuf* mbuf = rte_pktmbuf_alloc(pool);
  if (mbuf == nullptr) return nullptr;
  std::memcpy(rte_pktmbuf_mtod(mbuf, void*), frame.data(), frame.size());
  mbuf->pkt_len = mbuf->data_len = frame.size();
  return mbuf;
}

}  // namespace spraynic::ethdev
