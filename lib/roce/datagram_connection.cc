#include "lib/roce/datagram_connection.h"

#include <algorithm>
#include <array>

#include "lib/roce/requests.h"

namespace spraynic::roce {
namespace {

// In a request, it stands for the QP's own Q_Key.
constexpr uint32_t kControlledQkey = 0x80000000;
// NICs report the header's family where InfiniBand has the service level, and UCX relies on it.
constexpr uint8_t kLevelForIpv6 = 1, kLevelForIpv4 = 2;

// A receive buffer starts with the 40 bytes of a global route header: the IPv6 header, or the IPv4
// header at its end.
std::array<uint8_t, ipv6::kSize> RouteHeaderOf(const Envelope& envelope) {
  std::array<uint8_t, ipv6::kSize> header{};
  const size_t size = envelope.source.is_v4() ? ipv4::kSize : ipv6::kSize;
  std::copy_n(envelope.ip, size, header.end() - size);
  return header;
}

}  // namespace

ibv_mtu MaxPathMtu(Node& node) {
  return LargestPathMtu(Channel(node, {.remote = node.link.addresses.back()}).MaxPayload());
}

Channel::Spec DatagramConnection::NextDestination() const {
  const SendRequest::Datagram& datagram = queues_.send[queues_.send.cursor()].datagram;
  return {IpAddress::FromV6(datagram.destination.raw), datagram.qpn & kMask24, queues_.qpn,
          datagram.traffic_class};
}

Channel& DatagramConnection::NextChannel() {
  const Channel::Spec destination = NextDestination();
  if (!channel_ || channel_->spec() != destination) channel_.emplace(node_, destination);
  return *channel_;
}

// The room is that towards one destination, so a run ends where the destination changes.
uint32_t DatagramConnection::Transmit(const TxRoom& room, uint32_t limit, Nanos now) {
  return NextChannel().SendRun(room, limit, now, [this] {
    return Ready() && channel_->spec() == NextDestination() && SendNext();
  });
}

bool DatagramConnection::SendNext() {
  SendQueue& queue = queues_.send;
  const uint32_t index = queue.cursor();
  BeginRequest(queue, next_, mtu_);
  const SendRequest& request = queue[index];
  Headers headers = RequestHeaders(Service::kUd, request, next_++, mtu_);
  headers.source_qpn = queues_.qpn;
  // QP 1 has such a key for its own.
  headers.qkey = (request.datagram.qkey & kControlledQkey) != 0 ? queues_.attributes.qkey
                                                                : request.datagram.qkey;
  if (request.length > mtu_ || !SendRequestPacket(*channel_, queue, index, headers, mtu_, true)) {
    queues_.fault = {.send_status =
                         request.length > mtu_ ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR};
    return false;
  }
  queues_.CompleteSend();
  node_.counters.Add(Counter::kTxMessages);
  return true;
}

void DatagramConnection::Receive(Packet& packet, RxBurst& burst, Nanos /*now*/) {
  const Envelope& envelope = burst.envelope();
  Counters& counters = node_.counters;
  if (stopped_) return counters.Add(Counter::kDropUnknownQp);
  if (!packet.Has(kDeth)) return counters.Add(Counter::kDropWrongTransport);
  if (packet.qkey != queues_.attributes.qkey) return counters.Add(Counter::kDropBadQkey);
  Landing& landing = queues_.landing;
  if (!landing.Claim(*queues_.receives)) return counters.Add(Counter::kDropNoReceive);

  ibv_wc_status status = landing.Append(RouteHeaderOf(envelope), false);
  if (status == IBV_WC_SUCCESS) status = landing.Append(packet.payload, true);
  const bool has_immediate = packet.Has(kImmediate);
  const bool reported =
      landing.Complete({.length = landing.length(),
                        .source_qpn = packet.source_qpn,
                        .flags = IBV_WC_GRH | (has_immediate ? unsigned{IBV_WC_WITH_IMM} : 0),
                        .immediate = has_immediate ? packet.immediate : 0,
                        .service_level = envelope.source.is_v4() ? kLevelForIpv4 : kLevelForIpv6,
                        .solicited = packet.bth.solicited},
                       status);
  // Anyone can send a datagram that is too long, so that spoils one receive and not the QP.
  if (!reported) queues_.fault = {.event = IBV_EVENT_QP_FATAL};
  if (status == IBV_WC_LOC_PROT_ERR) queues_.fault = Fault();
  if (status != IBV_WC_SUCCESS) return;
  counters.Add(Counter::kRxDataPackets);
  counters.Add(Counter::kRxPayloadBytes, packet.payload.size());
  queues_.received_bytes += packet.payload.size();
  counters.Add(Counter::kRxMessages);
}

}  // namespace spraynic::roce
