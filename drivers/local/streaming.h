// Writes frames into a ring through memory, past the caches. store_choice.h says when that pays.
#pragma once

#include <cstdint>
#include <span>

#include "lib/wire/frame.h"

namespace spraynic {

// Copies whole cache lines, as many as `size` touches. `to` starts one.
void StreamLines(uint8_t* to, const uint8_t* from, size_t size);

// As TxFrame::WriteAll, for frames that have a CRC and whose payloads' places start cache lines. It
// fills with zeros the rest of every line that a frame touches.
void StreamAll(std::span<const TxFrame> frames, const uint32_t* header_crcs, uint8_t* const* outs);

// Until this, another core may see a later store, even a release, before what was streamed.
void EndStreaming();

}  // namespace spraynic
