// A port of the switch on a DPDK device. Between two of these a frame stays in its mbuf.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "apps/switch/device.h"
#include "apps/switch/link_layer.h"
#include "drivers/ethdev/port.h"
#include "drivers/ethdev/tx_queue.h"

namespace spraynic::standalone {

class DpdkDevice final : public Device {
 public:
  DpdkDevice(ethdev::Port& port, const Layout& layout, size_t number, Backplane& backplane);
  ~DpdkDevice() override;

  size_t Poll() override;
  void Send(uint16_t link, const Transit& transit) override;
  bool Flush() override;

  bool has_link() const override { return has_link_; }
  DeviceCounters ReadCounters() const override;
  void ClearCounters() override;

  LinkLayer& link_layer() { return link_layer_; }

 private:
  // Waiting for its next hop's MAC address.
  struct Held {
    rte_mbuf* mbuf;
    Transit transit;
  };

  void FollowLink();
  void Forward(rte_mbuf* mbuf, SwitchPipeline& pipeline);
  // `frame` is all that `mbuf` holds. It takes no Transit, since copying a view whose fields were
  // just stored one by one stalls.
  void Transmit(rte_mbuf* mbuf, const FrameView& frame, uint16_t first_port, Via via);
  void Hold(rte_mbuf* mbuf, const Transit& transit, LinkLayer::Addressing addressing);
  void Push(rte_mbuf* mbuf);
  rte_mbuf* Copy(Bytes frame);
  void SendOwnFrames();
  void Drain();

  ethdev::Port& port_;
  Backplane& backplane_;
  const uint16_t link_;
  const bool finishes_checksums_;
  LinkLayer link_layer_;
  ethdev::TxQueue queue_;
  std::vector<Held> held_;
  Nanos next_retry_ = 0;
  bool has_link_ = false;
  bool blocked_ = false;
  bool warned_of_rival_ = false;
  DeviceCounters counters_;
  uint64_t discarded_before_ = 0;
};

}  // namespace spraynic::standalone
