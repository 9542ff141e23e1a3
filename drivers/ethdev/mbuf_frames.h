// Outgoing frames as mbufs.
#pragma once

#include <rte_mbuf.h>

#include <cstdint>

#include "lib/wire/frame.h"

namespace spraynic::ethdev {

// Of an mbuf with one segment.
inline Bytes BytesOf(const rte_mbuf* mbuf) {
  return {rte_pktmbuf_mtod(mbuf, const uint8_t*), mbuf->data_len};
}

// The frame in one mbuf from `pool`, or null if that is empty. The frame must fit.
inline rte_mbuf* CopyFrame(const TxFrame& frame, rte_mempool* pool) {
  rte_mbuf* mbuf = rte_pktmbuf_alloc(pool);
  if (mbuf == nullptr) return nullptr;
  frame.WriteTo(rte_pktmbuf_mtod(mbuf, uint8_t*));
  mbuf->pkt_len = mbuf->data_len = frame.size();
  return mbuf;
}

}  // namespace spraynic::ethdev
