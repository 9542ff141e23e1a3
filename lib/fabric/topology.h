// A fabric's cables with the routes over them. The kinds are in lib/fabric/topologies.
#pragma once

#include <cstdint>
#include <memory>

#include "lib/fabric/addresses.h"
#include "lib/fabric/cabling.h"
#include "lib/fabric/config.h"
#include "lib/wire/ip_prefix.h"
#include "lib/wire/route.h"

namespace spraynic {

class Routing;
struct PathLength;

class Topology : public Cabling {
 public:
  // `config` must have passed CheckConfig. Its link rate and delay set the round-trip times.
  explicit Topology(const FabricConfig& config);
  // A lone switch, with no addresses or routes. Port n is the link of host n.
  static std::unique_ptr<Topology> LoneSwitch(uint16_t port_count);
  ~Topology();

  // Of all the ports of one host; 0 if links have no limit.
  double host_gbps() const { return link_gbps_ * port_count() * hosts().speed; }

  // Whether a NIC with this many ports can be one of the hosts.
  absl::Status CheckPortCount(uint32_t count) const;

  // The host that a NIC with these addresses is. With only one address, it is passed twice.
  absl::StatusOr<uint32_t> HostWith(const IpPrefix& address, const IpPrefix& other_family) const;

  // False if either host is missing, and between the rails of a rail-only fabric.
  bool Connects(uint32_t source, uint32_t destination) const;

  // The source routes between two hosts, good for as long as this lives; `next_hop` is the
  // destination. Unless they are connected, it is kNoHost and the first switch drops the frames.
  Route RouteBetween(uint32_t source, uint32_t destination) const;

  // Across the whole fabric, with a detour. Only a way round a choke point can take longer.
  Nanos MaxBaseRtt() const;

  // Null for a lone switch.
  const Routing* routing() const { return routing_.get(); }

 private:
  Topology(const Hosts& hosts, SwitchKind lone);

  Nanos BaseRtt(const PathLength& length) const;

  double link_gbps_ = 0;
  Nanos hop_delay_ = 0;
  std::unique_ptr<const Routing> routing_;
};

}  // namespace spraynic
