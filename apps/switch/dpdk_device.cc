#include "apps/switch/dpdk_device.h"

#include <rte_ip.h>
#include <rte_tcp.h>

#include <array>
#include <cstring>
#include <utility>

#include "lib/base/log.h"

namespace spraynic::standalone {
namespace {

using Addressing = LinkLayer::Addressing;
using ethdev::Pmd;

constexpr size_t kReceiveBurst = 64;
constexpr size_t kSendBurst = 32;
constexpr size_t kMaxHeld = 256;
constexpr Nanos kRetryInterval = 10 * kMillisecond;

// Linux leaves TCP and UDP checksums to the hardware, and a veth passes them on unfinished. The PMD
// does not say so, but such a checksum is just the sum of the pseudo-header.
void FinishChecksum(FrameView frame) {
  if (!IsWholePacket(frame)) return;
  if (frame.is_ipv4() && (Load16(frame.ip() + ipv4::kFragment) & ~ipv4::kDontFragment) != 0) return;
  const auto [segment, protocol] = UpperLayerOf(frame);
  if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) return;
  uint8_t* field =
      segment + (protocol == IPPROTO_TCP ? offsetof(rte_tcp_hdr, cksum) : udp::kChecksum);
  const uint8_t* end = frame.bytes + frame.header_size;
  if (field + 2 > end || Load16(field) == 0) return;
  const uint16_t pseudo_header =
      frame.is_ipv6() ? rte_ipv6_phdr_cksum(reinterpret_cast<rte_ipv6_hdr*>(frame.ip()), 0)
                      : rte_ipv4_phdr_cksum(reinterpret_cast<rte_ipv4_hdr*>(frame.ip()), 0);
  if (LoadRaw<uint16_t>(field) != pseudo_header) return;
  const uint16_t checksum = ~rte_raw_cksum(segment, end - segment);
  StoreRaw<uint16_t>(field, checksum == 0 ? UINT16_MAX : checksum);
}

}  // namespace

DpdkDevice::DpdkDevice(ethdev::Port& port, const Layout& layout, size_t number,
                       Backplane& backplane)
    : port_(port),
      backplane_(backplane),
      link_(layout.ports[number].first_link),
      finishes_checksums_(port.traits().pmd == Pmd::kAfPacket || port.traits().pmd == Pmd::kAfXdp),
      link_layer_(layout, number, port.traits().mac,
                  /*private_cable=*/port.traits().pmd == Pmd::kMemif),
      queue_(port) {}

DpdkDevice::~DpdkDevice() {
  for (const Held& held : held_) rte_pktmbuf_free(held.mbuf);
}

void DpdkDevice::FollowLink() {
  if (port_.HasLink(backplane_.now) == has_link_) return;
  has_link_ = !has_link_;
  backplane_.links_changed = true;
  if (has_link_) link_layer_.OnLinkUp();
}

// Nothing is read until the pipeline knows of a new link, or its first frames would be dropped.
size_t DpdkDevice::Poll() {
  FollowLink();
  SwitchPipeline& pipeline = *backplane_.pipeline;
  if (backplane_.links_changed || !has_link_ || !pipeline.CanReceive(link_)) return 0;
  std::array<rte_mbuf*, kReceiveBurst> burst;
  const size_t count = port_.Receive(burst);
  counters_.rx_frames += count;
  for (rte_mbuf* mbuf : std::span(burst).first(count)) Forward(mbuf, pipeline);
  return count;
}

[[gnu::always_inline]] inline void DpdkDevice::Forward(rte_mbuf* mbuf, SwitchPipeline& pipeline) {
  uint8_t* const start = rte_pktmbuf_mtod(mbuf, uint8_t*);
  FrameView frame{start, mbuf->data_len, mbuf->data_len};
  counters_.rx_bytes += frame.size;
  const LinkLayer::Verdict verdict = link_layer_.Screen({start, frame.size}, backplane_.now);
  if (verdict != LinkLayer::Verdict::kSwitch) [[unlikely]] {
    counters_.rx_ignored += verdict == LinkLayer::Verdict::kIgnored ? 1 : 0;
    if (verdict == LinkLayer::Verdict::kConsumed) next_retry_ = 0;
    return rte_pktmbuf_free(mbuf);
  }
  if (finishes_checksums_) FinishChecksum(frame);
  const SwitchPipeline::Exit exit = pipeline.Receive(link_, frame);
  DpdkDevice* out = exit ? backplane_.dpdk_of_link[exit.port] : nullptr;
  if (out == nullptr) {
    if (exit)
      backplane_.device_of_link[exit.port]->Send(exit.port, {frame, nullptr, link_, exit.via});
    return rte_pktmbuf_free(mbuf);
  }
  if (frame.bytes != start) [[unlikely]]
    rte_pktmbuf_adj(mbuf, frame.bytes - start);
  out->Transmit(mbuf, frame, link_, exit.via);
}

