// What is left of one turn to send.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/base/ports.h"
#include "lib/wire/frame.h"

namespace spraynic {

struct Turn {
  static constexpr uint32_t kMostCopies = 64;

  // The nominal size leaves out the encapsulation.
  static uint32_t WireSize(uint32_t nominal_size) { return nominal_size + kLongestHeaders / 2; }

  bool open() const { return bytes > 0 && packets != 0; }
  // How many copies of a packet it admits in one run. The last may overshoot, as in TxRoom.
  int64_t RoomFor(uint32_t nominal_size) const {
    return std::min<int64_t>(
        {packets, kMostCopies, (bytes + WireSize(nominal_size) - 1) / WireSize(nominal_size)});
  }
  void Spend(uint32_t count, uint32_t nominal_size) {
    packets -= count;
    bytes -= int64_t{count} * WireSize(nominal_size);
  }

  PortMask planes;
  uint32_t packets;
  int64_t bytes;
};

}  // namespace spraynic
