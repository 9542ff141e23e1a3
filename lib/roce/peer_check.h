// The checks that a connected QP makes on every packet.
#pragma once

#include "lib/roce/channel.h"

namespace spraynic::roce {

// True if the packet is for the QP to act on. Congestion marks and notifications end here.
inline bool AdmitFromPeer(Channel& channel, Service service, const Envelope& envelope,
                          const Packet& packet, Nanos now) {
  if (envelope.source != channel.spec().remote) {
    channel.Count(Counter::kDropWrongPeer);
  } else if (packet.bth.opcode == Opcode::kCnp) {
    channel.OnNotified(now);
  } else if (ServiceOf(packet.bth.opcode) != service) {
    channel.Count(Counter::kDropWrongTransport);
  } else {
    if (envelope.congested()) channel.OnMarked(now);
    return true;
  }
  return false;
}

}  // namespace spraynic::roce
