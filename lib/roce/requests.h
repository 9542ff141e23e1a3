// Turns work requests into RoCEv2 request packets.
#pragma once

#include <cstdint>

#include "lib/rdma/send_queue.h"
#include "lib/roce/channel.h"
#include "lib/transport/psn.h"

namespace spraynic::roce {

// Sets the fields in which two Sends, or two Writes, of one length can differ.
inline void TakeOperands(const SendRequest& request, Headers& headers) {
  headers.xrc_srq = request.xrc_srq & kMask24;
  headers.address = request.remote_address;
  headers.rkey = request.rkey;
  headers.immediate = request.immediate;
}

// Whether the responder answers with more than an ACK.
constexpr bool ExpectsResponse(ibv_wr_opcode opcode) {
  return FetchesData(opcode) || opcode == IBV_WR_ATOMIC_WRITE;
}

// Begins the next request of `queue` at `psn`. A Read takes one PSN for each packet of its
// response.
void BeginRequest(SendQueue& queue, Psn psn, uint32_t mtu);

// The headers of packet `psn` of a request. A Read asks for everything from that packet on.
Headers RequestHeaders(Service service, const SendRequest& request, Psn psn, uint32_t mtu);

// Adds the payload and sends the packet. False, with nothing sent, if the request's keys do not
// allow it; a first packet answers for the whole request.
bool SendRequestPacket(Channel& channel, const SendQueue& queue, uint32_t index, Headers& headers,
                       uint32_t mtu, bool is_new);

}  // namespace spraynic::roce
