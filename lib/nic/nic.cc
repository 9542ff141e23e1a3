// Set-up, and the calls that programs make.
#include "lib/nic/nic.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/roce/datagram_connection.h"
#include "lib/transport/verbs_rules.h"
#include "lib/uet/engine.h"

namespace spraynic {
namespace {

absl::Status CheckLimit(const char* name, uint32_t value, uint32_t limit) {
  if (value <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " is ", value, ", and the limit is ", limit));
}

absl::Status AtLimit(size_t limit, const char* what) {
  return absl::ResourceExhaustedError(absl::StrCat("the limit is ", limit, " ", what));
}

absl::Status CheckCapacity(const ibv_qp_cap& capacity) {
  RETURN_IF_ERROR(CheckLimit("max_send_wr", capacity.max_send_wr, QpSpec::kMaxDepth));
  RETURN_IF_ERROR(CheckLimit("max_recv_wr", capacity.max_recv_wr, QpSpec::kMaxDepth));
  RETURN_IF_ERROR(CheckLimit("max_send_sge", capacity.max_send_sge, QpSpec::kMaxSegments));
  RETURN_IF_ERROR(CheckLimit("max_recv_sge", capacity.max_recv_sge, QpSpec::kMaxSegments));
  return CheckLimit("max_inline_data", capacity.max_inline_data, QpSpec::kMaxInline);
}

}  // namespace

Nic::Nic(Driver& driver, NicConfig config, Counters& counters)
    : driver_(driver),
      controller_(config.controller),
      transport_(config.transport),
      mrc_defaults_(config.mrc),
      random_(config.seed),
      memory_(std::move(config.key_source)),
      tx_burst_(driver.info().blank_payloads),
      reorder_pool_(config.reorder_memory, driver.info().blank_payloads),
      node_{.wire = config.wire,
            .link = driver.info(),
            .route_to = [&driver](const IpAddress& address,
                                  uint32_t qpn) { return driver.RouteTo(address, qpn); },
            .find_shared_queue =
                [this](uint32_t number) {
                  const auto found = shared_queues_.find(number);
                  return found == shared_queues_.end() ? nullptr : found->second.get();
                },
            .counters = counters,
            .tx_burst = tx_burst_,
            .reorder_pool = reorder_pool_,
            .scheduler = scheduler_,
            .live_ports = FirstPorts(driver.info().port_count)},
      endpoint_(node_, mrc_defaults_),
      uet_(std::make_unique<uet::Engine>(node_, memory_, config.uet, MixBits(~config.seed))),
      uet_port_(config.uet.udp_port),
      // Numbers start anywhere and are not soon reused, so that packets meant for an earlier QP or
      // an earlier process at this address find nothing.
      next_qpn_(link().first_qpn + random_.Below(link().last_qpn - link().first_qpn)),
      rx_frames_(link().receive_burst) {}

Nic::~Nic() = default;

ibv_mtu Nic::MaxPathMtu() {
  if (transport_ == Transport::kUet)
    return LargestPathMtu(uet_->MaxPayloadTo(link().addresses.back()));
  if (transport_ == Transport::kRoce) return roce::MaxPathMtu(node_);
  return LargestPathMtu(
      mrc::Channel(node_, link().addresses.back(), 0, mrc_defaults_.EvModeInForce(), 0)
          .MaxPayload());
}

absl::StatusOr<uint32_t> Nic::FreeNumber() {
  for (size_t tries = 0; qps_.size() < max_qps() && tries < link().last_qpn - link().first_qpn;
       ++tries) {
    next_qpn_ = next_qpn_ == link().last_qpn ? link().first_qpn : next_qpn_ + 1;
    if (!qps_.contains(next_qpn_) && !uet_->directory().Has(next_qpn_)) return next_qpn_;
  }
  return AtLimit(max_qps(), "QPs");
}

absl::StatusOr<QueuePair*> Nic::CreateQp(QpSpec spec) {
  RETURN_IF_ERROR(CheckCapacity(spec.capacity));
  if (spec.management && qps_.contains(kManagementQpn))
    return absl::FailedPreconditionError("QP 1 is in use");
  ASSIGN_OR_RETURN(const uint32_t qpn, spec.management ? kManagementQpn : FreeNumber());
  const Transport transport =
      spec.mrc ? Transport::kMrc : (spec.type == IBV_QPT_RC ? transport_ : Transport::kRoce);
  // A datagram reaches only a posted receive, and connections are set up with datagrams.
  if (uet_->config().protection != nullptr && transport != Transport::kUet &&
      spec.type != IBV_QPT_UD) {
    return absl::UnimplementedError(
        "UC, XRC and MRC QPs cannot be encrypted; use RC QPs, or leave out --uet-keys");
  }
  if (transport == Transport::kMrc && !spec.mrc) spec.mrc = mrc_defaults_;
  auto qp = std::make_unique<QueuePair>(qpn, std::move(spec), transport, memory_, node_.counters);
  return (qps_[qpn] = std::move(qp)).get();
}

