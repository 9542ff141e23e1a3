// A driver whose network is the test: it fills the inbox, and sees every frame that is sent.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "drivers/driver.h"
#include "tests/support/status.h"

namespace spraynic::testing {

inline IpAddress AddressOf(int host, bool ipv6) {
  return Must(IpAddress::Parse((ipv6 ? "2001:db8::" : "192.0.2.") + std::to_string(host)));
}

struct ScriptedDriver : Driver {
  struct Arrival {
    std::vector<uint8_t> bytes;
    Nanos time;
    uint8_t port;
  };

  ScriptedDriver(int ports, Nanos round_trip, const PortMask& live_ports,
                 const PortMask& free_ports)
      : link{.addresses = {AddressOf(1, false), AddressOf(1, true)},
             .port_count = ports,
             .gbps = 100,
             .frames_are_cached = true},
        base_rtt(round_trip),
        live(live_ports),
        free(free_ports) {}

  const DriverInfo& info() const override { return link; }
  Route RouteTo(const IpAddress&, uint32_t) override {
    return {
        .usids = {0xfcbbbb00, {{{0x4003, 0x800, 0}, {0x8000, 0x800, 1}, {0xc012, 0x800, 0}}}, 3},
        .choices = 8,
        .base_rtt = base_rtt};
  }
  PortMask LivePorts(Nanos) override { return live; }
  size_t Receive(std::span<RxFrame> frames, Nanos) override {
    taken = std::min(frames.size(), inbox.size());
    for (size_t i = 0; i < taken; ++i) frames[i] = {inbox[i].bytes, inbox[i].time, inbox[i].port};
    return taken;
  }
  void Release() override { inbox.erase(inbox.begin(), inbox.begin() + taken); }
  TxRoom Room(NextHop, Nanos) override { return {.bytes = 1 << 20, .ports = live & free}; }
  size_t Transmit(std::span<TxFrame> frames, Nanos now) override {
    bursts.push_back(frames.size());
    for (const TxFrame& frame : frames) {
      std::vector<uint8_t> bytes(frame.size());
      frame.WriteTo(bytes.data());
      on_sent(bytes, frame.port, now);
    }
    return 0;
  }
  void Flush() override {}
  Nanos PrepareToWait(Nanos now) override { return now; }
  void Wait(Nanos) override {}
  void Interrupt() override {}

  DriverInfo link;
  Nanos base_rtt;
  const PortMask& live;
  const PortMask& free;
  std::deque<Arrival> inbox;
  size_t taken = 0;
  std::vector<size_t> bursts;  // The frames of each Transmit.
  std::function<void(const std::vector<uint8_t>& bytes, uint8_t port, Nanos time)> on_sent;
};

}  // namespace spraynic::testing