[[gnu::always_inline]] inline void DpdkDevice::Transmit(rte_mbuf* mbuf, const FrameView& frame,
                                                        uint16_t first_port, Via via) {
  const Addressing addressing = link_layer_.Address(frame, via, backplane_.now);
  if (addressing != Addressing::kDone) [[unlikely]]
    return Hold(mbuf, {frame, nullptr, first_port, via}, addressing);
  Push(mbuf);
}

[[gnu::always_inline]] inline void DpdkDevice::Push(rte_mbuf* mbuf) {
  const uint32_t size = mbuf->pkt_len;
  if (queue_.Push(mbuf, backplane_.now)) [[likely]] {
    ++counters_.tx_frames;
    counters_.tx_bytes += size;
  } else {
    ++counters_.tx_dropped;
  }
}

void DpdkDevice::Hold(rte_mbuf* mbuf, const Transit& transit, Addressing addressing) {
  if (addressing == Addressing::kWait && held_.size() < kMaxHeld) {
    held_.push_back({mbuf, transit});
    return;
  }
  ++counters_.tx_unresolved;
  if (addressing == Addressing::kUnreachable) {
    backplane_.pipeline->ReportUnreachable(transit.first_port, transit.frame);
  }
  rte_pktmbuf_free(mbuf);
}

rte_mbuf* DpdkDevice::Copy(Bytes frame) {
  rte_mbuf* mbuf =
      frame.size() > port_.traits().max_frame_size ? nullptr : ethdev::MbufOf(frame, port_.pool());
  if (mbuf == nullptr) ++counters_.tx_dropped;
  return mbuf;
}

// A burst at a time is offered to the port, so that a backlog stays in the switch's own queues.
void DpdkDevice::Send(uint16_t /*link*/, const Transit& transit) {
  rte_mbuf* mbuf = Copy({transit.frame.bytes, transit.frame.size});
  if (mbuf == nullptr) return;
  const FrameView copy{rte_pktmbuf_mtod(mbuf, uint8_t*), transit.frame.header_size,
                       transit.frame.size};
  Transmit(mbuf, copy, transit.first_port, transit.via);
  if (!blocked_ && queue_.size() >= kSendBurst) Drain();
}

void DpdkDevice::SendOwnFrames() {
  for (const neighbor::Frame& frame : link_layer_.TakeOutput()) {
    if (rte_mbuf* mbuf = Copy(frame)) Push(mbuf);
  }
}

void DpdkDevice::Drain() {
  queue_.Drain(backplane_.now);
  if (queue_.blocked() == blocked_) return;
  blocked_ = !blocked_;
  backplane_.pipeline->SetBlocked(link_, blocked_);
}

bool DpdkDevice::Flush() {
  if (backplane_.now >= next_retry_) [[unlikely]] {
    next_retry_ = backplane_.now + kRetryInterval;
    for (const auto& [mbuf, transit] : std::exchange(held_, {})) {
      Transmit(mbuf, transit.frame, transit.first_port, transit.via);
    }
    const std::optional<neighbor::Binding> rival = link_layer_.TakeRival();
    if (rival && !std::exchange(warned_of_rival_, true)) {
      LogWarning(absl::StrCat("on ", port_.traits().name, ", ", neighbor::MacText(rival->mac),
                              " also has the address ", rival->address.ToString()));
    }
  }
  if (link_layer_.has_output()) [[unlikely]]
    SendOwnFrames();
  Drain();
  return blocked_;
}

DeviceCounters DpdkDevice::ReadCounters() const {
  DeviceCounters counters = counters_;
  counters.tx_dropped += queue_.discarded() - discarded_before_;
  if (rte_eth_stats stats{}; rte_eth_stats_get(port_.id(), &stats) == 0) {
    counters.rx_missed = stats.imissed + stats.rx_nombuf;
  }
  return counters;
}

void DpdkDevice::ClearCounters() {
  counters_ = {};
  discarded_before_ = queue_.discarded();
  rte_eth_stats_reset(port_.id());
}

}  // namespace spraynic::standalone
