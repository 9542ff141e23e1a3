// From received frames to their QPs.
#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "lib/base/prefetch.h"
#include "lib/nic/nic.h"
#include "lib/roce/reliable_connection.h"
#include "lib/uet/engine.h"

namespace spraynic {
namespace {

// The state of more than this has left the cache by the time that their next frames come.
constexpr size_t kCachedQps = 1024;

Counter CounterFor(ParseResult failure) {
  return failure == ParseResult::kMalformed ? Counter::kDropMalformed : Counter::kDropOtherProtocol;
}

}  // namespace

size_t Nic::Receive(Nanos now) {
  const size_t count = driver_.Receive(rx_frames_, now);
  if (count == 0) return 0;
  std::span<RxFrame> frames(rx_frames_.data(), count);
  if (disabled_ports_ != 0) [[unlikely]] {
    // As if they had no link.
    const auto disabled = [this](const RxFrame& each) {
      return HasPort(disabled_ports_, each.port);
    };
    frames = frames.first(count - std::ranges::remove_if(frames, disabled).size());
  }
  auto& ports = node_.counters.ports;
  for (const RxFrame& frame : frames) {
    PortCounters& port = ports[frame.port];
    port.rx_frames.Add();
    port.rx_bytes.Add(frame.bytes.size());
  }
  // The extra pass would take 2% from one QP's stream.
  if (std::exchange(qps_vary_, false) && bth_offset_ != 0 && qps_.size() > kCachedQps) {
    PrefetchQps(frames);
  }
  Dispatch(frames, now);
  driver_.Release();
  latest_ = nullptr;
  scheduler_.FinishTouched(now);
  return count;
}

// Each QP is three cache misses away, one after the other. This takes each step for all at once. A
// frame with another envelope than the last gives a wrong number, which does no harm.
[[gnu::noinline]] void Nic::PrefetchQps(std::span<const RxFrame> frames) {
  std::array<uint32_t, DriverInfo::kLongestBurst> numbers;
  size_t count = 0;
  uint32_t previous = latest_qpn_;
  for (const RxFrame& frame : frames) {
    if (frame.bytes.size() < bth_offset_ + roce::Bth::kSize) continue;
    const uint32_t qpn = roce::Bth::Read(&frame.bytes[bth_offset_]).qpn;
    if (std::exchange(previous, qpn) == qpn) continue;
    numbers[count++] = qpn;
    qps_.prefetch(qpn);
  }
  std::array<const QueuePair*, DriverInfo::kLongestBurst> found;
  for (size_t i = 0; i < count; ++i) {
    found[i] = FindQp(numbers[i]);
    if (found[i] != nullptr) Prefetch(found[i], sizeof(QueuePair));
  }
  for (const QueuePair* qp : std::span(found).first(count)) {
    if (qp == nullptr || qp->connection() == nullptr) continue;
    Prefetch(qp->connection(),
             qp->mrc() != nullptr ? sizeof(mrc::Connection) : sizeof(roce::ReliableConnection));
  }
}

void Nic::Dispatch(std::span<const RxFrame> frames, Nanos now) {
  RxBurst burst(frames, mrc_packet_.packet.envelope, link().frames_are_cached);
  const auto copy = [&](uint8_t* target, Bytes data) { burst.Copy(target, data); };
  const Copier::StandIn stand_in = copy;
  const auto copy_by = [this](Copier by) {
    memory_.CopyBy(by);
    node_.reorder_pool.CopyBy(by);
  };
  copy_by({burst.checks_ahead() ? &stand_in : nullptr});
  const absl::Cleanup forget_copier = [&] { copy_by({}); };
  while (!burst.empty()) {
    if (const Counter drop = DispatchNext(burst, now); drop != kTaken) node_.counters.Add(drop);
  }
}

Counter Nic::DispatchNext(RxBurst& burst, Nanos now) {
  const Envelope& envelope = burst.envelope();
  if (const ParseResult result = burst.Advance(); result != ParseResult::kOk) {
    return CounterFor(result);
  }
  const bool is_uet = uet::IsUet(envelope, uet_port_);
  bth_offset_ = is_uet ? 0 : envelope.udp_payload.data() - burst.frame().bytes.data();
  if (const ParseResult result =
          is_uet ? ParseResult::kOk : CheckIbEnvelope(envelope, node_.wire.udp_port);
      result != ParseResult::kOk) {
    return CounterFor(result);
  }
  const IpAddress& destination = envelope.destination;
  const bool is_mrc = !is_uet && mrc::IsMrcOpcode(envelope.udp_payload[0]);
  if (destination != link().addresses.front() && destination != link().addresses.back() &&
      (is_uet || is_mrc || !groups_.contains(destination))) {
    return Counter::kDropOtherAddress;
  }
  if (envelope.source.is_v4() != destination.is_v4()) return Counter::kDropMalformed;
  if (is_uet) {
    if (envelope.source.is_multicast()) return Counter::kDropMalformed;
    uet_->Receive(burst, now);
    return kTaken;
  }
  return is_mrc ? DispatchMrc(burst, now) : DispatchRoce(burst, now);
}

Counter Nic::DispatchMrc(RxBurst& burst, Nanos now) {
  mrc_packet_.arrival = burst.frame().arrival;
  mrc_packet_.port = burst.frame().port;
  mrc::Packet& packet = mrc_packet_.packet;
  if (const ParseResult result = mrc::ParseBody(node_.wire.dscp, packet);
      result != ParseResult::kOk) {
    return CounterFor(result);
  }
  const mrc::Opcode opcode = packet.bth.opcode;
  if (packet.trimmed) {
    node_.counters.Add(Counter::kRxTrimmed);
    if (!mrc::IsWrite(opcode)) return kTaken;  // A probe is best-effort, and has no PSN to refuse.
  } else if (!burst.IcrcMatches()) {
    return Counter::kDropBadIcrc;
  }
  if (packet.bth.qpn == mrc::kEndpointQpn &&
      (opcode == mrc::Opcode::kEndpointRequest || opcode == mrc::Opcode::kEndpointResponse)) {
    endpoint_.Receive(mrc_packet_, now);
    return kTaken;
  }
  QueuePair* qp = Touch(packet.bth.qpn);
  if (qp == nullptr) return Counter::kDropUnknownQp;
  if (qp->mrc() == nullptr) return Counter::kDropWrongTransport;
  qp->mrc()->Receive(mrc_packet_, burst, now);
  qp->SettleQueues();
  return kTaken;
}

Counter Nic::DispatchRoce(RxBurst& burst, Nanos now) {
  const Envelope& envelope = burst.envelope();
  if (const ParseResult result = roce::ParseBody(envelope, roce_packet_);
      result != ParseResult::kOk) {
    return CounterFor(result);
  }
  if (!burst.IcrcMatches()) return Counter::kDropBadIcrc;
  if (!InDefaultPartition(roce_packet_.bth.pkey)) return Counter::kDropBadPkey;
  if (!envelope.destination.is_multicast()) return DeliverRoce(roce_packet_.bth.qpn, burst, now);
  if (roce_packet_.bth.qpn != roce::kMulticastQpn) return Counter::kDropMalformed;
  for (const uint32_t qpn : groups_.at(envelope.destination)) {
    if (const Counter drop = DeliverRoce(qpn, burst, now); drop != kTaken) node_.counters.Add(drop);
  }
  return kTaken;
}

Counter Nic::DeliverRoce(uint32_t qpn, RxBurst& burst, Nanos now) {
  QueuePair* qp = Touch(qpn);
  if (qp == nullptr) return Counter::kDropUnknownQp;
  if (qp->roce() == nullptr) return Counter::kDropWrongTransport;
  qp->roce()->Receive(roce_packet_, burst, now);
  qp->SettleQueues();
  return kTaken;
}

// The QP, noted for the end of the burst. Null if there is none that can receive.
QueuePair* Nic::Touch(uint32_t qpn) {
  if (latest_ != nullptr && latest_->qpn() == qpn) return latest_;
  const auto found = qps_.find(qpn);
  if (found == qps_.end() || found->second->connection() == nullptr) return nullptr;
  latest_ = found->second.get();
  qps_vary_ |= std::exchange(latest_qpn_, qpn) != qpn;
  latest_->OnArrival();
  scheduler_.Touch(*latest_->connection());
  return latest_;
}

}  // namespace spraynic
