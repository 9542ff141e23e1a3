#include "tests/fuzz/party.h"

#include <algorithm>

#include "lib/transport/verbs_rules.h"
#include "lib/uet/engine.h"

namespace spraynic::testing {
namespace {

using Range = Arena::Range;

// Requests name memory by this and an offset in the arena, so that runs repeat exactly.
constexpr uint64_t kArenaAddress = 0x7f00'0000'0000;
constexpr uint32_t kRemoteRights =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
constexpr uint32_t kLongestRequest = endpoint::kLongestEagerSend + 1024;
constexpr int kMostPollsAtOnce = 1000;

constexpr bool Bit(uint8_t flags, int bit) { return (flags >> bit & 1) != 0; }

// Mostly a few packets, and now and then enough to be deferrable.
uint32_t SizeFrom(Step& step) {
  const uint16_t word = step.Word();
  return word >= 0xf000 ? kLongestRequest - word % 2048 : word % 1536;
}

NicConfig ForHost(NicConfig config, int number) {
  config.seed = number;
  config.key_source = [random = Random(number)]() mutable { return random.Next(); };
  return config;
}

IpAddress GroupFor(const Setup& setup) {
  return Must(IpAddress::Parse(setup.qp.gid_index == 0 ? "239.1.1.1" : "ff0e::1"));
}

ScriptedDriver& Placed(ScriptedDriver& driver, const Setup& setup, int number) {
  driver.link.addresses = {AddressOf(number, false), AddressOf(number, true)};
  driver.link.max_frame_size = kLongestHeaders + BytesOf(setup.qp.mtu) + kLongestProtection;
  driver.link.trims = true;
  return driver;
}

}  // namespace

Setup::Setup(Step step) : kind(static_cast<Kind>(step.Byte() % kKinds)) {
  using uet::Congestion, uet::Spraying;
  const uint8_t flags = step.Byte(), more = step.Byte();
  const EvMode ev_mode =
      step.Pick({EvMode::kUdpPort, EvMode::kStructured, EvMode::kSrv6, EvMode::kSrv6Srh});
  const auto mpr = step.Pick<uint8_t>({1, 8});
  nic = {.transport = kind == kUet ? Transport::kUet : Transport::kRoce,
         .uet = {.ip_only = Bit(flags, 0),
                 .ordered_delivery = Bit(flags, 1) ? uet::Delivery::kRod : uet::Delivery::kRud,
                 .congestion = step.Pick({Congestion::kNscc, Congestion::kRccc, Congestion::kBoth}),
                 .spraying = step.Pick(
                     {Spraying::kOblivious, Spraying::kBitmap, Spraying::kReps, Spraying::kMixed}),
                 .ev_mode = ev_mode,
                 .ev_count = 8,
                 .mpr = mpr,
                 .idle_time = Bit(flags, 2) ? 5 * kMicrosecond : kMillisecond,
                 .start_psn_bits = Bit(flags, 5) ? 0xfffffff8 : 0},
         .reorder_memory = Bit(flags, 3) ? 10'000U : 1U << 20};
  const mrc::Capabilities offered{
      .mpr = mpr, .max_immediates = 4, .dynamic_mpr = !Bit(more, 0), .trim_nacks = !Bit(more, 1)};
  constexpr std::array kTypes = {IBV_QPT_RC, IBV_QPT_RC,       IBV_QPT_RC, IBV_QPT_UC,
                                 IBV_QPT_UD, IBV_QPT_XRC_SEND, IBV_QPT_RC, IBV_QPT_RC};
  qp = {.mrc = mrc::ConnectionConfig{.local = offered,
                                     .peer = offered,
                                     .ev_mode = ev_mode,
                                     .ev_count = 8,
                                     .rc_ordering = !Bit(flags, 1),
                                     .timestamps = Bit(flags, 0),
                                     .nack_out_of_window = Bit(flags, 2)},
        .type = kTypes[kind],
        .mtu = step.Pick({IBV_MTU_256, IBV_MTU_1024, IBV_MTU_256, IBV_MTU_4096}),
        .gid_index = Bit(flags, 4),
        .first_psn = Bit(flags, 5) ? 0xfffffcU : 0,
        .depth = 16,
        .timeout = 4,
        .rnr_retry = step.Pick<uint8_t>({7, 1}),
        .reads_in_flight = step.Pick<uint8_t>({4, 1}),
        .rights = step.Byte() >= 0xe0 ? uint32_t{IBV_ACCESS_REMOTE_READ} : kRemoteRights};
  if (kind != kMrc) qp.mrc.reset();
  endpoint = {.datagram = kind == kDatagramEndpoint,
              .ordered_sends = !Bit(more, 2),
              .ordered_access = !Bit(more, 3),
              .relative = Bit(more, 4) ? std::optional(0x1001) : std::nullopt,
              .rights = qp.rights,
              .depth = 16,
              .unexpected_memory = Bit(more, 5) ? 3000U : 1U << 20,
              .patience = 200 * kMicrosecond};
}

Party::Party(const Setup& setup, int number)
    : setup_(setup),
      driver_(2, 10 * kMicrosecond, live_ports_, live_ports_),
      host_(Placed(driver_, setup, number), ForHost(setup.nic, number)) {
  constexpr uint32_t kAll = IBV_ACCESS_LOCAL_WRITE | kRemoteRights | uet::kAccessIdempotent;
  Register(kOpen, *arena_.Take(2048), kAll);
  Register(kRevocable, *arena_.Take(1024), kAll);
  Register(kForeign, *arena_.Take(1024), kAll, 1);
  Register(kReadOnly, *arena_.Take(kLongestRequest), IBV_ACCESS_REMOTE_READ);
  regions_[kWindow].range = *arena_.Take(1024);
  const uint32_t rest = regions_[kWindow].range.start - 8;
  Register(kLocal, {rest, Arena::kSize - rest}, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
  BindWindow();

  const bool writable = (setup.qp.rights & IBV_ACCESS_REMOTE_WRITE) != 0;
  for (const Region region : {kOpen, kRevocable, kWindow, kReadOnly}) {
    arena_.Publish(regions_[region].range, number * kRegions + region);
    if (writable && region != kReadOnly) arena_.Grant(regions_[region].range);
  }
}

void Party::Register(Region region, Range range, uint32_t access, Domain domain) {
  regions_[region] = {range,
                      Must(nic().memory().Add({arena_.at(range.start), range.size,
                                               kArenaAddress + range.start, domain, access}))};
}

// Only a window of type 2 can be invalidated by a peer, and only a QP can have one.
void Party::BindWindow() {
  auto& [range, key] = regions_[kWindow];
  key = Must(nic().memory().AddWindow(0, setup_.has_endpoints() ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2));
  if (!setup_.has_endpoints() && end_.qp == nullptr) return Must(nic().memory().Remove(key));
  EXPECT_TRUE(nic().memory().Bind(
      {kArenaAddress + range.start, range.size, key, regions_[kLocal].key, kRemoteRights}, 0,
      end_.qp != nullptr ? end_.qp->qpn() : 0));
}

void Party::Connect(Party& a, Party& b) {
  if (a.setup_.has_endpoints()) {
    for (Party* each : {&a, &b}) {
      each->endpoint_ =
          Must(endpoint::MessageEndpoint::Open(each->nic(), a.setup_.endpoint, *each));
      each->endpoint_->target().Enable();
    }
    return;
  }
  const bool first_time = a.host_.cqs.empty();
  std::tie(a.end_, b.end_) = Cluster::Connect(a.host_, b.host_, a.setup_.qp);
  if (first_time) a.BindWindow(), b.BindWindow();
  if (a.setup_.kind == Setup::kUd) Must(b.nic().AttachToGroup(*b.end_.qp, GroupFor(b.setup_)));
  if (a.setup_.kind != Setup::kXrc) return;
  b.shared_receives_ = Must(b.nic().CreateSharedQueue(
      {.depth = b.setup_.qp.depth, .max_segments = 2, .xrc_completions = b.end_.receive_cq}));
}

void Party::Disconnect() {
  TakeCompletions();
  if (shared_receives_ != nullptr) nic().DestroySharedQueue(*std::exchange(shared_receives_, {}));
  if (end_.qp != nullptr) nic().DestroyQp(*std::exchange(end_, {}).qp);
  endpoint_.reset();
  while (!work_.empty()) Finish(work_.begin()->first);
}

void Party::PostRequest(Step& step, const Party& peer) {
  Request request{.operation = step.Byte(), .flags = step.Byte(), .size = SizeFrom(step)};
  const Registration& target = peer.regions_[step.Pick(
      {kOpen, kRevocable, kWindow, kReadOnly, kForeign, kLocal, kOpen, kOpen, kOpen})];
  const auto shift = static_cast<int8_t>(step.Byte());
  const uint32_t start = Bit(request.flags, 0) ? target.range.end() - request.size + shift
                                               : target.range.start + 8 * shift;
  request.key = target.key;
  request.address = kArenaAddress + static_cast<int32_t>(start);
  if (end_.qp != nullptr && peer.end_.qp != nullptr) PostVerb(request, step, peer);
  if (endpoint_ != nullptr && peer.endpoint_ != nullptr) PostOperation(request, step, peer);
}

void Party::PostVerb(const Request& request, Step& step, const Party& peer) {
  constexpr std::array kOpcodes = {
      IBV_WR_RDMA_WRITE,         IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND,
      IBV_WR_SEND_WITH_IMM,      IBV_WR_RDMA_READ,           IBV_WR_ATOMIC_FETCH_AND_ADD,
      IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_WRITE,        IBV_WR_SEND_WITH_INV};
  const ibv_wr_opcode opcode =
      kOpcodes[request.operation % (setup_.kind == Setup::kMrc ? 2 : kOpcodes.size())];
  const uint32_t size = IsAtomic(opcode) || opcode == IBV_WR_ATOMIC_WRITE ? 8 : request.size;
  const std::optional<Range> result = arena_.Take(FetchesData(opcode) ? size : 0);
  if (!result) return;
  const Region source = Bit(request.flags, 1) && size <= 1024 ? kRevocable : kReadOnly;
  std::array<ibv_sge, 2> pieces = FetchesData(opcode)
                                      ? Pieces(*result, kLocal)
                                      : Pieces({regions_[source].range.start, size}, source);
  const Work* work = Begin(*result, true);
  ibv_send_wr verb{.wr_id = reinterpret_cast<uint64_t>(work),
                   .sg_list = pieces.data(),
                   .num_sge = 2,
                   .opcode = opcode,
                   .send_flags = IBV_SEND_SIGNALED | (Bit(request.flags, 2) ? IBV_SEND_FENCE : 0U),
                   .invalidate_rkey = request.key,
                   .wr = {.rdma = {request.address, request.key}}};
  if (IsAtomic(opcode)) verb.wr.atomic = {request.address, step.Byte(), 1, request.key};
  if (peer.shared_receives_ != nullptr) verb.qp_type.xrc = {peer.shared_receives_->number()};
  AddressHandle handle{};
  if (setup_.kind == Setup::kUd) {
    const bool to_group = Bit(request.flags, 3);
    StoreRaw(handle.route.dgid.raw,
             to_group ? GroupFor(setup_) : peer.driver_.link.addresses[setup_.qp.gid_index]);
    verb.wr.ud = {&handle, to_group ? roce::kMulticastQpn : peer.end_.qp->qpn(), 0};
  }
  if (!nic().PostSend(*end_.qp, verb).ok()) Finish(work);
}

void Party::PostOperation(const Request& request, Step& step, const Party& peer) {
  using uet::Opcode;
  constexpr std::array kOpcodes = {Opcode::kWrite, Opcode::kTaggedSend, Opcode::kSend,
                                   Opcode::kRead,  Opcode::kAtomic,     Opcode::kFetchingAtomic};
  const Opcode opcode =
      setup_.endpoint.datagram ? Opcode::kSend : kOpcodes[request.operation % kOpcodes.size()];
  const uint8_t* source = arena_.at(regions_[kReadOnly].range.start);
  endpoint::Atomic atomic{static_cast<uet::AtomicOp>(step.Byte() % 20),
                          static_cast<uet::AtomicType>(step.Byte() % 18), source};
  const uint32_t size = uet::IsAtomic(opcode)
                            ? uet::SizeOf(atomic.type) * (Bit(request.flags, 1) ? request.size : 1)
                            : request.size;
  const bool fetches = opcode == Opcode::kRead || opcode == Opcode::kFetchingAtomic;
  const std::optional<Range> result = arena_.Take(fetches ? size : 0);
  if (!result || size > kLongestRequest) return;
  atomic.result = arena_.at(result->start);
  const bool sends = opcode == Opcode::kSend || opcode == Opcode::kTaggedSend;
  Work* work = Begin(*result, true);
  const endpoint::Operation operation{
      .opcode = opcode,
      .local = {opcode == Opcode::kRead ? atomic.result : source, size},
      .tag_or_key = sends ? request.flags & 1U
                          : request.key | (Bit(request.flags, 3) ? uet::kIdempotentKey : 0),
      .remote_address = request.address,
      .data = Bit(request.flags, 4) ? std::optional(7) : std::nullopt,
      .atomic = atomic,
      .label = {work},
      .copy = Bit(request.flags, 5) && !fetches && size <= endpoint::kLongestCopy,
      .fence = Bit(request.flags, 2),
      .delivery_complete = Bit(request.flags, 6),
      .until_matched = Bit(request.flags, 7) && sends};
  if (endpoint_->initiator().Post(peer.endpoint_->address(), operation) !=
      endpoint::Refusal::kNone) {
    Finish(work);
  }
}

void Party::PostReceive(Step& step) {
  const uint8_t flags = step.Byte();
  const std::optional<Range> range = arena_.Take(SizeFrom(step));
  if (!range) return;
  Work* work = Begin(*range, false);
  last_receive_ = work;
  bool posted = false;
  if (endpoint_ != nullptr) {
    const endpoint::Receive receive{
        .selector = {.tagged = Bit(flags, 0), .tag = Bit(flags, 1), .ignore = Bit(flags, 2)},
        .buffer = {arena_.at(range->start), range->size},
        .label = {work},
        .least_room = Bit(flags, 3) ? std::optional(64) : std::nullopt};
    endpoint::Target& target = endpoint_->target();
    posted = Bit(flags, 4) && !receive.least_room
                 ? target.Claim(receive.selector, work) != nullptr && target.TakeClaimed(receive)
                 : target.Post(receive) == endpoint::Refusal::kNone;
  } else if (end_.qp != nullptr) {
    std::array<ibv_sge, 2> pieces = Pieces(*range, kLocal);
    const ibv_recv_wr receive{
        .wr_id = reinterpret_cast<uint64_t>(work), .sg_list = pieces.data(), .num_sge = 2};
    posted = (shared_receives_ != nullptr ? shared_receives_->Push(receive)
                                          : end_.qp->PostReceive(receive))
                 .ok();
  }
  if (!posted) Finish(work);
}

void Party::Disturb(Step& step) {
  enum Kind : uint8_t { kKey, kPorts, kQpOrReceive, kRoom, kKinds };
  switch (step.Byte() % kKinds) {
    case kKey: {
      const Region region = step.Pick({kRevocable, kWindow});
      if (nic().memory().Remove(regions_[region].key).ok()) Withdraw(region);
      return;
    }
    case kPorts:
      live_ports_ = step.Pick({1, 2, 3, 0});
      return;
    case kRoom:
      has_room_ = !has_room_;
      return;
    default:
      if (endpoint_ != nullptr) endpoint_->target().Cancel(last_receive_);
      if (end_.qp == nullptr) return;
      const ibv_qp_attr change{.qp_state = step.Pick({IBV_QPS_SQD, IBV_QPS_RTS, IBV_QPS_ERR})};
      nic().ModifyQp(*end_.qp, change, IBV_QP_STATE).IgnoreError();
  }
}

void Party::Withdraw(Region region) {
  arena_.Revoke(regions_[region].range);
  arena_.Conceal(regions_[region].range);
}

void Party::Poll(Nanos now) {
  int polls = 0;
  do {
    ASSERT_LT(++polls, kMostPollsAtOnce) << "the NIC spins";
    nic().Poll(now);
    TakeCompletions();
  } while (!driver_.inbox.empty() || nic().deadline() <= now);
}

// A drained QP rightly holds its requests back.
bool Party::has_unfinished_requests() const {
  if (end_.qp != nullptr && end_.qp->state() == IBV_QPS_SQD) return false;
  return std::ranges::any_of(work_, [](const auto& each) { return each.second->is_request; });
}

std::vector<uint64_t> Party::Landmarks() const {
  std::vector<uint64_t> values = {0, 1, kMaxMessageSize, UINT32_MAX, UINT64_MAX, UINT64_MAX - 7};
  for (const auto& [range, key] : regions_) {
    values.insert(values.end(),
                  {key, range.size, kArenaAddress + range.start, kArenaAddress + range.end() - 4});
  }
  return values;
}

std::array<ibv_sge, 2> Party::Pieces(Range range, Region region) const {
  const uint32_t cut = range.size / 3, key = regions_[region].key;
  return {{{kArenaAddress + range.start, cut, key},
           {kArenaAddress + range.start + cut, range.size - cut, key}}};
}

Party::Work* Party::Begin(Range granted, bool is_request) {
  arena_.Grant(granted);
  auto work = std::make_unique<Work>(Work{granted, is_request});
  Work* id = work.get();
  work_[id] = std::move(work);
  return id;
}

void Party::Finish(const void* work) {
  const auto found = work_.find(work);
  ASSERT_TRUE(found != work_.end()) << "something completed twice, or was never posted";
  arena_.Revoke(found->second->granted);
  work_.erase(found);
}

void Party::TakeCompletions() {
  if (end_.qp == nullptr) return;
  for (const auto& completions : {end_.TakeSendCompletions(), end_.TakeReceiveCompletions()}) {
    for (const ibv_wc& completion : completions) {
      const auto* work = reinterpret_cast<const Work*>(completion.wr_id);
      if (completion.status == IBV_WC_SUCCESS && completion.opcode == IBV_WC_RECV) {
        EXPECT_LE(completion.byte_len, work->granted.size);
      }
      Finish(work);
      if ((completion.wc_flags & IBV_WC_WITH_INV) == 0) continue;
      EXPECT_EQ(completion.invalidated_rkey, regions_[kWindow].key);
      Withdraw(kWindow);
    }
  }
}

void Party::OnEnded(const endpoint::Label& label, uet::ReturnCode /*code*/) {
  Finish(label.context);
}

void Party::OnReceived(const endpoint::Receipt& receipt) {
  const Range granted = static_cast<const Work*>(receipt.label.context)->granted;
  EXPECT_LE(receipt.kept, granted.size);
  if (receipt.released) Finish(receipt.label.context);
}

}  // namespace spraynic::testing
