#include "lib/rdmacm/management_qp.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "lib/rdmacm/network.h"
#include "lib/rdmacm/queues.h"

namespace spraynic::rdmacm {
namespace {

constexpr int kBurst = 16;

std::span<ibv_wc> Poll(ibv_cq* cq, std::array<ibv_wc, kBurst>& completions) {
  return std::span(completions).first(std::max(ibv_poll_cq(cq, kBurst, completions.data()), 0));
}

}  // namespace

absl::StatusOr<std::unique_ptr<ManagementQp>> ManagementQp::Open(ibv_device* device) {
  std::unique_ptr<ManagementQp> qp(new ManagementQp);
  if (!qp->Create(device) || !qp->Start()) return absl::ErrnoToStatus(errno, "cannot open QP 1");
  return qp;
}

// Closing the context destroys all that was made on it.
ManagementQp::~ManagementQp() {
  if (context_ != nullptr) ibv_close_device(context_);
}

bool ManagementQp::Create(ibv_device* device) {
  context_ = ibv_open_device(device);
  if (context_ == nullptr) return false;
  pd_ = ibv_alloc_pd(context_);
  channel_ = ibv_create_comp_channel(context_);
  if (pd_ == nullptr || channel_ == nullptr) return false;
  send_cq_ = ibv_create_cq(context_, kDepth, nullptr, nullptr, 0);
  receive_cq_ = ibv_create_cq(context_, kDepth, nullptr, channel_, 0);
  region_ = ibv_reg_mr(pd_, slots_.data(), sizeof slots_, unsigned{IBV_ACCESS_LOCAL_WRITE});
  if (send_cq_ == nullptr || receive_cq_ == nullptr || region_ == nullptr) return false;
  ibv_qp_init_attr_ex request{.send_cq = send_cq_,
                              .recv_cq = receive_cq_,
                              .cap = {kDepth, kDepth, 1, 1, sizeof(Mad)},
                              .qp_type = IBV_QPT_UD,
                              .sq_sig_all = 1,
                              .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
                              .pd = pd_,
                              .create_flags = IBV_QP_CREATE_SOURCE_QPN,
                              .source_qpn = CmMessage::kQpn};
  qp_ = ibv_create_qp_ex(context_, &request);
  return qp_ != nullptr;
}

bool ManagementQp::Start() {
  if (StartDatagramQp(qp_, CmMessage::kQkey) != 0) return false;
  for (uint64_t slot = 0; slot < kDepth; ++slot) {
    if (!PostReceive(slot)) return false;
  }
  return fcntl(fd(), F_SETFL, O_NONBLOCK) == 0;
}

bool ManagementQp::PostReceive(uint64_t slot) {
  ibv_sge buffer{reinterpret_cast<uintptr_t>(&slots_[slot]), sizeof(Slot), region_->lkey};
  ibv_recv_wr request{.wr_id = slot, .sg_list = &buffer, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return ibv_post_recv(qp_, &request, &refused) == 0;
}

void ManagementQp::Send(ibv_ah_attr address, Mad mad) {
  if (sending_.size() >= kBurst) ReapSends();
  ibv_ah* handle = ibv_create_ah(pd_, &address);
  if (handle == nullptr) return;
  ibv_sge buffer{reinterpret_cast<uintptr_t>(mad.data()), sizeof mad};
  ibv_send_wr request{.sg_list = &buffer,
                      .num_sge = 1,
                      .opcode = IBV_WR_SEND,
                      .send_flags = IBV_SEND_INLINE,
                      .wr = {.ud = {handle, CmMessage::kQpn, CmMessage::kQkey}}};
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(qp_, &request, &refused) == 0) {
    sending_.push_back(handle);
  } else {
    ibv_destroy_ah(handle);
  }
}

void ManagementQp::ReapSends() {
  std::array<ibv_wc, kBurst> completions;
  for (size_t left = Poll(send_cq_, completions).size(); left > 0; --left) {
    ibv_destroy_ah(sending_.front());
    sending_.pop_front();
  }
}

// One that could not be received whole is handed on empty, to be counted as malformed.
void ManagementQp::HandOn(ibv_wc completion, Handler handler) {
  Slot& slot = slots_[completion.wr_id];
  ibv_ah_attr back{};
  const bool whole =
      completion.status == IBV_WC_SUCCESS &&
      ibv_init_ah_from_wc(context_, kPort, &completion, &slot.route_header, &back) == 0;
  handler(IpAddress::FromV6(back.grh.dgid.raw),
          Bytes(slot.mad).first(whole ? completion.byte_len - sizeof(ibv_grh) : 0));
}

// Ends on ibv_get_cq_event, from which the device learns that this thread has stopped polling.
void ManagementQp::Receive(Handler handler) {
  std::array<ibv_wc, kBurst> completions;
  for (;;) {
    ibv_req_notify_cq(receive_cq_, 0);
    const std::span<ibv_wc> arrived = Poll(receive_cq_, completions);
    for (const ibv_wc& completion : arrived) {
      if (completion.status == IBV_WC_WR_FLUSH_ERR) continue;
      HandOn(completion, handler);
      PostReceive(completion.wr_id);
    }
    if (arrived.size() == kBurst) continue;
    ibv_cq* cq = nullptr;
    void* cq_context = nullptr;
    if (ibv_get_cq_event(channel_, &cq, &cq_context) != 0) return;
    ibv_ack_cq_events(cq, 1);
  }
}

}  // namespace spraynic::rdmacm
