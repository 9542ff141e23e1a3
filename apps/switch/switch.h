// A running switch: its devices, its pipeline, and the loop that joins them. One thread uses it.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "apps/switch/device.h"
#include "apps/switch/layout.h"
#include "apps/switch/open_devices.h"
#include "drivers/ethdev/sleeper.h"

namespace spraynic::standalone {

class FabricDevice;

class RunningSwitch final : private PipelineOutput {
 public:
  static absl::StatusOr<std::unique_ptr<RunningSwitch>> Start(Layout layout);
  ~RunningSwitch() override;

  // Forwards for about a millisecond, or sleeps for up to ten.
  absl::Status Run();
  // Ends a sleep. Any thread may call it.
  void Wake() const { sleeper_.Interrupt(); }

  // Changes nothing unless every name is right. A part is port:NAME, or one of a topology.
  absl::Status SetUp(std::span<const std::string> parts, bool up);
  std::vector<std::string> PartsDown() const;
  absl::Status SetImpairment(absl::string_view name, absl::string_view value);
  void ClearCounters();

  const Layout& layout() const { return layout_; }
  // With the impairments of this moment.
  FabricConfig fabric_config() const;
  const SwitchPipeline& pipeline() const { return *backplane_.pipeline; }
  const Device& device(size_t port) const { return *devices_[port]; }
  // Null for a fabric.
  const ethdev::Port* dpdk_port(size_t port) const { return dpdk_ports_[port].get(); }

 private:
  RunningSwitch(Layout layout, DpdkPorts dpdk_ports);

  absl::Status AddDevice(size_t number);
  void Send(uint16_t link, const Transit& transit) override;
  bool Accept(uint16_t link, const FrameView& frame) override;
  absl::Status ApplyLinks();
  void Rest(bool waiting);

  const Layout layout_;
  const DpdkPorts dpdk_ports_;
  const ethdev::Sleeper sleeper_;
  Backplane backplane_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<const FabricDevice*> fabrics_;
  std::set<size_t> ports_down_;
  std::set<Part> parts_down_;
  bool must_poll_ = false;
  Nanos last_busy_ = 0;
};

}  // namespace spraynic::standalone