std::vector<uint32_t> Nic::QpNumbers() const {
  std::vector<uint32_t> numbers;
  numbers.reserve(qps_.size());
  for (const auto& [qpn, qp] : qps_) numbers.push_back(qpn);
  return numbers;
}

const QueuePair* Nic::FindQp(uint32_t qpn) const {
  const auto found = qps_.find(qpn);
  return found == qps_.end() ? nullptr : found->second.get();
}

void Nic::DestroyQp(QueuePair& qp) {
  absl::erase_if(groups_, [&](auto& group) {
    std::erase(group.second, qp.qpn());
    return group.second.empty();
  });
  if (qp.connection() != nullptr) qp.connection()->TakeLeave();
  qp.ForgetCompletions();
  qps_.erase(qp.qpn());
  if (qps_.empty()) reorder_pool_.ReleaseSpares();
}

absl::Status Nic::ModifyQp(QueuePair& qp, const ibv_qp_attr& change, int mask) {
  RETURN_IF_ERROR(qp.Modify(change, mask, {node_, endpoint_, *uet_}, random_.Next()));
  Settle(qp);
  return absl::OkStatus();
}

absl::Status Nic::PostSend(QueuePair& qp, const ibv_send_wr& requests, const ibv_send_wr** refused,
                           bool all_or_none) {
  absl::Status status;
  uint32_t posted = 0;
  for (const ibv_send_wr* request = &requests; request != nullptr;
       request = request->next, ++posted) {
    if (absl::Status refusal = qp.PostSend(*request); !refusal.ok()) [[unlikely]] {
      status = std::move(refusal);
      if (refused != nullptr) *refused = request;
      if (all_or_none) qp.UnpostSends(posted);
      break;
    }
  }
  Settle(qp);
  return status;
}

absl::StatusOr<ReceiveQueue*> Nic::CreateSharedQueue(ReceiveQueue::Spec spec) {
  RETURN_IF_ERROR(CheckLimit("max_wr", spec.depth, QpSpec::kMaxDepth));
  RETURN_IF_ERROR(CheckLimit("max_sge", spec.max_segments, QpSpec::kMaxSegments));
  if (shared_queues_.size() == kMaxSharedQueues) return AtLimit(kMaxSharedQueues, "SRQs");
  do {
    next_shared_queue_ = next_shared_queue_ % kMask24 + 1;
  } while (shared_queues_.contains(next_shared_queue_));
  auto queue = std::make_unique<ReceiveQueue>(std::move(spec), next_shared_queue_);
  return (shared_queues_[next_shared_queue_] = std::move(queue)).get();
}

void Nic::DestroySharedQueue(ReceiveQueue& queue) {
  // XRC QPs use a queue without being tied to it.
  if (queue.spec().xrc_completions != nullptr) {
    for (auto& [qpn, qp] : qps_) qp->Forget(queue);
  }
  shared_queues_.erase(queue.number());
}

absl::Status Nic::AttachToGroup(QueuePair& qp, const IpAddress& group) {
  if (qp.type() != IBV_QPT_UD) return absl::InvalidArgumentError("only a UD QP can join a group");
  if (!group.is_multicast()) {
    return absl::InvalidArgumentError(
        absl::StrCat(group.ToString(), " is not a multicast address"));
  }
  if (groups_.size() == kMaxGroups && !groups_.contains(group))
    return AtLimit(kMaxGroups, "groups");
  std::vector<uint32_t>& members = groups_[group];
  if (std::ranges::count(members, qp.qpn()) != 0) return absl::OkStatus();
  if (members.size() == kMaxQpsPerGroup) return AtLimit(kMaxQpsPerGroup, "QPs in a group");
  members.push_back(qp.qpn());
  return absl::OkStatus();
}

absl::Status Nic::DetachFromGroup(QueuePair& qp, const IpAddress& group) {
  const auto found = groups_.find(group);
  if (found == groups_.end() || std::erase(found->second, qp.qpn()) == 0) {
    return absl::InvalidArgumentError(absl::StrCat("the QP is not attached to ", group.ToString()));
  }
  if (found->second.empty()) groups_.erase(found);
  return absl::OkStatus();
}

}  // namespace spraynic
