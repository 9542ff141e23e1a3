// LIDs and address handles.
#include "lib/verbs/addresses.h"

#include <algorithm>
#include <cerrno>

#include "lib/fabric/addresses.h"
#include "lib/nic/qp_attributes.h"
#include "lib/rdma/send_request.h"
#include "lib/verbs/domains.h"
#include "lib/wire/ip.h"

namespace spraynic::verbs {
namespace {

constexpr uint16_t kLastUnicastLid = 0xbfff;

class Ah : public AddressHandle, public Resource {
 public:
  Ah(ibv_pd* domain, const ibv_global_route& to)
      : AddressHandle{{.context = domain->context, .pd = domain}, to}, pd_use_(&Pd::Of(domain)) {}

 private:
  const Use pd_use_;
};

ibv_gid GidOf(const IpAddress& address) { return LoadRaw<ibv_gid>(address.bytes.data()); }

// The 40 bytes before a datagram are an IPv6 header, or end with an IPv4 header.
absl::StatusOr<ibv_global_route> RouteBack(const ibv_grh& header, const DriverInfo& link) {
  const auto* v6 = reinterpret_cast<const uint8_t*>(&header);
  const uint8_t* v4 = v6 + ipv6::kSize - ipv4::kSize;
  const bool is_v4 = IpVersionOf(v6) != 6;
  const auto own = std::ranges::find(link.addresses, is_v4, &IpAddress::is_v4);
  if ((is_v4 && IpVersionOf(v4) != 4) || own == link.addresses.end()) {
    return absl::InvalidArgumentError("that is not the route header of a received datagram");
  }
  return ibv_global_route{
      .dgid = is_v4 ? GidOf(IpAddress::FromV4(Load32(v4 + ipv4::kSource))) : header.sgid,
      .flow_label = is_v4 ? 0 : Load32(v6) & 0xfffff,
      .sgid_index = static_cast<uint8_t>(own - link.addresses.begin()),
      .hop_limit = 0xff,
      .traffic_class = static_cast<uint8_t>(is_v4 ? v4[ipv4::kTos] : Load32(v6) >> 20)};
}

}  // namespace

uint16_t LidOf(const DriverInfo& link) {
  const uint32_t host = HostOf(link.addresses.front());
  return host < kLastUnicastLid ? host + 1 : 0;
}

void AddGidOfLid(ibv_ah_attr& address, const DriverInfo& link) {
  const bool names_host = address.dlid != 0 && address.dlid <= kLastUnicastLid;
  if (address.is_global != 0 || !names_host || LidOf(link) == 0) return;
  const uint32_t host = address.dlid - 1;
  address.grh = {.dgid = GidOf(link.addresses.front().is_v4() ? HostIpv4(host) : HostIpv6(host))};
  address.is_global = 1;
}

extern "C" {

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  Context& owner = Context::Of(pd->context);
  return owner.Create<Ah>(__func__, [&]() -> Made<Ah> {
    RETURN_IF_ERROR(CheckAddress(*attr, owner.device().link()));
    return std::make_unique<Ah>(pd, attr->grh);
  });
}

int ibv_destroy_ah(ibv_ah* ah) { return Context::Of(ah->context).Destroy(*static_cast<Ah*>(ah)); }

int ibv_init_ah_from_wc(ibv_context* context, uint8_t port_num, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* ah_attr) {
  if (port_num != kPort || (wc->wc_flags & IBV_WC_GRH) == 0 || grh == nullptr) {
    Refuse(__func__, EINVAL, "it takes port 1, and the completion and header of a datagram");
    return -1;
  }
  const absl::StatusOr<ibv_global_route> route =
      RouteBack(*grh, Context::Of(context).device().link());
  if (ErrnoOf(__func__, route.status()) != 0) return -1;
  *ah_attr = {.grh = *route, .is_global = 1, .port_num = port_num};
  return 0;
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port_num) {
  ibv_ah_attr address;
  if (ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &address) != 0) return nullptr;
  return ibv_create_ah(pd, &address);
}

}  // extern "C"

}  // namespace spraynic::verbs
