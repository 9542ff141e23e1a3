// A frame's headers as named fields, for `spraynic decode`.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>

#include "lib/base/bytes.h"

namespace spraynic {

// Adds to the object `fields`, in wire order. There is always `protocol`, `opcode`, `psn` and
// `crc_ok`, with null for any that the frame lacks. 64-bit values are hexadecimal strings, since
// many JSON readers would round them.
void AddFrameFields(Bytes frame, uint16_t udp_port, nlohmann::ordered_json& fields);

}  // namespace spraynic
