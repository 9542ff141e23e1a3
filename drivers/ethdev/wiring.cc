#include "drivers/ethdev/wiring.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/kernel_routes.h"
#include "lib/base/log.h"
#include "lib/base/status.h"

namespace spraynic::ethdev {
namespace {

std::vector<int> DescriptorsOf(const Wiring& wiring, int queue) {
  std::vector<int> all;
  for (size_t plane = 0; plane < wiring.ports.size(); ++plane) {
    for (const Port* port : {wiring.ports[plane].get(), wiring.CompanionOf(plane, queue)}) {
      if (port == nullptr || port->traits().descriptors.empty()) continue;
      all.push_back(port->traits().descriptors[queue]);
    }
  }
  return all;
}

// Linux answers ARP for any of its addresses on any interface. A peer then has two answers, and its
// frames reach the NIC or not by which came last.
void WarnOfHostsAddresses(const Port& tap, const std::vector<IpAddress>& addresses) {
  for (const IpAddress& address : addresses) {
    if (!KernelHas(address)) continue;
    LogWarning(absl::StrCat("port '", tap.traits().name, "': this host also has the address ",
                            address.ToString(),
                            ", and may take the NIC's packets; on a tap, give the NIC its own"));
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Wiring>> Wiring::Open(const EthdevOptions& options,
                                                           int queue_count) {
  RETURN_IF_ERROR(Subnet::ParseList(options.address).status());  // Before DPDK's slow start.
  ASSIGN_OR_RETURN(auto ports, Port::OpenAll(options.ports, options.eal_args, queue_count));
  ASSIGN_OR_RETURN(AddressPlan plan, AddressPlan::Make(options, ports.size()));
  auto wiring = std::make_shared<Wiring>(
      Wiring{std::move(ports), std::move(plan), options.vlan, Steering(options, queue_count)});
  for (const auto& port : wiring->ports) {
    ASSIGN_OR_RETURN(wiring->shares.emplace_back(),
                     HostShare::For(*port, options, wiring->plan.addresses()));
    wiring->steering.OfferTo(*port);
    if (port->traits().pmd == Pmd::kTap) WarnOfHostsAddresses(*port, wiring->plan.addresses());
  }
  std::vector<std::vector<int>> descriptors(queue_count);
  for (int queue = 0; queue < queue_count; ++queue) {
    descriptors[queue] = DescriptorsOf(*wiring, queue);
  }
  ASSIGN_OR_RETURN(wiring->exchanges, Exchange::Connect(descriptors));
  return wiring;
}

DriverInfo Wiring::Describe(int queue) const {
  DriverInfo info{.addresses = plan.addresses(),
                  .mac = ports[0]->traits().mac,
                  .port_count = static_cast<int>(ports.size()),
                  // It stays in the second-level cache. One that fitted in the first would gain
                  // less than more polls cost.
                  .receive_burst = DriverInfo::kLongestBurst,
                  .has_outages = true,
                  .trims = plan.trims(),
                  .source_routed = plan.source_routed(),
                  .frames_are_cached = steering.queue_count() == 1};
  double software_gbps = 0;
  for (const auto& port : ports) {
    const PortTraits& traits = port->traits();
    absl::StrAppend(&info.description, info.description.empty() ? "" : " + ", traits.name);
    info.max_frame_size = std::min(info.max_frame_size, traits.max_frame_size);
    info.host_delay = std::max(info.host_delay, traits.host_delay);
    info.frames_are_cached &= traits.copies_on_send;  // Such a PMD copies both ways.
    // One core drives all the software ports, so their speeds do not add up.
    if (traits.is_software) {
      software_gbps = std::max(software_gbps, traits.gbps);
    } else {
      info.gbps += traits.gbps;
    }
  }
  info.gbps += software_gbps;
  if (steering.queue_count() > 1) absl::StrAppend(&info.description, ", queue ", queue);
  steering.NarrowToQueue(info, queue);
  return info;
}

}  // namespace spraynic::ethdev
