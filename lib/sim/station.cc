#include "lib/sim/station.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "lib/base/status.h"
#include "lib/nic/qp_setup.h"
#include "lib/transport/verbs_rules.h"

namespace spraynic::sim {
namespace {

NicConfig ConfigOf(uint32_t host, const Scenario& scenario) {
  NicConfig config = scenario.nic;
  config.seed = MixBits(MixBits(scenario.seed) + host);
  config.key_source = [random = Random(config.seed)]() mutable { return random.Next(); };
  return config;
}

}  // namespace

Station::Station(uint32_t host, VirtualHost& driver, const Scenario& scenario,
                 const BlankMemory& memory, Counters& counters)
    : polled_ports(FirstPorts(driver.info().port_count)),
      driver_(driver),
      nic_(driver, ConfigOf(host, scenario), counters),
      host_(host),
      address_(memory.address()),
      source_key_(nic_.memory().Add(memory.Source()).value()),
      sink_key_(nic_.memory().Add(memory.Sink()).value()) {}

absl::StatusOr<std::pair<QueuePair*, QueuePair*>> Station::Connect(Station& sender,
                                                                   Station& receiver,
                                                                   const Scenario& scenario) {
  ASSIGN_OR_RETURN(QueuePair* const near, sender.CreateQp(scenario, true));
  ASSIGN_OR_RETURN(QueuePair* const far, receiver.CreateQp(scenario, false));
  RETURN_IF_ERROR(sender.Join(*near, receiver, far->qpn(), scenario, true));
  RETURN_IF_ERROR(receiver.Join(*far, sender, near->qpn(), scenario, false));
  return std::pair(near, far);
}

absl::StatusOr<QueuePair*> Station::CreateQp(const Scenario& scenario, bool sends) {
  if (++qp_count_ * kDepth > cq_.capacity()) cq_.Resize(2 * cq_.capacity());
  QpSpec spec{.send_cq = &cq_,
              .receive_cq = &cq_,
              .capacity = {.max_send_wr = sends ? kDepth : 0,
                           .max_recv_wr = sends ? 0 : kDepth,
                           .max_send_sge = 1},
              .signal_all = true};
  if (scenario.nic.transport == Transport::kMrc) {
    // As collective libraries use it, through its own API.
    spec.mrc = scenario.nic.mrc;
    spec.mrc->rc_ordering = false;
    spec.mrc->sharers *= scenario.qps;
  }
  return nic_.CreateQp(std::move(spec));
}

absl::Status Station::Join(QueuePair& qp, const Station& peer, uint32_t peer_qpn,
                           const Scenario& scenario, bool sends) {
  const auto modify = std::bind_front(&Nic::ModifyQp, &nic_, std::ref(qp));
  RETURN_IF_ERROR(InitialiseQp(modify, IBV_ACCESS_REMOTE_WRITE));
  return ConnectQp(modify, {.peer_gid = std::bit_cast<ibv_gid>(peer.nic_.link().addresses.front()),
                            .mtu = LargestPathMtu(scenario.mtu),
                            .peer_qpn = peer_qpn,
                            .timeout = scenario.timeout,
                            .rnr_timer = 1,
                            .rnr_retries = QpTerms::kMostRetries,
                            .sends = sends});
}

absl::Status Station::Write(QueuePair& qp, const Station& receiver, QueuePair* notified,
                            uint64_t id, uint32_t size) {
  // The receives of a QP that has failed are never used up.
  const bool notifies = notified != nullptr && qp.state() == IBV_QPS_RTS;
  if (notifies) RETURN_IF_ERROR(notified->PostReceive({.wr_id = id}));
  ibv_sge segment{address_, size, source_key_};
  return nic_.PostSend(qp, {.wr_id = id,
                            .sg_list = &segment,
                            .num_sge = size != 0 ? 1 : 0,
                            .opcode = notifies ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
                            .wr = {.rdma = {address_, receiver.sink_key_}}});
}

void Station::Plan(const Errand& errand) {
  errands_.push_back({errand, planned_count_++});
  std::push_heap(errands_.begin(), errands_.end());
  next_errand_ = errands_.front().errand.at;
}

std::optional<Station::Errand> Station::TakeErrand(Nanos now) {
  if (next_errand_ > now) return std::nullopt;
  std::pop_heap(errands_.begin(), errands_.end());
  const Errand errand = errands_.back().errand;
  errands_.pop_back();
  next_errand_ = errands_.empty() ? kNever : errands_.front().errand.at;
  return errand;
}

}  // namespace spraynic::sim
