#include "lib/fabric/topology.h"

#include <cmath>

#include "lib/wire/frame.h"

namespace spraynic {
namespace {

// A uSID is role << 14 | plane << 11 | index, so none is zero.
enum class Role : uint16_t { kLeaf = 1, kSpine = 2, kDownlink = 3 };
constexpr uint16_t kUsidsPerPlane = 1 << 11;
constexpr uint32_t kUnusedIndex = kUsidsPerPlane - 1;

constexpr uint16_t Usid(Role role, uint32_t plane, uint32_t index) {
  return static_cast<uint16_t>(role) << 14 | plane * kUsidsPerPlane | index;
}

constexpr uint8_t kUp = Channel::kUp, kDown = Channel::kDown;
constexpr uint32_t kSackFrameSize = 154;  // With IPv6 inside SRv6.

}  // namespace

Topology::Topology(const FabricConfig& config)
    : planes_(config.topology.planes),
      leaves_(config.topology.radix),
      half_(config.topology.radix / 2),
      link_gbps_(config.link_gbps),
      hop_delay_(config.hop_delay) {
  // Switches point into `groups_`, so it must never grow again.
  groups_.reserve(size_t{planes_} * (2 * leaves_ + half_));
  switches_.reserve(size_t{planes_} * (leaves_ + half_));
  for (uint32_t plane = 0; plane < planes_; ++plane) {
    for (uint32_t leaf = 0; leaf < leaves_; ++leaf) AddLeaf(plane, leaf);
    for (uint32_t spine = 0; spine < half_; ++spine) AddSpine(plane, spine);
  }
}

std::unique_ptr<Topology> Topology::LoneSwitch(uint16_t port_count) {
  std::unique_ptr<Topology> lone(new Topology(1, 1, port_count));
  lone->groups_ = {{.first = {.direction = kDown, .to_host = true}, .port_count = port_count}};
  lone->switches_ = {{.groups = lone->groups_}};
  return lone;
}

void Topology::AddLeaf(uint32_t plane, uint32_t leaf) {
  const uint32_t first_host = leaf * half_;
  groups_.push_back({.first = {first_host, HostLink(plane, first_host), kDown, true},
                     .port_count = static_cast<uint16_t>(half_),
                     .first_usid = Usid(Role::kDownlink, plane, 0),
                     .first_host = first_host,
                     .host_count = half_,
                     .divisor = Divisor(1)});
  groups_.push_back({.first = {Spine(plane, 0), SpineLink(plane, leaf, 0), kUp, false},
                     .port_count = static_cast<uint16_t>(half_),
                     .first_usid = Usid(Role::kSpine, plane, 0),
                     .host_count = host_count(),
                     .equal_cost = true,
                     .divisor = Divisor(half_)});
  switches_.push_back({.groups = std::span(groups_).last(2),
                       .usid = Usid(Role::kLeaf, plane, leaf),
                       .plane = static_cast<uint8_t>(plane),
                       .tier = 0});
}

void Topology::AddSpine(uint32_t plane, uint32_t spine) {
  groups_.push_back({.first = {Leaf(plane, 0), SpineLink(plane, 0, spine), kDown, false},
                     .link_stride = half_,
                     .port_count = static_cast<uint16_t>(leaves_),
                     .first_usid = Usid(Role::kLeaf, plane, 0),
                     .host_count = host_count(),
                     .divisor = Divisor(half_)});
  switches_.push_back({.groups = std::span(groups_).last(1),
                       .usid = Usid(Role::kSpine, plane, spine),
                       .plane = static_cast<uint8_t>(plane),
                       .tier = 1});
}

Channel Topology::Uplink(uint32_t host, uint32_t port) const {
  return {.node = Leaf(port, host / half_), .link = HostLink(port, host), .direction = kUp};
}

Route Topology::RouteBetween(uint32_t source, uint32_t destination) const {
  const bool exists = destination < host_count();
  Route route{.next_hop = exists ? destination : kNoHost, .usids = {.block = kUsidBlock}};
  const auto add = [&usids = route.usids](Role role, uint32_t index, uint16_t per_choice = 0) {
    usids.hops[usids.hop_count++] = {Usid(role, 0, index), kUsidsPerPlane, per_choice};
  };
  add(Role::kLeaf, source / half_);
  if (exists && source / half_ != destination / half_) {
    add(Role::kSpine, 0, 1);
    add(Role::kLeaf, destination / half_);
    route.choices = half_;
  }
  add(Role::kDownlink, exists ? destination % half_ : kUnusedIndex);
  route.base_rtt = BaseRtt(route.usids.hop_count);
  return route;
}

// Switches store and forward, so each link sends the whole of both packets.
Nanos Topology::BaseRtt(int links) const {
  const double sending = link_gbps_ > 0 ? 8 * (kMaxFrameSize + kSackFrameSize) / link_gbps_ : 0;
  return 2 * hop_delay_ * links + std::llround(sending * links);
}

}  // namespace spraynic
