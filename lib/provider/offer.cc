#include "lib/provider/offer.h"

#include <strings.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "include/spraynic/fi_ext_spraynic.h"
#include "lib/endpoint/work.h"
#include "lib/provider/name.h"
#include "lib/runtime/options.h"

namespace spraynic::provider {
namespace {

constexpr uint64_t kMessageDirections = FI_SEND | FI_RECV;
constexpr uint64_t kAccessDirections = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr uint64_t kReach = FI_LOCAL_COMM | FI_REMOTE_COMM;
// These change how calls behave, so a program with hints gets them only if it asks.
constexpr uint64_t kOptionalCaps = FI_DIRECTED_RECV | FI_SOURCE | FI_RMA_EVENT;
constexpr uint64_t kDatagramCaps = FI_MSG | kMessageDirections | kReach | FI_DIRECTED_RECV |
                                   FI_SOURCE | FI_MULTI_RECV | FI_REMOTE_CQ_DATA;
constexpr uint64_t kReliableCaps =
    kDatagramCaps | FI_TAGGED | kAccessCaps | kAccessDirections | FI_FENCE | FI_RMA_EVENT;
constexpr uint64_t kTransmitOnly = FI_SEND | FI_READ | FI_WRITE | FI_FENCE;
constexpr uint64_t kReceiveOnly =
    FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_MULTI_RECV | kOptionalCaps;

constexpr uint64_t kEveryOrder = FI_ORDER_STRICT | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |
                                 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR |
                                 FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;

constexpr uint32_t kProtocol = FI_PROV_SPECIFIC | 0x554554;  // "UET".
constexpr uint64_t kAnyTagFormat = 0xaaaaaaaaaaaaaaaa;
constexpr size_t kMostObjects = 1 << 16;
// The MTU of a DPDK port is unknown until it is open, and this fits a 1,500-byte frame.
constexpr size_t kSafeDatagram = 1024;

size_t LongestDatagram() {
  const absl::StatusOr<DeviceOptions> options = OptionsFromEnvironment();
  return options.ok() && !options->uses_dpdk() ? kMaxPathMtu : kSafeDatagram;
}

Description Offer(fi_ep_type type) {
  const endpoint::EndpointConfig defaults;
  const bool reliable = type == FI_EP_RDM;
  const size_t longest = reliable ? endpoint::kLongestMessage : LongestDatagram();
  const size_t in_order = reliable ? longest : 0;
  return {
      .info = {.caps = reliable ? kReliableCaps : kDatagramCaps},
      .tx = {.op_flags = reliable ? kTransmitFlags
                                  : kTransmitFlags & ~(FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE),
             .msg_order = reliable ? kEveryOrder : 0,
             .inject_size = std::min(endpoint::kLongestCopy, longest),
             .size = defaults.depth,
             .iov_limit = endpoint::Segments::kMost,
             .rma_iov_limit = reliable ? 1U : 0U},
      .rx = {.total_buffered_recv = reliable ? defaults.unexpected_memory : 0,
             .size = defaults.depth,
             .iov_limit = endpoint::Segments::kMost},
      .ep = {.type = type,
             .protocol = kProtocol,
             .protocol_version = 1,
             .max_msg_size = longest,
             .max_order_raw_size = in_order,
             // The data of a longer read is fetched as it is sent, and so may see a later write.
             .max_order_war_size = reliable ? uet::kMaxAckData : 0,
             .max_order_waw_size = in_order,
             .mem_tag_format = reliable ? kAnyTagFormat : 0,
             .tx_ctx_cnt = 1,
             .rx_ctx_cnt = 1},
      .domain = {.threading = FI_THREAD_SAFE,
                 .control_progress = FI_PROGRESS_AUTO,
                 .data_progress = FI_PROGRESS_AUTO,
                 .resource_mgmt = FI_RM_ENABLED,
                 .mr_key_size = sizeof(uint64_t),
                 .cq_data_size = sizeof(uint64_t),
                 .cq_cnt = kMostObjects,
                 .ep_cnt = kMostObjects,
                 .tx_ctx_cnt = kMostObjects,
                 .rx_ctx_cnt = kMostObjects,
                 .max_ep_tx_ctx = 1,
                 .max_ep_rx_ctx = 1,
                 .cntr_cnt = kMostObjects,
                 .mr_iov_limit = 1,
                 .caps = kReach,
                 .mr_cnt = MemoryTable::kMaxRegions}};
}

bool FitsLimits(const Description& asked, const Description& offer) {
  const auto limit = [&](auto part, auto field) {
    return std::pair<size_t, size_t>(asked.*part.*field, offer.*part.*field);
  };
  const auto tx = &Description::tx;
  const auto ep = &Description::ep;
  const auto domain = &Description::domain;
  const std::initializer_list<std::pair<size_t, size_t>> limits = {
      {std::max(asked.tx.size, asked.rx.size), endpoint::kMostReceives},
      {asked.rx.iov_limit, offer.rx.iov_limit},
      limit(tx, &fi_tx_attr::inject_size),
      limit(tx, &fi_tx_attr::iov_limit),
      limit(tx, &fi_tx_attr::rma_iov_limit),
      limit(ep, &fi_ep_attr::protocol_version),
      limit(ep, &fi_ep_attr::max_msg_size),
      limit(ep, &fi_ep_attr::max_order_raw_size),
      limit(ep, &fi_ep_attr::max_order_war_size),
      limit(ep, &fi_ep_attr::max_order_waw_size),
      limit(ep, &fi_ep_attr::tx_ctx_cnt),
      limit(ep, &fi_ep_attr::rx_ctx_cnt),
      limit(domain, &fi_domain_attr::mr_key_size),
      limit(domain, &fi_domain_attr::cq_data_size),
      limit(domain, &fi_domain_attr::cq_cnt),
      limit(domain, &fi_domain_attr::ep_cnt),
      limit(domain, &fi_domain_attr::tx_ctx_cnt),
      limit(domain, &fi_domain_attr::rx_ctx_cnt),
      limit(domain, &fi_domain_attr::max_ep_tx_ctx),
      limit(domain, &fi_domain_attr::max_ep_rx_ctx),
      limit(domain, &fi_domain_attr::max_ep_stx_ctx),
      limit(domain, &fi_domain_attr::max_ep_srx_ctx),
      limit(domain, &fi_domain_attr::cntr_cnt),
      limit(domain, &fi_domain_attr::mr_iov_limit),
      limit(domain, &fi_domain_attr::mr_cnt)};
  return std::ranges::all_of(limits, [](const auto& each) { return each.first <= each.second; });
}

bool FitsFeatures(const Description& asked, const Description& offer) {
  const auto within = [](uint64_t bits, uint64_t offered) { return (bits & ~offered) == 0; };
  return within(asked.caps(), offer.info.caps) && within(asked.domain.caps, offer.domain.caps) &&
         within(asked.tx.op_flags, offer.tx.op_flags) && within(asked.rx.op_flags, kReceiveFlags) &&
         within(asked.tx.msg_order | asked.rx.msg_order, offer.tx.msg_order) &&
         (asked.tx.comp_order | asked.rx.comp_order) == FI_ORDER_NONE;
}

bool FitsIdentity(const Description& asked, const Description& offer) {
  const auto named = [](const char* name, const char* ours) {
    return name == nullptr || strcasecmp(name, ours) == 0;
  };
  const auto is_name = [](const void* name, size_t size) {
    return name == nullptr || DecodeName(name, size).has_value();
  };
  const auto is_job = [](const void* key, size_t size) {
    return size == FI_SPRAYNIC_AUTH_KEY_SIZE || (key == nullptr && size == 0);
  };
  return (asked.ep.type == FI_EP_UNSPEC || asked.ep.type == offer.ep.type) &&
         (asked.ep.protocol == FI_PROTO_UNSPEC || asked.ep.protocol == kProtocol) &&
         asked.info.addr_format == FI_FORMAT_UNSPEC && named(asked.fabric.name, kFabricName) &&
         named(asked.domain.name, kDomainName) &&
         is_name(asked.info.src_addr, asked.info.src_addrlen) &&
         is_name(asked.info.dest_addr, asked.info.dest_addrlen) &&
         is_job(asked.ep.auth_key, asked.ep.auth_key_size) &&
         is_job(asked.domain.auth_key, asked.domain.auth_key_size);
}

// Keys are random, since they are all that guards memory from a peer. So a program that wants to
// choose its own can have no RMA, and this gives nothing.
std::optional<int> RegionMode(int asked, uint32_t version) {
  if ((asked & FI_MR_PROV_KEY) != 0) return asked & (FI_MR_PROV_KEY | FI_MR_VIRT_ADDR);
  const bool basic =
      (asked & FI_MR_BASIC) != 0 || (asked == FI_MR_UNSPEC && version < FI_VERSION(1, 5));
  return basic ? std::optional<int>(FI_MR_BASIC) : std::nullopt;
}

bool Fits(const Description& asked, const Description& offer, uint32_t version) {
  return FitsIdentity(asked, offer) && FitsFeatures(asked, offer) && FitsLimits(asked, offer) &&
         ((asked.caps() & kAccessCaps) == 0 || RegionMode(asked.domain.mr_mode, version));
}

uint64_t CapsFor(const Description& asked, uint64_t offered, bool has_keys) {
  uint64_t caps = asked.caps();
  if ((caps & (kMessageCaps | kAccessCaps)) == 0) {
    caps |= kMessageCaps | (has_keys ? kAccessCaps : 0);
  }
  return WithDirections((caps | kReach | FI_MULTI_RECV | FI_FENCE) & offered);
}

template <typename T>
void Prefer(T& field, T asked) {
  if (asked != T{}) field = asked;
}

// Narrows an offer to hints that it Fits.
void Narrow(Description& offer, const Description& asked, uint32_t version) {
  const std::optional<int> mode = RegionMode(asked.domain.mr_mode, version);
  offer.info.caps = CapsFor(asked, offer.info.caps, mode.has_value());
  offer.domain.mr_mode = mode.value_or(version < FI_VERSION(1, 5) ? FI_MR_SCALABLE : 0);
  offer.tx.msg_order = asked.tx.msg_order | asked.rx.msg_order;
  offer.tx.size = std::max(offer.tx.size, asked.tx.size);
  offer.rx.size = std::max(offer.rx.size, asked.rx.size);
  if (offer.ep.type == FI_EP_RDM) {
    Prefer(offer.rx.total_buffered_recv, asked.rx.total_buffered_recv);
    Prefer(offer.ep.mem_tag_format, asked.ep.mem_tag_format);
  }
  Prefer(offer.domain.threading, asked.domain.threading);
  Prefer(offer.domain.control_progress, asked.domain.control_progress);
  Prefer(offer.domain.data_progress, asked.domain.data_progress);
  Prefer(offer.domain.resource_mgmt, asked.domain.resource_mgmt);
  offer.domain.av_type = asked.domain.av_type;
}

}  // namespace

uint64_t WithDirections(uint64_t caps) {
  if ((caps & kMessageCaps) != 0 && (caps & kMessageDirections) == 0) caps |= kMessageDirections;
  if ((caps & kAccessCaps) != 0 && (caps & kAccessDirections) == 0) caps |= kAccessDirections;
  return caps;
}

bool IsOffered(const fi_info& info, uint32_t version) {
  const Description asked = Description::Of(&info);
  return Fits(asked, Offer(asked.ep.type == FI_EP_DGRAM ? FI_EP_DGRAM : FI_EP_RDM), version);
}

std::optional<Description> OfferFor(fi_ep_type type, const fi_info* hints, uint32_t version) {
  const Description asked = Description::Of(hints);
  Description offer = Offer(type);
  if (!Fits(asked, offer, version)) return std::nullopt;
  if (hints != nullptr) {
    Narrow(offer, asked, version);
  } else {
    offer.domain.mr_mode = *RegionMode(version < FI_VERSION(1, 5) ? 0 : FI_MR_PROV_KEY, version);
  }
  offer.tx.caps = offer.info.caps & ~kReceiveOnly;
  offer.rx.caps = offer.info.caps & ~kTransmitOnly;
  offer.tx.op_flags = asked.tx.op_flags;
  offer.rx.op_flags = asked.rx.op_flags;
  offer.rx.msg_order = offer.tx.msg_order;
  return offer;
}

}  // namespace spraynic::provider
