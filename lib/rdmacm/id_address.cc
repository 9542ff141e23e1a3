// Binding, resolving, listening and multicast groups.
#include <algorithm>
#include <cerrno>

#include "lib/rdmacm/id.h"
#include "lib/rdmacm/socket_address.h"

namespace spraynic::rdmacm {
namespace {

constexpr int kMaxBacklog = 1024;
// 0.54 s, so that a peer which the scheduler holds up does not use up the retries.
constexpr uint8_t kDefaultAckTimeout = 17;
constexpr uint8_t kExactly = 2;  // A selector in a path record.
constexpr uint32_t kMulticastQpn = 0xffffff;

}  // namespace

void Id::UseDevice() {
  verbs = service_.device().context;
  if (pd == nullptr) pd = service_.device().pd;
  port_num = kPort;
  route.addr.addr.ibaddr.pkey = htons(kDefaultPkey);
}

int Id::Bind(const sockaddr& address, Binding::Role role) {
  if (state_ != State::kIdle) return EINVAL;
  if (SizeOf(&address) == 0) return EAFNOSUPPORT;
  if (const int error = service_.OpenDevice()) return error;
  const Network& network = service_.network();
  const IpAddress ip = IpOf(address);
  if (!network.CanBind(ip)) return EADDRNOTAVAIL;
  // Requests may come from now on, and must be refused if it never listens.
  if (const int error = role == Binding::Role::kBound ? service_.StartAgent() : 0) return error;
  const Binding wanted{.address = ip,
                       .port_space = static_cast<uint16_t>(ps),
                       .port = PortOf(address),
                       .one_family = one_family_,
                       .reusable = reuse_address_,
                       .role = role};
  if (const int error = network.ports().Bind(wanted, binding_)) return error;
  route.addr.src_storage = CopyOf(address);
  route.addr.src_sin.sin_port = htons(binding_->port);
  if (!IsWildcard(ip)) {
    UseDevice();
    route.addr.addr.ibaddr.sgid = GidOf(network.GidTowards(ip));
  }
  state_ = State::kBound;
  return 0;
}

int Id::ResolveAddress(const sockaddr* source, const sockaddr& destination) {
  if (SizeOf(&destination) == 0) return EAFNOSUPPORT;
  const sa_family_t family = destination.sa_family;
  if (state_ == State::kIdle) {
    const sockaddr_storage any = SocketAddress(family, IpAddress(), 0);
    if (source == nullptr || source->sa_family == AF_UNSPEC) {
      source = reinterpret_cast<const sockaddr*>(&any);
    }
    if (source->sa_family != family) return EINVAL;
    if (const int error = Bind(*source, Binding::Role::kClient)) return error;
  }
  if (state_ != State::kBound || route.addr.src_addr.sa_family != family) return EINVAL;

  IpAddress ip = IpOf(destination);
  route.addr.dst_storage = CopyOf(destination);
  if (IsWildcard(ip)) {
    ip = IsWildcard(binding_->address) ? Loopback(ip.is_v4()) : binding_->address;
    route.addr.dst_storage = SocketAddress(family, ip, PortOf(route.addr.dst_addr));
  }
  if (!service_.network().CanReach(ip)) {
    Post(RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
    return 0;
  }
  if (IsWildcard(binding_->address)) {
    route.addr.src_storage =
        SocketAddress(family, service_.network().SourceFor(ip), binding_->port);
  }
  if (binding_->role != Binding::Role::kClient) {
    service_.network().ports().Demote(*binding_, Binding::Role::kClient);
  }
  UseDevice();
  LocatePeer();
  state_ = State::kAddressResolved;
  Post(RDMA_CM_EVENT_ADDR_RESOLVED);
  return 0;
}

// Asked again at each step, since the listener need not exist until the ID connects.
Network::Peer Id::LocatePeer() {
  const sockaddr& destination = route.addr.dst_addr;
  const Network::Peer peer = service_.network().Locate(ps, IpOf(destination), PortOf(destination));
  SetPeer(peer.gid);
  return peer;
}

void Id::SetPeer(const IpAddress& gid) {
  path_.sgid = route.addr.addr.ibaddr.sgid = GidOf(service_.network().GidTowards(gid));
  path_.dgid = route.addr.addr.ibaddr.dgid = GidOf(gid);
}

int Id::ResolveRoute() {
  if (state_ != State::kAddressResolved) return EINVAL;
  LocatePeer();
  MakePath(service_.device().mtu, traffic_class_.value_or(0), kDefaultAckTimeout);
  state_ = State::kRouteResolved;
  Post(RDMA_CM_EVENT_ROUTE_RESOLVED);
  return 0;
}

// An acknowledgement takes two packet lifetimes, and both are exponents.
void Id::MakePath(uint8_t mtu, uint8_t traffic_class, uint8_t ack_timeout) {
  path_.hop_limit = kHopLimit;
  path_.traffic_class = traffic_class;
  path_.reversible = 1;
  path_.numb_path = 1;
  path_.pkey = htons(kDefaultPkey);
  path_.mtu_selector = path_.packet_life_time_selector = kExactly;
  path_.mtu = mtu;
  path_.packet_life_time = std::max(ack_timeout - 1, 0);
  route.path_rec = &path_;
  route.num_paths = 1;
}

ibv_ah_attr Id::PeerAddress() const {
  return service_.network().AddressOf(IpAddress::FromV6(path_.dgid.raw), path_.traffic_class);
}

int Id::Listen(int backlog) {
  if (state_ == State::kIdle) {
    const sockaddr_storage any{.ss_family = AF_INET};
    if (const int error = Bind(reinterpret_cast<const sockaddr&>(any))) return error;
  }
  if (state_ != State::kBound) return EINVAL;
  if (const int error = service_.StartAgent()) return error;
  PortTable& ports = service_.network().ports();
  if (const int error = ports.Amend(*binding_, false, one_family_, Binding::Role::kListening)) {
    return error;
  }
  backlog_room_ = backlog > 0 ? std::min(backlog, kMaxBacklog) : kMaxBacklog;
  service_.AddListener(*this);
  state_ = State::kListening;
  return 0;
}

// In RoCEv2 the GID of a group is its IP address.
int Id::Join(const sockaddr& group, bool send_only, void* join_context) {
  if (verbs == nullptr || state_ > State::kAddressResolved || !datagram() || SizeOf(&group) == 0 ||
      !IpOf(group).is_multicast()) {
    return EINVAL;
  }
  const IpAddress address = IpOf(group);
  if (std::ranges::count(groups_, address, &Group::address) != 0) return EADDRINUSE;
  groups_.push_back({address, send_only});
  std::unique_ptr<Event> joined = NewEvent(RDMA_CM_EVENT_MULTICAST_JOIN);
  joined->param.ud = {.private_data = join_context,
                      .ah_attr = service_.network().AddressOf(address, traffic_class_.value_or(0)),
                      .qp_num = kMulticastQpn,
                      .qkey = RDMA_UDP_QKEY};
  channel_->Push(std::move(joined));
  return 0;
}

int Id::AttachToGroup(const IpAddress& address) {
  Group& group = *std::ranges::find(groups_, address, &Group::address);
  if (qp == nullptr || group.send_only) return 0;
  const ibv_gid gid = GidOf(address);
  const int error = ibv_attach_mcast(qp, &gid, 0);
  group.attached = error == 0;
  return error;
}

int Id::Leave(const sockaddr& group) {
  if (SizeOf(&group) == 0) return EINVAL;
  const IpAddress address = IpOf(group);
  const auto joined = std::ranges::find(groups_, address, &Group::address);
  if (joined == groups_.end()) return EADDRNOTAVAIL;
  const ibv_gid gid = GidOf(address);
  if (joined->attached && qp != nullptr) ibv_detach_mcast(qp, &gid, 0);
  groups_.erase(joined);
  channel_->Extract([&](const Event& each) {
    return each.id == this && each.event == RDMA_CM_EVENT_MULTICAST_JOIN &&
           IpAddress::FromV6(each.param.ud.ah_attr.grh.dgid.raw) == address;
  });
  return 0;
}

}  // namespace spraynic::rdmacm
