#include "apps/gen/flows/host.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/nic/qp_setup.h"

namespace spraynic::gen::flows {
namespace {

using workload::FlowId;

constexpr uint32_t kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
// The wr_id of a chunk is its flow's id, with the first of these if it ends the flow.
constexpr uint64_t kLastChunk = uint64_t{1} << 32;
constexpr uint64_t kGreeting = uint64_t{1} << 33;

}  // namespace

Host::Host(uint32_t number, Stage& stage, std::unique_ptr<ProcessDevice> device)
    : number_(number), stage_(stage), completions_(1), device_(std::move(device)) {}

absl::StatusOr<std::unique_ptr<Host>> Host::Create(uint32_t number, const DeviceOptions& options,
                                                   Stage& stage) {
  ASSIGN_OR_RETURN(auto queues, ProcessDevice::Open(options, Device::Helper::kNone));
  if (stage.gid_index >= queues.front()->device().link().addresses.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the device has no GID at index ", stage.gid_index));
  }
  std::unique_ptr<Host> host(new Host(number, stage, std::move(queues.front())));
  ASSIGN_OR_RETURN(host->payload_key_, host->Register(stage.payload.block(), 0));
  return host;
}

absl::StatusOr<uint32_t> Host::Register(std::span<uint8_t> bytes, uint32_t access) {
  return device_->device().Lock()->memory().Add({.data = bytes.data(),
                                                 .length = bytes.size(),
                                                 .iova = reinterpret_cast<uintptr_t>(bytes.data()),
                                                 .access = access});
}

absl::StatusOr<Card> Host::Open(const Pair& pair) {
  const bool receives = pair.destination == number_;
  End& end = ends_.emplace_back(End{pair});
  if (receives) {
    end.slots.resize(pair.buffer_bytes());
    end.own.buffer = reinterpret_cast<uintptr_t>(end.slots.data());
    ASSIGN_OR_RETURN(end.own.key, Register(end.slots, kWritable));
  } else {
    ++stage_.ungreeted;
  }
  completions_.Resize(completions_.capacity() + pair.slots);
  const Device::Access nic = device_->device().Lock();
  const ibv_qp_cap capacity{.max_send_wr = receives ? 1 : pair.slots,
                            .max_recv_wr = receives ? pair.slots : 1,
                            .max_send_sge = 1,
                            .max_recv_sge = 1};
  ASSIGN_OR_RETURN(end.qp, nic->CreateQp({.send_cq = &completions_,
                                          .receive_cq = &completions_,
                                          .capacity = capacity,
                                          .signal_all = true}));
  RETURN_IF_ERROR(
      InitialiseQp(std::bind_front(&Nic::ModifyQp, &*nic, std::ref(*end.qp)), kWritable));
  for (uint32_t slot = 0; receives && slot < pair.slots; ++slot) {
    RETURN_IF_ERROR(end.qp->PostReceive({}));
  }
  ends_by_hosts_[{pair.source, pair.destination}] = ends_by_qpn_[end.qp->qpn()] = &end;
  end.own.gid = std::bit_cast<decltype(Card::gid)>(nic->link().addresses[stage_.gid_index].bytes);
  end.own.mtu = nic->MaxPathMtu();
  end.own.qpn = end.qp->qpn();
  end.own.psn = std::random_device()() & QpTerms::kPsnMask;
  return end.own;
}

Host::End& Host::EndOf(uint32_t source, uint32_t destination) {
  return *ends_by_hosts_.at({source, destination});
}

absl::Status Host::Connect(const Pair& pair, const Card& peer) {
  End& end = EndOf(pair.source, pair.destination);
  end.peer = peer;
  const Device::Access nic = device_->device().Lock();
  return ConnectQp(std::bind_front(&Nic::ModifyQp, &*nic, std::ref(*end.qp)),
                   {.peer_gid = std::bit_cast<ibv_gid>(peer.gid),
                    .gid_index = stage_.gid_index,
                    .mtu = static_cast<ibv_mtu>(std::min(peer.mtu, end.own.mtu)),
                    .peer_qpn = static_cast<uint32_t>(peer.qpn),
                    .receive_psn = static_cast<uint32_t>(peer.psn),
                    .send_psn = static_cast<uint32_t>(end.own.psn),
                    .timeout = stage_.ack_timeout});
}

absl::StatusOr<bool> Host::GreetNext() {
  while (greeted_ < ends_.size()) {
    const End& end = ends_[greeted_++];
    if (end.pair.source != number_) continue;
    ibv_send_wr request{.wr_id = kGreeting, .opcode = IBV_WR_RDMA_WRITE};
    request.wr.rdma = {end.peer.buffer, static_cast<uint32_t>(end.peer.key)};
    RETURN_IF_ERROR(device_->device().Lock()->PostSend(*end.qp, request));
    return true;
  }
  return false;
}

absl::StatusOr<bool> Host::Step() {
  const Device::Access nic = device_->device().Lock();
  const bool moved = nic->Poll(MonotonicNow());
  const Nanos now = MonotonicNow();
  bool posted = false;
  for (ibv_wc completion; completions_.Pop({&completion, 1}) > 0; posted = true) {
    RETURN_IF_ERROR(OnCompletion(*nic, completion, now));
  }
  for (; const auto id = stage_.progress.TakeDue(number_, now); posted = true) {
    RETURN_IF_ERROR(Start(*nic, *id));
  }
  if (posted) nic->Transmit(MonotonicNow());
  return moved || posted;
}

absl::Status Host::Start(Nic& nic, FlowId id) {
  const workload::Flow& flow = stage_.workload.flows[id];
  End& end = EndOf(flow.source, flow.destination);
  end.parts.push_back({id, flow.bytes});
  return PostChunks(nic, end);
}

absl::Status Host::PostChunks(Nic& nic, End& end) {
  for (; end.broken && !end.parts.empty(); end.parts.pop_front()) {
    stage_.progress.OnFailed(end.parts.front().id);
  }
  for (; !end.parts.empty() && end.open < end.pair.slots; ++end.open, ++end.chunks) {
    Part part = end.parts.front();
    end.parts.pop_front();
    const uint32_t size = std::min<uint64_t>(part.bytes_left, kChunkBytes);
    part.bytes_left -= size;
    if (part.bytes_left > 0) end.parts.push_back(part);
    ibv_sge source{reinterpret_cast<uintptr_t>(stage_.payload.Of(end.pair, end.chunks)), size,
                   payload_key_};
    ibv_send_wr request{.wr_id = part.id | (part.bytes_left == 0 ? kLastChunk : 0),
                        .sg_list = &source,
                        .num_sge = 1,
                        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM};
    request.imm_data = htobe32(part.id);
    request.wr.rdma = {end.peer.buffer + end.pair.SlotOffset(end.chunks),
                       static_cast<uint32_t>(end.peer.key)};
    RETURN_IF_ERROR(nic.PostSend(*end.qp, request));
  }
  return absl::OkStatus();
}

absl::Status Host::OnCompletion(Nic& nic, const ibv_wc& completion, Nanos now) {
  End& end = *ends_by_qpn_.at(completion.qp_num);
  const bool failed = completion.status != IBV_WC_SUCCESS;
  // When a destination's QP fails, its source's does too, and accounts for the flows.
  if (end.pair.destination == number_)
    return failed ? absl::OkStatus() : OnChunk(end, completion, now);
  end.broken |= failed;
  if (completion.wr_id == kGreeting) {
    --stage_.ungreeted;
    return absl::OkStatus();
  }
  --end.open;
  const auto id = static_cast<FlowId>(completion.wr_id);
  if (failed) {
    stage_.progress.OnFailed(id);
  } else if ((completion.wr_id & kLastChunk) != 0) {
    stage_.progress.OnSent(id, now);
  }
  return PostChunks(nic, end);
}

absl::Status Host::OnChunk(End& end, const ibv_wc& completion, Nanos now) {
  const FlowId id = be32toh(completion.imm_data);
  const std::vector<workload::Flow>& flows = stage_.workload.flows;
  uint64_t& received = received_[id];
  if (id >= flows.size() || flows[id].source != end.pair.source ||
      flows[id].destination != number_ ||
      completion.byte_len != std::min<uint64_t>(flows[id].bytes - received, kChunkBytes)) {
    stage_.wrong_bytes += completion.byte_len;
    return absl::DataLossError(absl::StrCat("host ", number_, " got ", completion.byte_len,
                                            " bytes of flow ", id, " from host ", end.pair.source,
                                            ", which was to send no such thing"));
  }
  RETURN_IF_ERROR(Verify(end, id, received, completion.byte_len));
  ++end.chunks;
  received += completion.byte_len;
  if (received == flows[id].bytes) {
    received_.erase(id);
    stage_.progress.OnReceived(id, now);
  }
  return end.qp->PostReceive({});
}

absl::Status Host::Verify(const End& end, FlowId id, uint64_t offset, uint32_t size) {
  const uint8_t* got = &end.slots[end.pair.SlotOffset(end.chunks)];
  const uint8_t* wanted = stage_.payload.Of(end.pair, end.chunks);
  if (std::memcmp(got, wanted, size) == 0) {
    stage_.verified_bytes += size;
    return absl::OkStatus();
  }
  stage_.wrong_bytes +=
      std::transform_reduce(got, got + size, wanted, 0U, std::plus(), std::not_equal_to());
  return absl::DataLossError(
      absl::StrCat("flow ", id, " from host ", end.pair.source, " to host ", number_,
                   " has a wrong byte at offset ",
                   offset + (std::mismatch(got, got + size, wanted).first - got)));
}

uint64_t Host::retransmits() const { return device_->page().counters()[Counter::kTxRetransmits]; }

}  // namespace spraynic::gen::flows
