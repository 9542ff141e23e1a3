#include "apps/switch/switch.h"

#include <sys/prctl.h>

#include <algorithm>
#include <utility>

#include "absl/strings/strip.h"
#include "apps/switch/dpdk_device.h"
#include "apps/switch/fabric_device.h"
#include "lib/base/clock.h"
#include "lib/base/invalid.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"

namespace spraynic::standalone {
namespace {

constexpr Nanos kSlice = kMillisecond;
// Longer than most gaps in a stream, and short enough to leave a shared core to the NICs.
constexpr Nanos kSpinTime = 50 * kMicrosecond;
constexpr Nanos kLongestNap = kMillisecond;
// No descriptor tells of a link's state, or of a line at the prompt.
constexpr Nanos kLongestSleep = 10 * kMillisecond;
constexpr Nanos kTimerSlack = kMicrosecond;

std::vector<int> DescriptorsOf(const DpdkPorts& ports) {
  std::vector<int> all;
  for (const auto& port : ports) {
    if (port != nullptr) std::ranges::copy(port->traits().descriptors, std::back_inserter(all));
  }
  return all;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunningSwitch>> RunningSwitch::Start(Layout layout) {
  ASSIGN_OR_RETURN(DpdkPorts ports, OpenDpdkPorts(layout));
  std::unique_ptr<RunningSwitch> running(new RunningSwitch(std::move(layout), std::move(ports)));
  for (size_t i = 0; i < running->layout_.ports.size(); ++i) RETURN_IF_ERROR(running->AddDevice(i));
  RETURN_IF_ERROR(running->ApplyLinks());
  prctl(PR_SET_TIMERSLACK, kTimerSlack);
  return running;
}

RunningSwitch::RunningSwitch(Layout layout, DpdkPorts dpdk_ports)
    : layout_(std::move(layout)),
      dpdk_ports_(std::move(dpdk_ports)),
      sleeper_(DescriptorsOf(dpdk_ports_)) {
  backplane_.now = MonotonicNow();
  backplane_.pipeline.emplace(layout_.config.fabric, layout_.config.buffer, *layout_.topology,
                              *layout_.routes, layout_.links, static_cast<PipelineOutput&>(*this),
                              backplane_.now);
  backplane_.device_of_link.resize(layout_.links.size());
  backplane_.dpdk_of_link.resize(layout_.links.size());
}

// A hardware ring may hold mbufs of any port, so all stop before any pool goes.
RunningSwitch::~RunningSwitch() {
  devices_.clear();
  for (const auto& port : dpdk_ports_) {
    if (port != nullptr && !port->traits().is_software) rte_eth_dev_stop(port->id());
  }
}

absl::Status RunningSwitch::AddDevice(size_t number) {
  const PortLayout& port = layout_.ports[number];
  if (ethdev::Port* dpdk = dpdk_ports_[number].get()) {
    auto device = std::make_unique<DpdkDevice>(*dpdk, layout_, number, backplane_);
    backplane_.dpdk_of_link[port.first_link] = device.get();
    devices_.push_back(std::move(device));
    must_poll_ |= dpdk->traits().descriptors.empty();
  } else {
    ASSIGN_OR_RETURN(std::unique_ptr<SwitchEnd> end, OpenFabric(layout_, port));
    auto device = std::make_unique<FabricDevice>(std::move(end), layout_, number, backplane_);
    fabrics_.push_back(device.get());
    devices_.push_back(std::move(device));
    must_poll_ = true;
  }
  std::fill_n(&backplane_.device_of_link[port.first_link], port.link_count, devices_.back().get());
  return absl::OkStatus();
}

absl::Status RunningSwitch::Run() {
  backplane_.now = MonotonicNow();
  for (const Nanos end = backplane_.now + kSlice; backplane_.now < end;
       backplane_.now = MonotonicNow()) {
    backplane_.pipeline->Advance(backplane_.now);
    size_t received = 0;
    for (const auto& device : devices_) received += device->Poll();
    bool waiting = false;
    for (const auto& device : devices_) waiting |= device->Flush();
    if (backplane_.links_changed) [[unlikely]] {
      RETURN_IF_ERROR(ApplyLinks());
    } else if (received != 0) {
      last_busy_ = backplane_.now;
    } else if (!layout_.config.busy_poll) {
      Rest(waiting);
    }
  }
  return absl::OkStatus();
}

void RunningSwitch::Rest(bool waiting) {
  const Nanos now = backplane_.now;
  const Nanos deadline = backplane_.pipeline->NextDeadline();
  if (now - last_busy_ < kSpinTime || deadline <= now) return;
  const Nanos nap =
      must_poll_ || waiting ? ethdev::NapAfter(now - last_busy_, kLongestNap) : kLongestSleep;
  // Queues catch up on lost time, so a nap delays frames without slowing their link.
  sleeper_.SleepUntil(std::clamp(deadline, now + ethdev::kShortestNap, now + nap));
}

void RunningSwitch::Send(uint16_t link, const Transit& transit) {
  backplane_.device_of_link[link]->Send(link, transit);
}

bool RunningSwitch::Accept(uint16_t link, const FrameView& frame) {
  DpdkDevice* device = backplane_.dpdk_of_link[link];
  return device != nullptr && device->link_layer().Answer({frame.bytes, frame.size});
}

// A port's link is down if it has no carrier, or if either of its names has been taken down.
absl::Status RunningSwitch::ApplyLinks() {
  backplane_.links_changed = false;
  std::set<Part> down = parts_down_;
  for (size_t number = 0; number < devices_.size(); ++number) {
    if (devices_[number]->has_link() && !ports_down_.contains(number)) continue;
    const PortLayout& port = layout_.ports[number];
    for (const PipelinePort& link :
         std::span(layout_.links).subspan(port.first_link, port.link_count)) {
      down.insert(layout_.topology->LinkPart(link.entrance.link));
    }
  }
  FabricState& state = backplane_.pipeline->state();
  for (const Part part : state.PartsDown()) {
    if (!down.contains(part)) state.SetUp(part, true);
  }
  for (const Part part : down) state.SetUp(part, false);
  for (const FabricDevice* fabric : fabrics_) RETURN_IF_ERROR(fabric->PublishLinks());
  return absl::OkStatus();
}

absl::Status RunningSwitch::SetUp(std::span<const std::string> parts, bool up) {
  std::set<size_t> ports = ports_down_;
  std::set<Part> others = parts_down_;
  const auto change = [up](auto& down, auto part) {
    up ? void(down.erase(part)) : void(down.insert(part));
  };
  for (absl::string_view name : parts) {
    if (absl::ConsumePrefix(&name, "port:")) {
      ASSIGN_OR_RETURN(const size_t port, layout_.FindPort(name));
      change(ports, port);
    } else if (layout_.config.mode == SwitchConfig::Mode::kTopology) {
      ASSIGN_OR_RETURN(const Part part, layout_.topology->FindPart(name));
      change(others, part);
    } else {
      return Invalid("'", name, "' names no part of this switch; write port:NAME");
    }
  }
  ports_down_ = std::move(ports);
  parts_down_ = std::move(others);
  return ApplyLinks();
}

std::vector<std::string> RunningSwitch::PartsDown() const {
  std::vector<std::string> names;
  names.reserve(ports_down_.size() + parts_down_.size());
  for (const size_t port : ports_down_) names.push_back("port:" + layout_.ports[port].config.name);
  for (const Part part : parts_down_) names.push_back(layout_.topology->PartName(part));
  return names;
}

FabricConfig RunningSwitch::fabric_config() const {
  FabricConfig config = layout_.config.fabric;
  config.impairments = pipeline().state().impairments();
  return config;
}

absl::Status RunningSwitch::SetImpairment(absl::string_view name, absl::string_view value) {
  const std::span<const FabricSetting> settings = FabricSettings();
  const auto setting = std::ranges::find(settings, SettingName(name), &FabricSetting::name);
  if (setting == settings.end() || !setting->live) {
    return Invalid("'", name, "' cannot be set while the switch runs; `help` lists what can");
  }
  FabricConfig config = fabric_config();
  RETURN_IF_ERROR(ApplySetting(name, value, config));
  backplane_.pipeline->state().SetImpairments(config.impairments);
  return absl::OkStatus();
}

void RunningSwitch::ClearCounters() {
  backplane_.pipeline->ClearCounters();
  for (const auto& device : devices_) device->ClearCounters();
}

}  // namespace spraynic::standalone
