// The driver of one NIC in a virtual network.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "drivers/driver.h"
#include "drivers/virtual_time/packet_store.h"
#include "lib/fabric/host_ports.h"

namespace spraynic {

class VirtualNetwork;

// A NIC may act at any time within the window that the network last advanced over, in order. With
// blank payloads, it releases its frames before another NIC receives.
class VirtualHost final : public Driver {
 public:
  VirtualHost(VirtualNetwork& network, uint32_t host);

  // Of the oldest frame that has not been read; kNever if there is none.
  Nanos next_arrival() const { return lent_ < inbox_.size() ? inbox_[lent_].time : kNever; }
  // Brings those frames into cache.
  void PrefetchFrames() const;

  const DriverInfo& info() const override { return info_; }
  MacAddress PortMac(int port) const override;
  Route RouteTo(const IpAddress& destination, uint32_t qpn) override;
  PortMask LivePorts(Nanos /*now*/) override { return ports_.Live(); }

  size_t Receive(std::span<RxFrame> frames, Nanos now) override;
  void Release() override;

  TxRoom Room(NextHop next_hop, Nanos now) override;
  size_t Transmit(std::span<TxFrame> frames, Nanos now) override;
  void Flush() override {}

  // Nothing can happen while the caller waits, since only the caller moves time.
  Nanos PrepareToWait(Nanos now) override;
  void Wait(Nanos /*until*/) override {}
  void Interrupt() override {}

 private:
  friend class VirtualNetwork;

  struct Arrival {
    Nanos time;
    PacketId packet;
  };

  bool Send(TxFrame& frame, Nanos now);

  VirtualNetwork& network_;
  const uint32_t host_;
  uint16_t lent_ = 0;  // Frames at the front of the inbox that the NIC is reading.
  bool woken_ = false;
  absl::InlinedVector<Arrival, 8> inbox_;
  const HostPorts ports_;
  DriverInfo info_;
};

}  // namespace spraynic
