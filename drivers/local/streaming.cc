#include "drivers/local/streaming.h"

#include <emmintrin.h>

#include <array>
#include <cstring>

#include "drivers/local/ring.h"

namespace spraynic {
namespace {

constexpr size_t kLine = Ring::kLine;

}  // namespace

// Memory sets the pace, so wider vectors are no faster.
void StreamLines(uint8_t* to, const uint8_t* from, size_t size) {
  for (const uint8_t* end = from + size; from < end; from += kLine, to += kLine) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kLine; i += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
    }
  }
}

// A line that was written in part would have to be fetched, so both ends are put together first.
void StreamAll(std::span<const TxFrame> frames, const uint32_t* header_crcs, uint8_t* const* outs) {
  const TxFrame& first = frames.front();
  const size_t header_size = first.header_size, padding = -header_size % kLine;
  const size_t rest = first.payload_size % kLine, middle = first.payload_size - rest;
  const size_t end_size = rest + first.tail_size();
  const bool one_pass = first.CopiesForFree();
  alignas(kLine) std::array<uint8_t, TxFrame::kMaxHeaderSize> start;
  alignas(kLine) std::array<uint8_t, 2 * kLine> end{};
  std::memset(start.data(), 0, kLine);
  for (const TxFrame& frame : frames) {
    std::memcpy(&start[padding], frame.header.data(), header_size);
    uint8_t* payload = *outs++ + header_size;
    if (one_pass) {
      StoreRaw(end.data(), frame.TailWithCopy(*header_crcs++, payload, /*streams=*/true));
    } else {
      StoreRaw(&end[rest], frame.Tail(*header_crcs++));
      if (rest != 0) std::memcpy(end.data(), frame.payload + middle, rest);
      StreamLines(payload, frame.payload, middle);
    }
    StreamLines(payload - header_size - padding, start.data(), padding + header_size);
    StreamLines(payload + middle, end.data(), end_size);
  }
}

void EndStreaming() { _mm_sfence(); }

}  // namespace spraynic
