// The switches, links and static routes of a fabric. Forwarding sees only the tables; the numbering
// of the multi-plane Clos stays in this class.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/fabric/addresses.h"
#include "lib/fabric/config.h"
#include "lib/wire/route.h"

namespace spraynic {

inline constexpr uint32_t kUsidBlock = 0xfcbbbb00;

// Divides by multiplying. Exact while the dividend times the divisor is below 2^32.
class Divisor {
 public:
  explicit constexpr Divisor(uint32_t divisor = 1)
      : reciprocal_(((uint64_t{1} << 32) + divisor - 1) / divisor) {}
  constexpr uint32_t Quotient(uint32_t dividend) const { return dividend * reciprocal_ >> 32; }

 private:
  uint64_t reciprocal_;
};

// One direction of a link, named by what is at its far end.
struct Channel {
  static constexpr uint8_t kUp = 0, kDown = 1;  // Away from the hosts, and towards them.

  uint32_t queue() const { return 2 * link + direction; }
  uint32_t opposite_queue() const { return queue() ^ 1; }

  uint32_t node = 0;  // A switch, or a host if `to_host`.
  uint32_t link = 0;
  uint8_t direction = 0;
  bool to_host = false;
};

// Consecutive ports of a switch that lead to consecutive nodes, with the routes through them. A few
// of these describe a switch of any radix.
struct PortGroup {
  Channel ChannelOf(uint32_t port) const {
    return {.node = first.node + port,
            .link = first.link + port * link_stride,
            .direction = first.direction,
            .to_host = first.to_host};
  }

  Channel first;
  uint32_t link_stride = 1;
  uint16_t port_count = 0;
  uint16_t first_usid = 0;  // Port p is the static route to first_usid + p.
  // IP routes, of which the first group that matches wins. If `equal_cost` any port reaches any of
  // these hosts; otherwise each port in turn has its share.
  uint32_t first_host = 0;
  uint32_t host_count = 0;
  bool equal_cost = false;
  Divisor divisor{1};  // By `port_count` if `equal_cost`, and otherwise by the hosts of one port.
};

struct Switch {
  static constexpr uint32_t kNoUsid = 1 << 16;  // Matches no packet.

  std::span<const PortGroup> groups;
  uint32_t usid = kNoUsid;
  uint8_t plane = 0;
  uint8_t tier = 0;  // 0 next to the hosts.
};

// Something that can fail. Planes are numbered first, then switches, then links.
using Part = uint32_t;

class Topology {
 public:
  // `config` must have passed CheckConfig. Its link rate and delay set the round-trip times.
  explicit Topology(const FabricConfig& config);
  // A lone switch, with no addresses or routes. Port n is the link of host n.
  static std::unique_ptr<Topology> LoneSwitch(uint16_t port_count);
  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;

  uint32_t plane_count() const { return planes_; }
  uint32_t host_count() const { return leaves_ * half_; }
  uint32_t link_count() const { return planes_ * links_per_plane(); }
  std::span<const Switch> switches() const { return switches_; }

  // From a host's port to its first switch.
  Channel Uplink(uint32_t host, uint32_t port) const;

  // The source routes between two hosts; `next_hop` is the destination. If there is no such
  // destination, `next_hop` is kNoHost and the first switch drops the frames.
  Route RouteBetween(uint32_t source, uint32_t destination) const;

  // Of the longest route.
  Nanos MaxBaseRtt() const { return BaseRtt(4); }

  // Every host once, for `turn` from 0 to host_count() - 1, with successive ones on different
  // leaves.
  uint32_t SpreadHost(uint32_t turn) const { return turn % leaves_ * half_ + turn / leaves_; }

  uint32_t part_count() const { return LinkPart(link_count()); }
  Part SwitchPart(uint32_t index) const { return planes_ + index; }
  Part LinkPart(uint32_t link) const { return SwitchPart(switches_.size()) + link; }

  // Names are plane:2, leaf:2.3, spine:2.7, link:leaf:2.3-spine:2.7 and link:host:5-leaf:2.0.
  absl::StatusOr<Part> FindPart(absl::string_view name) const;
  std::string PartName(Part part) const;

  // Of a link written as leaf:2.3-spine:2.7, the direction that leads into the first switch.
  absl::StatusOr<Channel> FindEntrance(absl::string_view ends) const;

 private:
  struct Node;

  Topology(uint32_t planes, uint32_t leaves, uint32_t half)
      : planes_(planes), leaves_(leaves), half_(half) {}

  uint32_t links_per_plane() const { return 2 * host_count(); }
  uint32_t Leaf(uint32_t plane, uint32_t leaf) const { return plane * (leaves_ + half_) + leaf; }
  uint32_t Spine(uint32_t plane, uint32_t spine) const { return Leaf(plane, leaves_) + spine; }
  uint32_t HostLink(uint32_t plane, uint32_t host) const {
    return plane * links_per_plane() + host;
  }
  uint32_t SpineLink(uint32_t plane, uint32_t leaf, uint32_t spine) const {
    return HostLink(plane, host_count()) + leaf * half_ + spine;
  }

  void AddLeaf(uint32_t plane, uint32_t leaf);
  void AddSpine(uint32_t plane, uint32_t spine);
  Nanos BaseRtt(int links) const;
  absl::StatusOr<Node> FindNode(absl::string_view name) const;
  absl::StatusOr<Part> FindLink(absl::string_view ends) const;

  uint32_t planes_;
  uint32_t leaves_;  // In each plane.
  uint32_t half_;    // Of the radix: the spines of a plane, and the hosts of a leaf.
  double link_gbps_ = 0;
  Nanos hop_delay_ = 0;
  std::vector<PortGroup> groups_;
  std::vector<Switch> switches_;
};

}  // namespace spraynic
