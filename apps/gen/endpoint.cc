#include "apps/gen/endpoint.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <random>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/nic/qp_setup.h"

namespace spraynic::gen {
namespace {

using GidBytes = std::array<uint8_t, sizeof(ibv_gid)>;

constexpr size_t kCacheLine = 64;
constexpr int kRemoteAccess =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

absl::Status Verb(int error, const char* action) {
  if (error == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action));
}

auto ModifierOf(ibv_qp* qp, const char* action) {
  return
      [=](ibv_qp_attr& change, int mask) { return Verb(ibv_modify_qp(qp, &change, mask), action); };
}

}  // namespace

absl::Status CheckTraffic(const Device& device, const Traffic& traffic) {
  if (device.transport != "mrc" || traffic.op <= Op::kWriteImm) return traffic.Check();
  return absl::InvalidArgumentError(
      absl::StrCat("write and write_imm are the only operations that MRC has; for ",
                   NameOf(traffic.op), " use --transport uet or roce"));
}

Endpoint::Endpoint(const Device& device, const Traffic& traffic)
    : device_(device),
      traffic_(traffic),
      size_(traffic.MessageSize()),
      slots_(traffic.Slots()),
      slot_stride_((std::max<size_t>(size_, 1) + kCacheLine - 1) & ~(kCacheLine - 1)),
      first_psn_(std::random_device()() & QpTerms::kPsnMask) {}

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Create(const Device& device,
                                                           const Traffic& traffic) {
  RETURN_IF_ERROR(CheckTraffic(device, traffic));
  std::unique_ptr<Endpoint> endpoint(new Endpoint(device, traffic));
  RETURN_IF_ERROR(endpoint->RegisterBuffer());
  // Room for every request, since a failed QP completes the unsignalled ones too.
  const int entries = traffic.qps * (traffic.InFlightLimit() + traffic.CreditWindow());
  endpoint->cq_.reset(ibv_create_cq(device.context.get(), entries, nullptr, nullptr, 0));
  if (endpoint->cq_ == nullptr) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot make a completion queue of ", entries,
                                                   " entries; lower depth or qps"));
  }
  while (endpoint->qps_.size() < traffic.qps) RETURN_IF_ERROR(endpoint->AddQp());
  return endpoint;
}

absl::Status Endpoint::RegisterBuffer() {
  const size_t bytes = slot_stride_ * slots_ * traffic_.qps;
  buffer_.reset(static_cast<uint8_t*>(std::aligned_alloc(kCacheLine, bytes)));
  if (buffer_ == nullptr) return Verb(ENOMEM, "allocate the buffers; lower size or qps");
  // Takes the page faults before the clock starts. Atomics count from 0.
  std::memset(buffer_.get(), traffic_.IsAtomic() ? 0 : 0xa5, bytes);
  mr_.reset(
      ibv_reg_mr(device_.pd.get(), buffer_.get(), bytes, IBV_ACCESS_LOCAL_WRITE | kRemoteAccess));
  return Verb(mr_ == nullptr ? errno : 0, "register the buffers");
}

absl::Status Endpoint::AddQp() {
  ibv_qp_init_attr shape{.send_cq = cq_.get(),
                         .recv_cq = cq_.get(),
                         .cap = {.max_send_wr = traffic_.InFlightLimit(),
                                 .max_recv_wr = traffic_.CreditWindow(),
                                 .max_send_sge = 1,
                                 .max_recv_sge = 1},
                         .qp_type = IBV_QPT_RC};
  Owned<ibv_qp> made(ibv_create_qp(device_.pd.get(), &shape));
  if (made == nullptr) return Verb(errno, "make a QP; lower depth or qps");
  RETURN_IF_ERROR(InitialiseQp(ModifierOf(made.get(), "initialise a QP"), kRemoteAccess));
  qps_.push_back(std::move(made));
  for (uint32_t posted = 0; posted < traffic_.CreditWindow(); ++posted) {
    RETURN_IF_ERROR(PostReceive(qps_.size() - 1, posted));
  }
  return absl::OkStatus();
}

Json Endpoint::Describe() const {
  Json numbers = Json::array();
  for (const Owned<ibv_qp>& each : qps_) numbers.push_back(each->qp_num);
  return {{"gid", std::bit_cast<GidBytes>(device_.gid)},
          {"mtu", device_.mtu},
          {"qpns", numbers},
          {"psn", first_psn_},
          {"buffer", reinterpret_cast<uintptr_t>(buffer_.get())},
          {"rkey", mr_->rkey}};
}

absl::Status Endpoint::Connect(const Json& peer) {
  peer_buffer_ = peer.at("buffer");
  peer_key_ = peer.at("rkey");
  const int mtu = std::clamp<int>(peer.at("mtu"), IBV_MTU_256, device_.mtu);
  QpTerms terms{.peer_gid = std::bit_cast<ibv_gid>(peer.at("gid").get<GidBytes>()),
                .gid_index = static_cast<uint8_t>(device_.gid_index),
                .mtu = static_cast<ibv_mtu>(mtu),
                .receive_psn = peer.at("psn"),
                .send_psn = first_psn_,
                .max_fetches = device_.max_fetches,
                .timeout = device_.ack_timeout};
  for (uint32_t index = 0; index < qps_.size(); ++index) {
    terms.peer_qpn = peer.at("qpns").at(index);
    RETURN_IF_ERROR(ConnectQp(ModifierOf(qp(index), "connect a QP"), terms));
  }
  return absl::OkStatus();
}

absl::Status Endpoint::PostSend(uint32_t index, ibv_send_wr& first) const {
  ibv_send_wr* refused = nullptr;
  return Verb(ibv_post_send(qp(index), &first, &refused), "post a request");
}

absl::Status Endpoint::PostReceive(uint32_t index, uint64_t message) const {
  ibv_sge target{reinterpret_cast<uintptr_t>(Slot(index, message).data()), size_, mr_->lkey};
  ibv_recv_wr request{
      .wr_id = index, .sg_list = &target, .num_sge = traffic_.op == Op::kSend && size_ > 0 ? 1 : 0};
  ibv_recv_wr* refused = nullptr;
  return Verb(ibv_post_recv(qp(index), &request, &refused), "post a receive");
}

absl::Status Endpoint::Failure(const ibv_wc& completion) {
  const bool silence = completion.status == IBV_WC_RETRY_EXC_ERR;
  return absl::UnavailableError(
      absl::StrCat("QP ", QpIndexOf(completion), " failed: ", ibv_wc_status_str(completion.status),
                   silence ? "; the peer is dead, or no path reaches it" : ""));
}

}  // namespace spraynic::gen
