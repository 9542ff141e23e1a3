#include "tests/nic/cluster.h"

#include <algorithm>
#include <utility>

#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

constexpr int kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                           IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

End MakeEnd(Host& host, ibv_qp_type type, const ConnectOptions& options) {
  End end{.host = &host,
          .send_cq = &host.cqs.emplace_back(options.depth),
          .receive_cq = &host.cqs.emplace_back(options.depth)};
  end.qp =
      Must(host.nic.CreateQp({.type = type,
                              .send_cq = type == IBV_QPT_XRC_RECV ? nullptr : end.send_cq,
                              .receive_cq = type == IBV_QPT_XRC_SEND ? nullptr : end.receive_cq,
                              .capacity = {options.depth, options.depth, 4, 2, 256},
                              .mrc = options.mrc}));
  return end;
}

void Join(const End& end, const End& peer, const ConnectOptions& options) {
  Nic& nic = end.host->nic;
  ibv_qp_attr change{.qp_state = IBV_QPS_INIT,
                     .path_mtu = options.mtu,
                     .rq_psn = options.first_psn,
                     .sq_psn = options.first_psn,
                     .dest_qp_num = peer.qp->qpn(),
                     .qp_access_flags = options.rights,
                     .ah_attr = {.grh = {.sgid_index = options.gid_index}, .is_global = 1},
                     .max_rd_atomic = options.reads_in_flight,
                     .min_rnr_timer = 1,
                     .port_num = 1,
                     .timeout = options.timeout,
                     .retry_cnt = 7,
                     .rnr_retry = options.rnr_retry};
  StoreRaw(change.ah_attr.grh.dgid.raw, peer.host->nic.link().addresses[options.gid_index]);
  const bool datagrams = options.type == IBV_QPT_UD;
  Must(nic.ModifyQp(*end.qp, change,
                    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                        (datagrams ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)));
  const auto if_reliable = [&](int mask) {
    return datagrams || options.type == IBV_QPT_UC ? 0 : mask;
  };
  change.qp_state = IBV_QPS_RTR;
  constexpr int kPeer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  Must(nic.ModifyQp(*end.qp, change,
                    IBV_QP_STATE | (datagrams ? 0 : kPeer) |
                        if_reliable(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)));
  change.qp_state = IBV_QPS_RTS;
  Must(nic.ModifyQp(*end.qp, change,
                    IBV_QP_STATE | IBV_QP_SQ_PSN |
                        if_reliable(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                    IBV_QP_MAX_QP_RD_ATOMIC)));
}

std::vector<ibv_wc> Drain(CompletionQueue& cq) {
  std::vector<ibv_wc> completions(cq.size());
  cq.Pop(completions);
  return completions;
}

}  // namespace

Host::Host(Driver& driver, NicConfig config) : nic(driver, std::move(config), counters) {}

Buffer& Host::Register(size_t size) {
  Buffer& buffer = buffers.emplace_back();
  buffer.bytes.resize(size);
  buffer.key = Must(nic.memory().Add({.data = buffer.bytes.data(),
                                      .length = size,
                                      .iova = buffer.address(),
                                      .access = kAllAccess}));
  return buffer;
}

absl::Status End::Write(uint64_t id, const Buffer& from, size_t from_offset, const Buffer& to,
                        size_t to_offset, uint32_t size) const {
  ibv_sge segment{from.address(from_offset), size, from.key};
  return host->nic.PostSend(*qp, {.wr_id = id,
                                  .sg_list = &segment,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_RDMA_WRITE,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr = {.rdma = {to.address(to_offset), to.key}}});
}

std::vector<ibv_wc> End::TakeSendCompletions() const { return Drain(*send_cq); }
std::vector<ibv_wc> End::TakeReceiveCompletions() const { return Drain(*receive_cq); }

Host& Cluster::AddHost(int number, NicConfig config) {
  config.transport = transport_;
  config.seed = MixBits(seed_) + number;
  config.key_source = [random = Random(config.seed)]() mutable { return random.Next(); };
  return members_.emplace_back(network_.Attach(number), std::move(config)).host;
}

void Cluster::Pause(size_t host, Nanos until) {
  members_[host].paused_until = std::max(members_[host].paused_until, until);
}

std::pair<End, End> Cluster::Connect(Host& a, Host& b, const ConnectOptions& options) {
  const ibv_qp_type other = options.type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : options.type;
  const std::pair ends{MakeEnd(a, options.type, options), MakeEnd(b, other, options)};
  Join(ends.first, ends.second, options);
  Join(ends.second, ends.first, options);
  return ends;
}

bool Cluster::RunUntil(const std::function<bool()>& done, Nanos limit) {
  const Nanos end = now() + limit;
  for (bool first = true;; first = false) {
    bool polled = first || alarm_ <= now();
    if (alarm_ <= now()) alarm_ = kNever;
    for (Member& member : members_) {
      // Only a first look may find that a link has changed.
      if (first && member.paused_until <= now()) member.host.nic.Poll(now());
      for (; member.NextPoll(poll_period_) <= now(); polled = true) member.host.nic.Poll(now());
    }
    if (polled && done()) return true;
    if (now() >= end) return false;
    Nanos next = std::min({end, alarm_, network_.NextEvent()});
    for (const Member& member : members_) next = std::min(next, member.NextPoll(poll_period_));
    network_.AdvanceTo(next);
  }
}

}  // namespace spraynic::testing
