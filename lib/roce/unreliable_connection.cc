#include "lib/roce/unreliable_connection.h"

#include "lib/roce/peer_check.h"
#include "lib/roce/requests.h"
#include "lib/transport/verbs_rules.h"

namespace spraynic::roce {

UnreliableConnection::UnreliableConnection(const Channel& channel, WorkQueues& queues)
    : channel_(channel),
      queues_(queues),
      mtu_(BytesOf(queues.attributes.path_mtu)),
      assembler_(queues, channel.node().counters),
      expected_(queues.attributes.rq_psn) {}

// A request completes as soon as its last packet has left.
bool UnreliableConnection::SendNext() {
  if (!HasPacket()) return false;
  SendQueue& queue = queues_.send;
  if (queue.drained()) BeginRequest(queue, next_, mtu_);
  const uint32_t index = queue.begin_index();
  Headers headers = RequestHeaders(Service::kUc, queue[index], next_, mtu_);
  if (!SendRequestPacket(channel_, queue, index, headers, mtu_, true)) {
    queues_.fault = {.send_status = IBV_WC_LOC_PROT_ERR};
    return false;
  }
  ++next_;
  if (headers.Has(kLast)) {
    queues_.CompleteSend();
    channel_.Count(Counter::kTxMessages);
  }
  return true;
}

void UnreliableConnection::Receive(Packet& packet, RxBurst& burst, Nanos now) {
  const Envelope& envelope = burst.envelope();
  if (stopped_) return channel_.Count(Counter::kDropUnknownQp);
  if (!AdmitFromPeer(channel_, Service::kUc, envelope, packet, now)) return;
  if (!packet.Has(kDefined)) return channel_.Count(Counter::kDropMalformed);
  // Any first packet starts afresh, whatever was lost before it.
  if (packet.Has(kFirst) || packet.bth.psn != expected_) assembler_.Abandon();
  expected_ = (packet.bth.psn + 1) & kMask24;
  if (!packet.Has(kFirst) && !assembler_.in_message()) {
    return channel_.Count(Counter::kDropOutOfSequence);
  }

  const Syndrome outcome = assembler_.Take(packet);
  if (outcome == Syndrome::kAck) return channel_.Count(Counter::kRxDataPackets);
  assembler_.Abandon();
  if (outcome == Syndrome::kNotReady) return channel_.Count(Counter::kDropNoReceive);
  channel_.Count(outcome == Syndrome::kRemoteAccessError ? Counter::kAccessErrors
                                                         : Counter::kDropMalformed);
}

}  // namespace spraynic::roce
