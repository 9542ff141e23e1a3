#include "lib/sim/station.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>

#include "lib/base/status.h"

namespace spraynic::sim {
namespace {

constexpr Pager kDiscarding{
    .is_mapped = [](const void* /*start*/, size_t /*length*/, bool /*write*/) { return true; },
    .copy = [](void* /*to*/, const void* /*from*/, size_t /*length*/) { return true; }};

NicConfig ConfigOf(uint32_t host, const Scenario& scenario) {
  NicConfig config = scenario.nic;
  config.seed = MixBits(MixBits(scenario.seed) + host);
  config.key_source = [random = Random(config.seed)]() mutable { return random.Next(); };
  return config;
}

}  // namespace

BlankMemory::BlankMemory()
    : start_(static_cast<uint8_t*>(
          mmap(nullptr, kSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (start_ == MAP_FAILED) throw std::bad_alloc();
}

BlankMemory::~BlankMemory() { munmap(start_, kSize); }

MemoryRegion BlankMemory::Source() const {
  return {.data = start_, .length = kSize, .iova = address()};
}

MemoryRegion BlankMemory::Sink() const {
  MemoryRegion region = Source();
  region.access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  region.pager = &kDiscarding;
  return region;
}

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
  RETURN_IF_ERROR(sender.Join(*near, receiver, far->qpn(), scenario));
  RETURN_IF_ERROR(receiver.Join(*far, sender, near->qpn(), scenario));
  RETURN_IF_ERROR(sender.nic_.ModifyQp(
      *near, {.qp_state = IBV_QPS_RTS, .timeout = scenario.timeout, .retry_cnt = 7, .rnr_retry = 7},
      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
          IBV_QP_MAX_QP_RD_ATOMIC));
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
                           const Scenario& scenario) {
  ibv_qp_attr change{.qp_state = IBV_QPS_INIT,
                     .path_mtu = LargestPathMtu(scenario.mtu),
                     .dest_qp_num = peer_qpn,
                     .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                     .ah_attr = {.is_global = 1},
                     .min_rnr_timer = 1,
                     .port_num = 1};
  StoreRaw(change.ah_attr.grh.dgid.raw, peer.nic_.link().addresses.front());
  RETURN_IF_ERROR(nic_.ModifyQp(
      qp, change, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  change.qp_state = IBV_QPS_RTR;
  return nic_.ModifyQp(qp, change,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                           IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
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
