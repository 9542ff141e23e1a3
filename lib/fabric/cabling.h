// The hosts, switches and links of a fabric, and their names. Links come in bundles that join every
// node of one range to every node of another, so a switch of any radix takes a few words.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace spraynic {

inline constexpr uint32_t kUsidBlock = 0xfcbbbb00;

// A uSID is role << 14 | plane << 11 | index, so none is zero. With one plane, the index may take
// the plane's bits too.
namespace usid_plan {
inline constexpr uint16_t kPerPlane = 1 << 11;
inline constexpr uint16_t kLeaves = 1 << 14, kSpines = 2 << 14, kDownlinks = 3 << 14;
inline constexpr uint16_t kCores = kDownlinks + kPerPlane;  // Only with one plane.
// Outside a Clos, switch n is kLeaves + n.
inline constexpr uint16_t kMaxUntiered = kDownlinks - kLeaves;
inline constexpr uint16_t kMaxDownlinks = kPerPlane - 1;
inline constexpr uint16_t kNowhere = kDownlinks + kMaxDownlinks;
}  // namespace usid_plan

// One direction of a link, named by what is at its far end.
struct Channel {
  static constexpr uint8_t kUp = 0, kDown = 1;  // From a link's lower end, and towards it.

  uint32_t queue() const { return 2 * link + direction; }
  uint32_t opposite_queue() const { return queue() ^ 1; }

  uint32_t node = 0;  // A switch, or a host if `to_host`.
  uint32_t link = 0;
  uint8_t direction = 0;
  bool to_host = false;
  uint8_t host_port = 0;  // On a host's link.
  uint8_t speed = 1;      // As a multiple of the fabric's link rate.
};

// The ports of a switch that belong to one bundle. Those to one neighbour are consecutive.
struct PortGroup {
  Channel ChannelOf(uint32_t port) const {
    Channel channel = first;
    if (plain) [[likely]] {
      channel.node += port;
      channel.link += port * link_stride;
    } else {
      channel.node += port / lanes * node_stride;
      channel.link += port / lanes * link_stride + port % lanes;
    }
    return channel;
  }

  // The port that is the static route to `usid`, or else `port_count` or more.
  uint32_t PortFor(uint32_t usid) const {
    const uint32_t offset = usid - first_usid;
    if (plain) [[likely]]
      return offset;
    return offset % usid_stride < lanes ? offset / usid_stride * lanes + offset % usid_stride
                                        : port_count;
  }

  Channel first;
  uint32_t link_stride = 1;
  uint32_t node_stride = 1;
  uint16_t port_count = 0;
  uint16_t lanes = 1;
  uint16_t first_usid = 0;
  uint16_t usid_stride = 1;
  bool plain = true;  // One lane, to consecutive nodes with consecutive uSIDs.
};

struct Switch {
  static constexpr uint32_t kNoUsid = 1 << 16;  // Matches no packet.

  std::span<const PortGroup> groups;  // Those to hosts come first.
  uint32_t usid = kNoUsid;
  uint16_t usid_count = 1;  // One for each of the parallel links by which it can be reached.
  // The groups in which to look for a uSID. A switch with many leaves the rest to a table.
  uint16_t searched_groups = 0;
  uint8_t plane = 0;
  uint8_t tier = 0;  // 0 for the lowest row of switches.
};

// Switches that share a name, as leaf:PLANE.LEAF do. They are numbered consecutively.
struct SwitchKind {
  struct Axis {
    const char* name;
    uint32_t size;
  };

  std::string name;
  std::vector<Axis> axes;           // The numbers in a name, the most significant first.
  std::vector<std::string> labels;  // Instead of axes.
  uint8_t tier = 0;
  uint32_t first_usid = Switch::kNoUsid;
  uint16_t usids_each = 1;
  bool is_grid = false;  // Whether its three axes are directions in space.
  uint32_t first = 0;    // This and the count are filled in by AddSwitches.
  uint32_t count = 0;
};

struct NodeRange {
  uint32_t At(uint32_t index) const { return first + index * stride; }

  uint32_t first = 0;
  uint32_t count = 1;
  uint32_t stride = 1;
};

struct LinkKind {
  uint8_t tier = 1;  // 0 for the links of hosts.
  uint8_t speed = 1;
  uint16_t lanes = 1;  // Parallel links between each pair.
  bool optical = true;
};

struct LinkEnd {
  bool operator==(const LinkEnd&) const = default;

  uint32_t index = 0;
  bool is_host = false;
};

struct ChannelInfo {
  LinkEnd from;
  LinkEnd to;
  LinkKind kind;
  uint16_t lane = 0;
  uint8_t host_port = 0;
};

// Something that can fail. Planes are numbered first, then switches, then links.
using Part = uint32_t;

