// Outgoing frames as chains of mbufs that only point at their parts, so that a PMD which copies
// makes the only copy.
#pragma once

#include <rte_mbuf.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "drivers/ethdev/mbuf_pool.h"
#include "lib/wire/frame.h"

namespace spraynic::ethdev {

// The mbufs are never allocated, and freeing them does nothing.
class FrameChains {
 public:
  static constexpr size_t kCount = 16;

  // Needs a ControlLock.
  static absl::StatusOr<FrameChains> Make(int socket);

  bool Has(const rte_mbuf* mbuf) const { return mbuf->pool == pool_.get(); }

  // For a frame that is not sealed, and its TxFrame::Tail. The PMD must have finished with the last
  // chain of that `number`.
  rte_mbuf* Borrow(size_t number, const TxFrame& frame, uint64_t tail) {
    Chain& chain = chains_[number];
    chain.tail = tail;
    Point(chain.mbufs[0], frame.header.data(), frame.header_size, chain.mbufs[1]);
    Point(chain.mbufs[1], frame.payload, frame.payload_size, chain.mbufs[2]);
    Point(chain.mbufs[2], &chain.tail, frame.tail_size(), nullptr);
    chain.mbufs[0]->nb_segs = kParts;
    chain.mbufs[0]->pkt_len = frame.size();
    return chain.mbufs[0];
  }

 private:
  static constexpr size_t kParts = 3;

  struct Chain {
    std::array<rte_mbuf*, kParts> mbufs;
    uint64_t tail;
  };

  static void Point(rte_mbuf* mbuf, const void* data, uint16_t size, rte_mbuf* next) {
    mbuf->buf_addr = const_cast<void*>(data);
    mbuf->data_len = size;
    mbuf->next = next;
  }

  MbufPool pool_;
  std::array<Chain, kCount> chains_{};
};

}  // namespace spraynic::ethdev
