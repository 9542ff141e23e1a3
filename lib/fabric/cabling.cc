#include "lib/fabric/cabling.h"

#include <algorithm>
#include <utility>

namespace spraynic {
namespace {

constexpr size_t kMostGroupsSearched = 4;

}  // namespace

void Cabling::SetHosts(const Hosts& hosts) {
  hosts_ = hosts;
  sockets_.resize(size_t{hosts.count} * hosts.ports);
}

uint32_t Cabling::AddSwitches(SwitchKind kind) {
  kind.first = switches_.size();
  kind.count = kind.axes.empty() ? kind.labels.size() : 1;
  for (const SwitchKind::Axis& axis : kind.axes) kind.count *= axis.size;
  const uint32_t per_plane = kind.count / plane_count();
  for (uint32_t index = 0; index < kind.count; ++index) {
    const uint32_t plane = index / per_plane;
    switches_.push_back({.usid = kind.first_usid + plane * usid_plan::kPerPlane +
                                 index % per_plane * kind.usids_each,
                         .usid_count = kind.usids_each,
                         .plane = static_cast<uint8_t>(plane),
                         .tier = kind.tier});
  }
  return kinds_.emplace_back(std::move(kind)).first;
}

void Cabling::Attach(NodeRange hosts, uint32_t port, uint32_t to_switch) {
  Join(hosts, {to_switch}, {.tier = 0, .speed = hosts_.speed, .optical = hosts_.optical});
  bundles_.back().host_port = port;
}

void Cabling::Join(NodeRange lower, NodeRange upper, LinkKind kind) {
  bundles_.push_back({.lower = lower, .upper = upper, .kind = kind, .first_link = link_count_});
  link_count_ += bundles_.back().link_count();
}

PortGroup Cabling::GroupTowards(const NodeRange& far, const Channel& first, uint32_t link_stride,
                                uint16_t lanes) const {
  PortGroup group{.first = first,
                  .link_stride = link_stride,
                  .node_stride = far.stride,
                  .port_count = static_cast<uint16_t>(far.count * lanes),
                  .lanes = lanes};
  if (!first.to_host) {
    group.first_usid = switches_[far.first].usid;
    group.usid_stride = far.stride * switches_[far.first].usid_count;
  }
  group.plain = lanes == 1 && far.stride == 1 && group.usid_stride == 1;
  return group;
}

void Cabling::Finish() {
  std::vector<std::vector<PortGroup>> groups(switches_.size());
  std::vector<uint16_t> downlinks(switches_.size());
  for (const auto& [lower, upper, kind, host_port, first_link] : bundles_) {
    const bool of_hosts = kind.tier == 0;
    const uint32_t row = upper.count * kind.lanes;
    for (uint32_t i = 0; i < upper.count; ++i) {
      const Channel down{lower.first,    first_link + i * kind.lanes,
                         Channel::kDown, of_hosts,
                         host_port,      kind.speed};
      groups[upper.At(i)].push_back(GroupTowards(lower, down, row, kind.lanes));
    }
    if (!of_hosts) {
      for (uint32_t i = 0; i < lower.count; ++i) {
        const Channel up{.node = upper.first, .link = first_link + i * row, .speed = kind.speed};
        groups[lower.At(i)].push_back(GroupTowards(upper, up, kind.lanes, kind.lanes));
      }
      continue;
    }
    const uint16_t node = upper.first;
    uint16_t usid =
        usid_plan::kDownlinks + switches_[node].plane * usid_plan::kPerPlane + downlinks[node];
    groups[node].back().first_usid = usid;
    downlinks[node] += lower.count;
    ++switches_[node].searched_groups;
    for (uint32_t i = 0; i < lower.count; ++i) {
      sockets_[size_t{host_port} * hosts_.count + lower.At(i)] = {first_link + i, node, usid++};
    }
  }

  for (const std::vector<PortGroup>& own : groups) {
    groups_.insert(groups_.end(), own.begin(), own.end());
  }
  std::span<const PortGroup> rest = groups_;
  for (size_t index = 0; index < switches_.size(); ++index) {
    const size_t count = groups[index].size();
    switches_[index].groups = rest.first(count);
    if (count <= kMostGroupsSearched) switches_[index].searched_groups = count;
    rest = rest.subspan(count);
  }
}

uint32_t Cabling::Radix() const {
  uint32_t radix = 0;
  for (const Switch& each : switches_) {
    uint32_t ports = 0;
    for (const PortGroup& group : each.groups) ports += group.port_count;
    radix = std::max(radix, ports);
  }
  return radix;
}

Channel Cabling::Uplink(uint32_t host, uint32_t port) const {
  const Socket& socket = SocketOf(host, port);
  return {.node = socket.node,
          .link = socket.link,
          .direction = Channel::kUp,
          .host_port = static_cast<uint8_t>(port),
          .speed = hosts_.speed};
}

uint32_t Cabling::SpreadHost(uint32_t turn) const {
  const uint32_t per_rail = hosts_.count / hosts_.rails;
  const uint32_t leaves = per_rail / hosts_.per_leaf;
  const uint32_t place = turn % per_rail;
  return (place % leaves * hosts_.per_leaf + place / leaves) * hosts_.rails + turn / per_rail;
}

ChannelInfo Cabling::DescribeChannel(uint32_t queue) const {
  const uint32_t link = queue / 2;
  const Bundle& bundle = *(std::ranges::upper_bound(bundles_, link, {}, &Bundle::first_link) - 1);
  const uint32_t pair = (link - bundle.first_link) / bundle.kind.lanes;
  ChannelInfo info{.from = {bundle.lower.At(pair / bundle.upper.count), bundle.kind.tier == 0},
                   .to = {bundle.upper.At(pair % bundle.upper.count)},
                   .kind = bundle.kind,
                   .lane = static_cast<uint16_t>((link - bundle.first_link) % bundle.kind.lanes),
                   .host_port = bundle.host_port};
  if (queue % 2 == Channel::kDown) std::swap(info.from, info.to);
  return info;
}

}  // namespace spraynic
