// Outgoing frames as mbufs.
#pragma once

#include <rte_mbuf.h>

#include <array>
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

// The padding and the CRC.
using Trailer = std::array<uint8_t, 8>;

// A chain that points at the frame's headers, its payload and `trailer`, which this fills. A PMD
// that copies then makes the only copy. Null if `pointer_pool` is empty.
inline rte_mbuf* BorrowFrame(const TxFrame& frame, Trailer& trailer, rte_mempool* pointer_pool) {
  const Bytes headers(frame.header.data(), frame.header_size);
  const Bytes payload(frame.payload, frame.payload_size);
  frame.WriteTail(trailer.data(), frame.HeaderCrc());

  const std::array pieces = {headers, payload, Bytes(trailer.data(), frame.tail_size())};
  std::array<rte_mbuf*, pieces.size()> chain{};
  if (rte_pktmbuf_alloc_bulk(pointer_pool, chain.data(), chain.size()) != 0) return nullptr;
  for (size_t i = 0; i < chain.size(); ++i) {
    chain[i]->buf_addr = const_cast<uint8_t*>(pieces[i].data());
    chain[i]->data_len = pieces[i].size();
    if (i != 0) chain[i - 1]->next = chain[i];
  }
  chain[0]->nb_segs = chain.size();
  chain[0]->pkt_len = frame.size();
  return chain[0];
}

}  // namespace spraynic::ethdev
