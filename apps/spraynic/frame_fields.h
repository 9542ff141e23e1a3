// A frame's headers as named fields, for `spraynic decode`.
#pragma once

#include <cstdint>

#include "apps/spraynic/fields.h"
#include "lib/base/bytes.h"
#include "lib/tss/crypto.h"
#include "lib/wire/infiniband.h"
#include "lib/wire/uet_packet.h"

namespace spraynic {

struct FrameReading {
  uint16_t udp_port = kDefaultUdpPort;  // Of MRC and RoCEv2.
  uint16_t uet_port = uet::kDefaultUdpPort;
  tss::Observer* observer = nullptr;  // Null if there are no keys.
};

// Adds to the object `fields`, in wire order. There is always `protocol`, `opcode`, `psn` and
// `crc_ok`, with null for any that the frame lacks.
void AddFrameFields(Bytes frame, const FrameReading& reading, Fields& fields);

}  // namespace spraynic
