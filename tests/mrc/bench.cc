#include "tests/mrc/bench.h"

#include <algorithm>
#include <utility>

#include "tests/support/scripted_driver.h"
#include "tests/support/status.h"

namespace spraynic::testing {

struct Bench::Parts {
  explicit Parts(const Bench& bench)
      : driver(bench.settings.ports, kRtt, bench.live_ports, bench.free_ports),
        completions(bench.settings.completions),
        nic(driver, bench.settings.nic, counters) {
    driver.on_sent = [this](const std::vector<uint8_t>& bytes, uint8_t port, Nanos time) {
      sent.push_back(Decode(bytes).With(&Frame::port, port).With(&Frame::time, time));
    };
  }

  Frames sent;
  ScriptedDriver driver;
  Counters counters;
  CompletionQueue completions;
  Nic nic;
  QueuePair* qp = nullptr;
  uint64_t next_id = 0;
};

Frames Of(const Frames& frames, int64_t first_opcode, int64_t last_opcode) {
  Frames found;
  std::ranges::copy_if(frames, std::back_inserter(found), [&](const Frame& frame) {
    return frame.opcode >= first_opcode && frame.opcode <= std::max(first_opcode, last_opcode);
  });
  return found;
}

Values Column(const Frames& frames, int64_t Frame::* field) {
  Values values;
  for (const Frame& frame : frames) values.push_back(frame.*field);
  return values;
}

Frame One(const Frames& frames, int64_t opcode) {
  const Frames found = Of(frames, opcode);
  if (found.size() == 1) return found[0];
  throw std::runtime_error("expected one " + std::to_string(opcode) + " among the opcodes " +
                           ::testing::PrintToString(Column(frames, &Frame::opcode)));
}

Bench::Bench() : source(kRegionSize) {
  settings.nic.key_source = [key = 0x1000U]() mutable { return key += 0x100; };
  for (size_t i = 0; i < source.size(); ++i) source[i] = i % 251;
  Restart();
}

Bench::~Bench() = default;

void Bench::Restart() {
  now = 1'280'000;
  live_ports = free_ports = FirstPorts(settings.ports);
  memory.assign(kRegionSize, 0);
  events.clear();
  parts_ = std::make_unique<Parts>(*this);
  rkey = Register(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  lkey = Must(parts_->nic.memory().Add({.data = source.data(), .length = source.size()}));
  AddQp(kPeerQpn);
}

void Bench::AddQp(int64_t peer_qpn) {
  Nic& nic = parts_->nic;
  parts_->qp = Must(nic.CreateQp({.send_cq = &parts_->completions,
                                  .receive_cq = &parts_->completions,
                                  .capacity = {512, 512, 1, 1, 0},
                                  .signal_all = true,
                                  .mrc = config,
                                  .on_event = [this](auto event) { events.push_back(event); }}));
  ibv_qp_attr attributes{.path_mtu = IBV_MTU_1024,
                         .rq_psn = Seq(0),
                         .sq_psn = Seq(0),
                         .dest_qp_num = static_cast<uint32_t>(peer_qpn),
                         .qp_access_flags = settings.qp_access,
                         .ah_attr = {.grh = {.sgid_index = settings.ipv6}, .is_global = 1},
                         .port_num = 1,
                         .timeout = settings.rc_timeout,
                         .retry_cnt = settings.rc_retry_count};
  StoreRaw(attributes.ah_attr.grh.dgid.raw, AddressOf(2, settings.ipv6));
  const auto enter = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    Must(nic.ModifyQp(*parts_->qp, attributes, IBV_QP_STATE | mask));
  };
  enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  enter(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                         IBV_QP_MAX_QP_RD_ATOMIC);
}

Frame Bench::FromPeer(int64_t opcode) const {
  return {.opcode = opcode,
          .qpn = opcode == kEndpointRequest || opcode == kEndpointResponse ? 2 : qpn(),
          .source = AddressOf(2, settings.ipv6),
          .destination = AddressOf(1, settings.ipv6),
          .flow_label = settings.ipv6 ? 0xabcde : 0,
          .source_port = 0x1234,
          .destination_port = settings.nic.wire.udp_port};
}

Frame Bench::Write(int n, int64_t opcode, int message_packets) const {
  Frame frame = FromPeer(opcode);
  frame.psn = Seq(n);
  frame.va = kRegion + n * kMtu;
  frame.rkey = rkey;
  frame.dmalen = message_packets * kMtu;
  frame.immediate = 100 + n;
  frame.payload.assign(kMtu, n + 1);
  return frame;
}

Frame Bench::Sack(int cack, uint64_t bitmap) const {
  Frame frame = FromPeer(kSack);
  frame.psn = frame.cack = Seq(cack);
  frame.bitmap = static_cast<int64_t>(bitmap);
  frame.ooo = std::popcount(bitmap >> 1);
  frame.mpr = config.peer.mpr;
  frame.rcvd_bytes = ((cack + 1 + frame.ooo) * kNominalSize + 255) / 256;
  return frame;
}

Frame Bench::SackFor(const Frame& cause, int cack, uint64_t bitmap) const {
  Frame frame = Sack(cack, bitmap);
  frame.entropy = cause.ev();
  frame.rtx = cause.rtx;
  frame.pr = cause.opcode == kProbe;
  frame.ack_offset = frame.pr != 0 ? cause.probe_id : cause.psn - frame.cack;
  return frame;
}

Frame Bench::Nack(const Frame& cause, int reason) const {
  Frame frame = FromPeer(kNack);
  frame.psn = frame.nack_psn = cause.psn;
  frame.entropy = cause.ev();
  frame.rtx = cause.rtx;
  frame.reason = reason;
  if (reason <= 2) frame.udp_length = cause.udp_length;
  return frame;
}

Frame Bench::Ack(int n, int syndrome) const {
  return FromPeer(kAck).With(&Frame::psn, Seq(n)).With(&Frame::syndrome, syndrome);
}

Frames Bench::FeedBurst(const Frames& burst, Nanos age) {
  for (const Frame& frame : burst) {
    parts_->driver.inbox.push_back({Encode(frame), now - age, static_cast<uint8_t>(frame.port)});
  }
  return Wait(0);
}

Frames Bench::FeedBytes(std::vector<uint8_t> bytes) {
  parts_->driver.inbox.push_back({std::move(bytes), now, 0});
  return Wait(0);
}

Frames Bench::Wait(Nanos duration) {
  for (const Nanos end = now + duration;; now = std::clamp(parts_->nic.deadline(), now + 1, end)) {
    while (parts_->nic.Poll(now)) continue;
    if (now == end) return std::exchange(parts_->sent, {});
  }
}

Frames Bench::Post(uint32_t length, std::optional<uint32_t> immediate) {
  Must(Enqueue(length, immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
               immediate.value_or(0)));
  return Wait(0);
}

absl::Status Bench::Enqueue(uint32_t length, ibv_wr_opcode opcode, uint32_t immediate) {
  ibv_sge segment{0, length, lkey};
  ibv_send_wr request{
      .wr_id = parts_->next_id++, .sg_list = &segment, .num_sge = 1, .opcode = opcode};
  request.imm_data = htobe32(immediate);
  request.wr.rdma = {kRegion, 0x77};
  return parts_->nic.PostSend(*parts_->qp, request);
}

void Bench::PostReceives(int count) {
  while (count-- != 0) Must(parts_->qp->PostReceive({.wr_id = parts_->next_id++}));
}

std::vector<ibv_wc> Bench::Completions() {
  std::vector<ibv_wc> all(parts_->completions.size());
  parts_->completions.Pop(all);
  return all;
}

std::vector<ibv_wc_status> Bench::Statuses() {
  std::vector<ibv_wc_status> statuses;
  for (const ibv_wc& completion : Completions()) statuses.push_back(completion.status);
  return statuses;
}

Values Bench::Placed(int count) const {
  Values values(count);
  for (int n = 0; n < count; ++n) values[n] = memory[n * kMtu];
  return values;
}

uint32_t Bench::Register(uint32_t access, Domain domain) {
  return Must(parts_->nic.memory().Add({memory.data(), memory.size(), kRegion, domain, access}));
}

int64_t Bench::Count(Counter counter) const { return parts_->counters[counter]; }
int64_t Bench::qpn() const { return parts_->qp->qpn(); }
bool Bench::Failed() const { return parts_->qp->state() == IBV_QPS_ERR; }
const Nscc& Bench::congestion() const { return parts_->qp->mrc()->requester()->congestion(); }
EvSet& Bench::evs() const { return parts_->qp->mrc()->requester()->evs(); }

EvState Bench::StateOf(const Frame& sent) const {
  return evs().StateOf(parts_->qp->mrc()->channel().paths().EvOf(sent.ev()).value());
}

uint16_t Bench::StartEvProbe(Ev ev) {
  mrc::Channel& channel = parts_->qp->mrc()->channel();
  return parts_->nic.endpoint().StartProbe(channel, channel.paths().PathOf(ev), now);
}

std::optional<Nanos> Bench::EvProbeResult(uint16_t id) const {
  return parts_->nic.endpoint().ProbeResult(id);
}

}  // namespace spraynic::testing
