// Set-up, and the calls that programs make.
#include "lib/nic/nic.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/nic/qp_attributes.h"

namespace spraynic {
namespace {

constexpr uint32_t kFirstQpn = 0x10;  // Lower numbers have fixed meanings.
constexpr uint32_t kLastQpn = 0xfffffe;

absl::Status CheckCapacity(const ibv_qp_cap& capacity) {
  const auto check = [](const char* name, uint32_t value, uint32_t limit) {
    if (value <= limit) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is ", value, ", and the limit is ", limit));
  };
  RETURN_IF_ERROR(check("max_send_wr", capacity.max_send_wr, QpSpec::kMaxDepth));
  RETURN_IF_ERROR(check("max_recv_wr", capacity.max_recv_wr, QpSpec::kMaxDepth));
  RETURN_IF_ERROR(check("max_send_sge", capacity.max_send_sge, QpSpec::kMaxSegments));
  RETURN_IF_ERROR(check("max_recv_sge", capacity.max_recv_sge, QpSpec::kMaxSegments));
  return check("max_inline_data", capacity.max_inline_data, QpSpec::kMaxInline);
}

}  // namespace

Nic::Nic(Driver& driver, NicConfig config, Counters& counters)
    : driver_(driver),
      default_transport_(config.transport),
      random_(config.seed),
      memory_(std::move(config.key_source)),
      reorder_pool_(config.reorder_memory),
      node_{.wire = config.wire,
            .link = driver.info(),
            .route_to = [&driver](const IpAddress& address) { return driver.RouteTo(address); },
            .counters = counters,
            .tx_burst = tx_burst_,
            .reorder_pool = reorder_pool_,
            .live_ports = FirstPorts(driver.info().port_count)},
      endpoint_(node_, default_transport_),
      // Numbers start anywhere and are not soon reused, so that packets meant for an earlier QP or
      // an earlier process at this address find nothing.
      next_qpn_(kFirstQpn + random_.Below(kLastQpn - kFirstQpn)) {}

ibv_mtu Nic::MaxPathMtu() {
  const mrc::Channel channel(node_, link().addresses.back(), default_transport_.ev_mode, 0);
  int mtu = IBV_MTU_4096;
  while (mtu > IBV_MTU_256 && BytesOf(static_cast<ibv_mtu>(mtu)) > channel.MaxPayload()) --mtu;
  return static_cast<ibv_mtu>(mtu);
}

absl::StatusOr<QueuePair*> Nic::CreateQp(QpSpec spec) {
  RETURN_IF_ERROR(CheckCapacity(spec.capacity));
  if (qps_.size() == kMaxQps) {
    return absl::ResourceExhaustedError(absl::StrCat("the limit is ", kMaxQps, " QPs"));
  }
  if (!spec.transport) spec.transport = default_transport_;
  do {
    next_qpn_ = next_qpn_ == kLastQpn ? kFirstQpn : next_qpn_ + 1;
  } while (qps_.contains(next_qpn_));
  std::unique_ptr<QueuePair>& qp = qps_[next_qpn_];
  qp = std::make_unique<QueuePair>(next_qpn_, std::move(spec), memory_, node_.counters);
  return qp.get();
}

void Nic::DestroyQp(QueuePair& qp) {
  scheduler_.Remove(qp);
  qps_.erase(qp.qpn());
  if (qps_.empty()) reorder_pool_.ReleaseSpares();
}

absl::Status Nic::ModifyQp(QueuePair& qp, const ibv_qp_attr& change, int mask) {
  return qp.Modify(change, mask, node_, endpoint_, random_.Next());
}

absl::Status Nic::PostSend(QueuePair& qp, const ibv_send_wr& request) {
  RETURN_IF_ERROR(qp.PostSend(request));
  if (!qp.links.ready) {
    scheduler_.Update(qp);
    send_again_at_ = 0;
  }
  return absl::OkStatus();
}

}  // namespace spraynic
