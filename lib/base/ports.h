// A NIC has one port on each plane. Ports are numbered from 0.
#pragma once

#include <cstdint>

namespace spraynic {

// The uSID plan has three bits for the plane.
inline constexpr int kMaxPorts = 8;

// Bit p stands for port p.
using PortMask = uint32_t;

constexpr PortMask FirstPorts(int count) { return (PortMask{1} << count) - 1; }
constexpr bool HasPort(PortMask mask, int port) { return ((mask >> port) & 1) != 0; }

}  // namespace spraynic
