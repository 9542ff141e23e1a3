#include "apps/switch/open_devices.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <rte_lcore.h>

#include <algorithm>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "apps/switch/telemetry.h"
#include "drivers/ethdev/eal.h"
#include "drivers/ethdev/port_checks.h"
#include "lib/base/invalid.h"
#include "lib/base/status.h"

namespace spraynic::standalone {
namespace {

using ethdev::PortSpec;

// Address space. Only the pages in use become resident.
constexpr int kMegabytesPerPort = 64;
// Of a round trip, for crossing this process twice.
constexpr Nanos kOwnDelay = 100 * kMicrosecond;
// RFC 8200 §5.
constexpr uint32_t kLeastIpv6Mtu = 1280;

bool IsPci(const PortSpec& spec) { return spec.kind == PortSpec::Kind::kPci; }

// Every interface that is up has a link-local address, so that is no sign of use.
bool HostHasAddressOn(const std::string& interface) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return false;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> all(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_name != interface) continue;
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(each->ifa_addr);
    const int family = each->ifa_addr->sa_family;
    if (family == AF_INET || (family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr))) {
      return true;
    }
  }
  return false;
}

absl::Status AddSpec(const PortConfig& config, const Layout& layout, std::vector<PortSpec>& specs) {
  ASSIGN_OR_RETURN(PortSpec spec, PortSpec::Parse(config.device));
  if (std::ranges::count(specs, spec.target, &PortSpec::target) != 0) {
    return ethdev::PortError(spec.text, Invalid("another port has that device too; name it once"));
  }
  RETURN_IF_ERROR(ethdev::CheckPort(spec, layout.config.eal));
  if (spec.kind == PortSpec::Kind::kAfXdp && HostHasAddressOn(spec.target)) {
    return ethdev::PortError(
        spec.text, Invalid("the host has an address on it, and the switch would take all its "
                           "frames; use af_packet:",
                           spec.target, ", or remove the address"));
  }
  specs.push_back(std::move(spec));
  return absl::OkStatus();
}

// The prefix names the telemetry socket's directory. It must not also bring a lock on DPDK's shared
// files, since several switches may run.
std::vector<std::string> EalArguments(const Layout& layout, const std::vector<PortSpec>& specs) {
  std::vector<std::string> arguments = layout.config.eal;
  const auto has = [&](const char* option) { return ethdev::HasAny(arguments, {option}); };
  const bool huge = !has("--no-huge") && (std::ranges::any_of(specs, IsPci) || has("--huge") ||
                                          has("--socket-") || has("--in-memory"));
  if (!has("--no-telemetry")) arguments.emplace_back("--telemetry");
  if (!has("--file-prefix")) arguments.push_back(absl::StrCat("--file-prefix=", kTelemetryPrefix));
  if (!has("--in-memory")) arguments.emplace_back(huge ? "--in-memory" : "--no-shconf");
  if (!huge && !has("-m"))
    arguments.push_back(absl::StrCat("-m", kMegabytesPerPort * (specs.size() + 1)));
  return arguments;
}

absl::Status CheckMtu(const Layout& layout, const ethdev::PortTraits& traits) {
  const uint32_t mtu = traits.max_frame_size - ethernet::kSize;
  if (mtu >= kLeastIpv6Mtu || layout.config.mode == SwitchConfig::Mode::kShare)
    return absl::OkStatus();
  return ethdev::PortError(traits.name, absl::FailedPreconditionError(absl::StrCat(
                                            "its MTU is ", mtu, ", and IPv6 needs ", kLeastIpv6Mtu,
                                            "; raise it, as with `ip link set IFACE mtu 9000`")));
}

// Programs behind a fabric may send only what every port can carry.
void ApplyLimits(const DpdkPorts& ports, Layout& layout) {
  SwitchWiring limits{.place = {.max_frame_size = kMaxFrameSize}, .host_delay = kOwnDelay};
  double hardware_gbps = 0;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i] == nullptr) continue;
    const ethdev::PortTraits& traits = ports[i]->traits();
    PipelinePort& link = layout.links[layout.ports[i].first_link];
    link.max_frame_size = traits.max_frame_size;
    link.gbps = traits.gbps;
    limits.place.max_frame_size = std::min(limits.place.max_frame_size, traits.max_frame_size);
    limits.host_delay = std::max(limits.host_delay, kOwnDelay + traits.host_delay);
    hardware_gbps += traits.is_software ? 0 : traits.gbps;
  }
  for (PortLayout& port : layout.ports) {
    if (!port.wiring) continue;
    port.wiring->place.max_frame_size = limits.place.max_frame_size;
    port.wiring->host_delay = limits.host_delay;
    port.wiring->gbps = std::max(hardware_gbps, PipelinePort().gbps);
  }
}

}  // namespace

absl::StatusOr<DpdkPorts> OpenDpdkPorts(Layout& layout) {
  std::vector<PortSpec> specs;
  for (const PortLayout& port : layout.ports) {
    if (!port.wiring)
      RETURN_IF_ERROR(Located(port.config.where, AddSpec(port.config, layout, specs)));
  }
  // DPDK must hear of every PCI device as it starts.
  const std::vector<std::string> eal = EalArguments(layout, specs);
  RETURN_IF_ERROR(ethdev::StartEal(eal, specs));
  // This thread forwards. As an lcore it has mbuf caches; if it cannot be one, it is only slower.
  rte_thread_register();

  DpdkPorts ports(layout.ports.size());
  for (size_t number = 0; number < ports.size(); ++number) {
    if (layout.ports[number].wiring) continue;
    const PortConfig& config = layout.ports[number].config;
    auto opened = ethdev::Port::OpenAll({config.device}, eal);
    RETURN_IF_ERROR(Located(config.where, opened.status()));
    ports[number] = std::move(opened->front());
    RETURN_IF_ERROR(Located(config.where, CheckMtu(layout, ports[number]->traits())));
  }
  ApplyLimits(ports, layout);
  return ports;
}

// The fabric gives its NICs the rate of their links, and leaves all else to the switch.
absl::StatusOr<std::unique_ptr<SwitchEnd>> OpenFabric(const Layout& layout,
                                                      const PortLayout& port) {
  const FabricConfig& own = layout.config.fabric;
  const FabricConfig config{.topology = own.topology,
                            .link_gbps = own.link_gbps,
                            .hop_delay = own.hop_delay,
                            .trimming = own.trimming};
  auto end = SwitchEnd::Open(*port.config.fabric(), config, *port.wiring);
  RETURN_IF_ERROR(Located(port.config.where, end.status()));
  return end;
}

}  // namespace spraynic::standalone
