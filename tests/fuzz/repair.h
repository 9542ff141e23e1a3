// Gets a mutated frame past the checks that would otherwise stop nearly all of them.
#pragma once

#include <cstdint>
#include <span>

namespace spraynic::testing {

// Makes the lengths, checksums and CRC agree with the bytes, as far as the headers can be followed.
// With `keep_lengths`, only the checksums and CRC.
void Repair(std::span<uint8_t> frame, bool keep_lengths = false);

}  // namespace spraynic::testing