class Cabling {
 public:
  struct Hosts {
    uint32_t count = 0;
    uint8_t ports = 1;
    uint8_t planes = 1;  // 1, or else one for each port.
    uint8_t speed = 1;
    uint32_t per_server = 1;
    uint32_t rails = 1;     // Host h is on rail h % rails.
    uint32_t per_leaf = 1;  // So many successive hosts of a rail share a first switch.
    bool optical = true;
    bool in_switches = false;  // Whether a host and its switch are one chip, as in a torus.
  };

  // Every node of `lower` is joined to every switch of `upper`.
  struct Bundle {
    uint32_t link_count() const { return lower.count * upper.count * kind.lanes; }

    NodeRange lower;  // Hosts if the tier is 0.
    NodeRange upper;
    LinkKind kind;
    uint8_t host_port = 0;
    uint32_t first_link = 0;
  };

  Cabling() = default;
  Cabling(const Cabling&) = delete;
  Cabling& operator=(const Cabling&) = delete;

  // A generator calls these, in this order. Each plane has an equal share of a kind of switch.
  void SetHosts(const Hosts& hosts);
  uint32_t AddSwitches(SwitchKind kind);  // Returns the first.
  void SetTier(uint32_t index, uint8_t tier) { switches_[index].tier = tier; }
  void Attach(NodeRange hosts, uint32_t port, uint32_t to_switch);
  void Join(NodeRange lower, NodeRange upper, LinkKind kind = {});
  void Finish();

  const Hosts& hosts() const { return hosts_; }
  uint32_t host_count() const { return hosts_.count; }
  uint32_t port_count() const { return hosts_.ports; }  // Of each host.
  uint32_t plane_count() const { return hosts_.planes; }
  // A server's hosts are numbered consecutively.
  uint32_t hosts_per_server() const { return hosts_.per_server; }
  uint32_t link_count() const { return link_count_; }
  uint32_t channel_count() const { return 2 * link_count_; }
  std::span<const Switch> switches() const { return switches_; }
  std::span<const SwitchKind> kinds() const { return kinds_; }
  std::span<const Bundle> bundles() const { return bundles_; }
  uint32_t Radix() const;  // The most ports that any switch uses.

  // From a host's port to its first switch.
  Channel Uplink(uint32_t host, uint32_t port) const;
  uint32_t SwitchOf(uint32_t host, uint32_t port) const { return SocketOf(host, port).node; }
  // What that switch calls the way back.
  uint16_t DownlinkUsid(uint32_t host, uint32_t port) const { return SocketOf(host, port).usid; }

  // Every host once, for `turn` from 0 to host_count() - 1, with successive ones on different
  // leaves, and on one rail for as long as can be.
  uint32_t SpreadHost(uint32_t turn) const;

  // `queue` is Channel::queue(), from 0 to channel_count() - 1.
  ChannelInfo DescribeChannel(uint32_t queue) const;

  uint32_t part_count() const { return LinkPart(link_count()); }
  Part SwitchPart(uint32_t index) const { return plane_count() + index; }
  Part LinkPart(uint32_t link) const { return SwitchPart(switches_.size()) + link; }

  // Names are like plane:2, leaf:2.3, link:leaf:2.3-spine:2.7 and link:host:5-leaf:2.0. One of
  // several parallel links has /N at the end.
  absl::StatusOr<Part> FindPart(absl::string_view name) const;
  std::string PartName(Part part) const;
  std::string EndName(LinkEnd end) const;
  // A plane, a switch of each kind, and links.
  std::vector<std::string> ExampleNames() const;
  // One direction of a link, as leaf:2.3>spine:2.7.
  std::string ChannelName(uint32_t queue) const;

  // Of a link written as leaf:2.3-spine:2.7, the direction that leads into the first switch.
  absl::StatusOr<Channel> FindEntrance(absl::string_view ends) const;

 private:
  struct Socket {
    uint32_t link;
    uint16_t node;
    uint16_t usid;
  };

  const Socket& SocketOf(uint32_t host, uint32_t port) const {
    return sockets_[size_t{port} * hosts_.count + host];
  }
  PortGroup GroupTowards(const NodeRange& far, const Channel& first, uint32_t link_stride,
                         uint16_t lanes) const;
  absl::Status BadName(absl::string_view name) const;
  absl::StatusOr<LinkEnd> FindEnd(absl::string_view name) const;
  std::optional<Channel> ChannelBetween(LinkEnd from, uint32_t to_switch) const;
  absl::Status NotJoined(LinkEnd from, uint32_t to_switch) const;

  Hosts hosts_;
  uint32_t link_count_ = 0;
  std::vector<SwitchKind> kinds_;
  std::vector<Switch> switches_;
  std::vector<Bundle> bundles_;
  std::vector<PortGroup> groups_;
  std::vector<Socket> sockets_;
};

}  // namespace spraynic
