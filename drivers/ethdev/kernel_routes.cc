#include "drivers/ethdev/kernel_routes.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <memory>

namespace spraynic::ethdev {
namespace {

// A question about one address, and then its answer. `Header` is the fixed part of both.
template <typename Header>
class Query {
 public:
  Query(uint16_t type, const Header& header, uint16_t address_key, const IpAddress& address)
      : message_(mnl_nlmsg_put_header(buffer_.data())) {
    message_->nlmsg_type = type;
    message_->nlmsg_flags = NLM_F_REQUEST;
    *static_cast<Header*>(mnl_nlmsg_put_extra_header(message_, sizeof header)) = header;
    const Bytes bytes = Bytes(address.bytes).last(address.is_v4() ? 4 : 16);
    mnl_attr_put(message_, address_key, bytes.size(), bytes.data());
  }

  void Add(uint16_t key, uint32_t value) { mnl_attr_put_u32(message_, key, value); }

  // Null if the kernel refuses. It answers before the send returns, so this never waits.
  const Header* Ask() {
    const std::unique_ptr<mnl_socket, decltype(&mnl_socket_close)> socket(
        mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK), mnl_socket_close);
    const bool answered = socket != nullptr &&
                          mnl_socket_sendto(socket.get(), message_, message_->nlmsg_len) > 0 &&
                          mnl_socket_recvfrom(socket.get(), buffer_.data(), buffer_.size()) > 0 &&
                          message_->nlmsg_type != NLMSG_ERROR;
    return answered ? static_cast<const Header*>(mnl_nlmsg_get_payload(message_)) : nullptr;
  }

  // Empty if the answer has no such attribute.
  Bytes Attribute(uint16_t key) const {
    const auto* end = static_cast<const char*>(mnl_nlmsg_get_payload_tail(message_));
    for (const auto* each =
             static_cast<const nlattr*>(mnl_nlmsg_get_payload_offset(message_, sizeof(Header)));
         mnl_attr_ok(each, end - reinterpret_cast<const char*>(each)); each = mnl_attr_next(each)) {
      if (mnl_attr_get_type(each) != key) continue;
      return {static_cast<const uint8_t*>(mnl_attr_get_payload(each)),
              mnl_attr_get_payload_len(each)};
    }
    return {};
  }

 private:
  alignas(nlmsghdr) std::array<char, 4096> buffer_{};
  nlmsghdr* const message_;
};

uint8_t FamilyOf(const IpAddress& address) { return address.is_v4() ? AF_INET : AF_INET6; }

rtmsg RouteHeader(const IpAddress& destination) {
  return {.rtm_family = FamilyOf(destination),
          .rtm_dst_len = static_cast<uint8_t>(destination.is_v4() ? 32 : 128)};
}

std::optional<IpAddress> AddressIn(Bytes bytes) {
  if (bytes.size() == sizeof(uint32_t)) return IpAddress::FromV4(Load32(bytes.data()));
  if (bytes.size() == sizeof(IpAddress)) return IpAddress::FromV6(bytes.data());
  return std::nullopt;
}

}  // namespace

std::optional<IpAddress> KernelGatewayTo(const IpAddress& destination, unsigned interface) {
  Query query(RTM_GETROUTE, RouteHeader(destination), RTA_DST, destination);
  query.Add(RTA_OIF, interface);
  if (query.Ask() == nullptr) return std::nullopt;
  const Bytes other_family = query.Attribute(RTA_VIA);
  return AddressIn(other_family.empty() ? query.Attribute(RTA_GATEWAY)
                                        : other_family.subspan(sizeof(sa_family_t)));
}

std::optional<KernelNeighbor> KernelNeighborAt(const IpAddress& address, unsigned interface) {
  Query query(RTM_GETNEIGH,
              ndmsg{.ndm_family = FamilyOf(address), .ndm_ifindex = static_cast<int>(interface)},
              NDA_DST, address);
  const ndmsg* found = query.Ask();
  if (found == nullptr) return std::nullopt;
  const Bytes mac = query.Attribute(NDA_LLADDR);
  if (mac.size() != sizeof(MacAddress)) return std::nullopt;
  return KernelNeighbor{LoadRaw<MacAddress>(mac.data()), (found->ndm_state & NUD_PERMANENT) != 0};
}

bool KernelHas(const IpAddress& address) {
  Query query(RTM_GETROUTE, RouteHeader(address), RTA_DST, address);
  const rtmsg* found = query.Ask();
  return found != nullptr && found->rtm_type == RTN_LOCAL;
}

}  // namespace spraynic::ethdev
