// Numbered test frames through a driver, with no transport.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <numeric>
#include <vector>

#include "drivers/ethdev/ethdev.h"
#include "lib/base/clock.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/mrc_packet.h"
#include "tests/support/status.h"

namespace spraynic::testing {

class Station {
 public:
  struct Arrival {
    uint32_t number;
    uint8_t port;
    bool intact;
    bool broadcast;
  };

  // From this number on, frames come in trains of one size.
  static constexpr uint32_t kFirstInTrains = 1 << 20;

  Station(const EthdevOptions& options, const std::string& peer)
      : Station(Must(OpenEthdev(options)), peer) {}
  Station(std::unique_ptr<Driver> driver, const std::string& peer)
      : driver_(std::move(driver)),
        peer_(Must(IpAddress::Parse(peer))),
        next_hop_(driver_->RouteTo(peer_, 0).next_hop),
        envelope_({.source = driver_->info().addresses[0],
                   .destination = peer_,
                   .mode = peer_.is_multicast() ? EvMode::kUdpPort : EvMode::kSrv6,
                   .udp_port = kDefaultUdpPort,
                   .next_hop = next_hop_}) {}

  Driver& driver() { return *driver_; }
  bool HasRoom() { return driver_->Room(next_hop_, MonotonicNow()).bytes != 0; }
  bool Linked() {
    return driver_->LivePorts(MonotonicNow()) == FirstPorts(driver_->info().port_count);
  }

  // Frame n goes on port n modulo the port count. Returns how many the driver dropped.
  size_t Send(uint32_t first, uint32_t count) {
    std::vector<TxFrame> frames(count);
    std::vector<std::vector<uint8_t>> payloads(count);
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t number = first + i;
      payloads[i] = PayloadOf(number);
      const Path path{.port = static_cast<uint8_t>(number % driver_->info().port_count)};
      uint8_t* at = envelope_.Start(frames[i], path, 0, kHeaderSize, payloads[i]);
      const mrc::Bth bth{.opcode = mrc::Opcode::kWriteOnly,
                         .pad = static_cast<uint8_t>(PadSize(payloads[i].size())),
                         .psn = number};
      bth.Write(at);
      mrc::WriteHeader{}.Write(bth, at + mrc::Bth::kSize);
    }
    const size_t dropped = driver_->Transmit(frames, MonotonicNow());
    // A driver that kept a pointer would send this instead.
    for (std::vector<uint8_t>& payload : payloads) std::ranges::fill(payload, 0xee);
    driver_->Flush();
    return dropped;
  }

  std::vector<Arrival> Receive() {
    std::array<RxFrame, 8> frames;
    const size_t count = driver_->Receive(frames, MonotonicNow());
    std::vector<Arrival> arrivals;
    for (const RxFrame& frame : std::span(frames).first(count)) {
      mrc::Packet packet;
      const bool intact =
          mrc::ParsePacket(frame.bytes, kDefaultUdpPort, {}, packet) == ParseResult::kOk &&
          packet.envelope.source == peer_ && packet.IcrcMatches() &&
          std::ranges::equal(packet.payload, PayloadOf(packet.bth.psn));
      arrivals.push_back({packet.bth.psn, frame.port, intact, frame.bytes[0] == 0xff});
    }
    if (count != 0) driver_->Release();
    return arrivals;
  }

  void Sleep() { driver_->Wait(driver_->PrepareToWait(MonotonicNow())); }

  // Sends `count` frames to a peer that returns them. Passes if each comes back whole and in order
  // on the port it left by, nothing else comes, and by the end the peer knows this MAC address.
  ::testing::AssertionResult Ping(uint32_t count) {
    constexpr uint32_t kWindow = 96, kBurst = 24;
    const Nanos deadline = MonotonicNow() + 30 * kSecond;
    std::array<uint32_t, kMaxPorts> expected;
    std::iota(expected.begin(), expected.end(), 0);
    for (uint32_t sent = 0, returned = 0; returned < count; Sleep()) {
      if (MonotonicNow() > deadline) return Failure() << returned << " of " << sent << " returned";
      if (sent - returned < kWindow && Linked() && HasRoom()) {
        const uint32_t burst = std::min(kBurst, count - sent);
        if (Send(sent, burst) != 0) return Failure() << "dropped after " << sent;
        sent += burst;
      }
      for (const Arrival& arrival : Receive()) {
        if (!arrival.intact || arrival.number != expected[arrival.port]) {
          return Failure() << "frame " << arrival.number << " is damaged or out of turn";
        }
        expected[arrival.port] += driver_->info().port_count;
        if (++returned == count && arrival.broadcast) return Failure() << "still broadcast";
      }
    }
    return ::testing::AssertionSuccess();
  }

 private:
  static constexpr uint32_t kHeaderSize =
      mrc::Bth::kSize + mrc::WriteHeader::SizeFor(mrc::Opcode::kWriteOnly, false);

  static ::testing::AssertionResult Failure() { return ::testing::AssertionFailure(); }

  // Every third frame, or train, is as large as the driver allows.
  std::vector<uint8_t> PayloadOf(uint32_t number) const {
    const uint32_t shape = number < kFirstInTrains ? number : number / 37;
    const uint32_t overhead = envelope_.size() + kHeaderSize + kIcrcSize;
    const uint32_t largest = (driver_->info().max_frame_size - overhead) & ~3U;
    std::vector<uint8_t> payload(shape % 3 == 1 ? largest : shape * 331 % largest);
    std::iota(payload.begin(), payload.end(), number);
    return payload;
  }

  std::unique_ptr<Driver> driver_;
  IpAddress peer_;
  NextHop next_hop_;
  EnvelopeWriter envelope_;
};

}  // namespace spraynic::testing
