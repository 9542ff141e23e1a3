// MRC frames for tests of fabrics and their drivers.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "drivers/driver.h"
#include "lib/fabric/addresses.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/mrc_packet.h"

namespace spraynic::testing {

inline constexpr DscpPlan kDscp;
inline constexpr std::array kEvModes = {EvMode::kUdpPort, EvMode::kStructured, EvMode::kSrv6,
                                        EvMode::kSrv6Srh};

struct FrameSpec {
  IpAddress destination() const { return group.value_or(ipv4 ? HostIpv4(to) : HostIpv6(to)); }

  uint32_t from = 0;
  uint32_t to = 8;
  uint32_t plane = 0;
  uint32_t choice = 0;
  uint32_t psn = 0;
  uint32_t payload_size = 4096;
  uint8_t dscp = kDscp.trimmable;
  uint8_t ecn = ecn::kCapable;
  EvMode mode = EvMode::kSrv6;
  bool ipv4 = false;
  uint32_t qpn = 0x10;
  std::optional<IpAddress> group;  // Instead of `to`.
};

inline UsidList UsidsOf(const Route& route, const FrameSpec& spec) {
  if (route.finder != nullptr) {
    return route.finder->Find(route.source, route.destination, spec.plane, spec.choice);
  }
  UsidList list;
  for (const UsidTemplate::Hop& hop : std::span(route.usids.hops).first(route.usids.hop_count)) {
    list.Add(hop.base + spec.plane * hop.per_plane + spec.choice % route.choices * hop.per_choice);
  }
  return list;
}

inline Segment SegmentOf(uint32_t block, const UsidList& list, int first, int end) {
  std::array<uint8_t, 16> bytes{};
  Store32(bytes.data(), block);
  for (int i = first; i < end; ++i) Store16(&bytes[4 + 2 * (i - first)], list.usids[i]);
  return {Load64(bytes.data()), Load64(&bytes[8])};
}

// A Write Only with a timestamp.
inline TxFrame MakeFrame(const Route& route, const FrameSpec& spec) {
  static const std::vector<uint8_t> payload(kMaxPathMtu, 0x5a);
  const auto address = spec.ipv4 ? HostIpv4 : HostIpv6;
  const EnvelopeWriter writer({address(spec.from), spec.destination(), HostIpv6(spec.from),
                               spec.mode, kDefaultUdpPort, route.next_hop});
  const UsidList list = UsidsOf(route, spec);
  const int count = list.count;
  const int in_address = spec.mode == EvMode::kSrv6Srh ? count / 2 : count;
  const Path path{.entropy = ev_layout::SourcePort(spec.choice, spec.plane),
                  .port = static_cast<uint8_t>(spec.plane),
                  .usids = SegmentOf(route.usids.block, list, 0, in_address),
                  .segment = SegmentOf(route.usids.block, list, in_address, count)};
  const mrc::Bth bth{.opcode = mrc::Opcode::kWriteOnly,
                     .pad = static_cast<uint8_t>(-spec.payload_size & 3),
                     .has_timestamp = true,
                     .psn = spec.psn};
  TxFrame frame;
  uint8_t* at = writer.Start(frame, path, TrafficClass(spec.dscp, spec.ecn),
                             mrc::Bth::kSize + mrc::WriteHeader::SizeFor(bth.opcode, true),
                             Bytes(payload).first(spec.payload_size));
  bth.Write(at);
  mrc::WriteHeader{.timestamp = {.present = true, .ticks = 0x1234}}.Write(bth,
                                                                          at + mrc::Bth::kSize);
  return frame;
}

// Returns how many the driver dropped.
inline size_t Send(Driver& driver, const FrameSpec& spec, Nanos now = 0) {
  TxFrame frame = MakeFrame(driver.RouteTo(spec.destination(), spec.qpn), spec);
  const size_t dropped = driver.Transmit({&frame, 1}, now);
  driver.Flush();
  return dropped;
}

// What a test wants to know of a frame that arrived.
struct Arrival {
  bool operator==(const Arrival&) const = default;

  std::vector<uint8_t> bytes;
  Nanos time = 0;
  uint32_t port = 0;
  uint32_t psn = 0;
  uint8_t dscp = 0;
  bool intact = false;
  bool trimmed = false;
  bool marked = false;
  bool wrapped = false;
};

inline Arrival Examine(const RxFrame& frame) {
  Arrival arrival{{frame.bytes.begin(), frame.bytes.end()}, frame.arrival, frame.port};
  mrc::Packet packet;
  if (mrc::ParsePacket(frame.bytes, kDefaultUdpPort, kDscp, packet) != ParseResult::kOk)
    return arrival;
  arrival.psn = packet.bth.psn;
  arrival.dscp = DscpOf(packet.envelope.traffic_class);
  arrival.intact = !packet.trimmed && packet.IcrcMatches();
  arrival.trimmed = packet.trimmed;
  arrival.marked = packet.envelope.congested();
  arrival.wrapped = packet.envelope.outer != nullptr;
  return arrival;
}

inline std::vector<Arrival> Drain(Driver& driver, Nanos now = 0) {
  std::vector<Arrival> arrivals;
  std::array<RxFrame, 16> frames;
  while (const size_t count = driver.Receive(frames, now)) {
    for (size_t i = 0; i < count; ++i) arrivals.push_back(Examine(frames[i]));
    driver.Release();
  }
  return arrivals;
}

}  // namespace spraynic::testing
