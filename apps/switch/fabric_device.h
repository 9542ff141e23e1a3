// A port of the switch on a local fabric, whose programs are NICs behind it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "apps/switch/device.h"
#include "apps/switch/layout.h"
#include "drivers/local/switch_end.h"

namespace spraynic::standalone {

class FabricDevice final : public Device {
 public:
  FabricDevice(std::unique_ptr<SwitchEnd> end, const Layout& layout, size_t number,
               Backplane& backplane);

  size_t Poll() override;
  void Send(uint16_t link, const Transit& transit) override;
  bool Flush() override;

  bool has_link() const override { return true; }
  DeviceCounters ReadCounters() const override { return counters_; }
  void ClearCounters() override { counters_ = {}; }

  // Lets the NICs see which of their ports lead anywhere.
  absl::Status PublishLinks() const;

 private:
  void Forward(const RxFrame& received);
  void SetBlocked(uint32_t host, bool blocked);

  const std::unique_ptr<SwitchEnd> end_;
  const Layout& layout_;
  const PortLayout& port_;
  Backplane& backplane_;
  const uint32_t planes_;
  absl::flat_hash_map<uint32_t, uint16_t> first_link_of_host_;
  std::vector<NextHop> full_;      // Programs that hold up their host's links.
  std::vector<uint16_t> overrun_;  // Links whose PFC headroom is used up.
  DeviceCounters counters_;
};

}  // namespace spraynic::standalone
