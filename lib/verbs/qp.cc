#include "lib/verbs/qp.h"

#include <cerrno>

#include "lib/verbs/cq.h"
#include "lib/verbs/memory.h"
#include "lib/verbs/operations.h"

namespace spraynic::verbs {
namespace {

absl::Status CheckRequest(const ibv_pd& pd, const ibv_qp_init_attr& request) {
  if (request.qp_type != IBV_QPT_RC) {
    return absl::UnimplementedError("MRC has only reliable connected (RC) QPs");
  }
  if (request.srq != nullptr) return absl::UnimplementedError("MRC has no shared receive queues");
  for (const ibv_cq* cq : {request.send_cq, request.recv_cq}) {
    if (cq == nullptr || cq->context != pd.context) {
      return absl::InvalidArgumentError("a QP needs send and receive CQs of its own context");
    }
  }
  return absl::OkStatus();
}

// A full queue is part of a program's flow control.
[[gnu::cold]] int RefusePost(const char* call, const absl::Status& status) {
  return absl::IsResourceExhausted(status) ? Fail(ENOMEM) : Refuse(call, status);
}

}  // namespace

Qp::Qp(ibv_pd* pd, const ibv_qp_init_attr& request)
    : ibv_qp_ex{.qp_base = {.context = pd->context,
                            .qp_context = request.qp_context,
                            .pd = pd,
                            .send_cq = request.send_cq,
                            .recv_cq = request.recv_cq,
                            .state = IBV_QPS_RESET,
                            .qp_type = request.qp_type}},
      signals_all_(request.sq_sig_all != 0),
      pd_use_(&Pd::Of(pd)),
      send_cq_use_(&Cq::Of(request.send_cq)),
      receive_cq_use_(&Cq::Of(request.recv_cq)) {}

absl::StatusOr<std::unique_ptr<Qp>> Qp::Create(ibv_pd* pd, const ibv_qp_init_attr& request) {
  RETURN_IF_ERROR(CheckRequest(*pd, request));
  std::unique_ptr<Qp> qp(new Qp(pd, request));
  QpSpec spec{.domain = Pd::Of(pd).domain(),
              .send_cq = &Cq::Of(request.send_cq).queue(),
              .receive_cq = &Cq::Of(request.recv_cq).queue(),
              .capacity = request.cap,
              .signal_all = qp->signals_all_,
              .on_event = [self = qp.get()](ibv_event_type type) { self->OnEvent(type); }};
  ASSIGN_OR_RETURN(qp->pair_, qp->owner().device().Lock()->CreateQp(std::move(spec)));
  qp->qp_base.qp_num = qp->pair_->qpn();
  return qp;
}

Qp::~Qp() {
  if (pair_ == nullptr) return;
  owner().device().Lock()->DestroyQp(*pair_);
  owner().Retire(async_events_, owner().async_events());
}

void Qp::OnEvent(ibv_event_type type) {
  owner().async_events().Push({.element = {.qp = &qp_base}, .event_type = type}, async_events_);
}

int PostSend(ibv_qp* qp, ibv_send_wr* requests, ibv_send_wr** refused) {
  const Context& owner = Context::Of(qp->context);
  if (requests == nullptr) return 0;
  const ibv_send_wr* first_refused = requests;
  const absl::Status status =
      owner.inherited() ? owner.CheckOwned()
                        : owner.device().PostSend(Qp::Of(qp).pair(), *requests, &first_refused);
  if (status.ok()) return 0;
  if (refused != nullptr) *refused = const_cast<ibv_send_wr*>(first_refused);
  return RefusePost("ibv_post_send", status);
}

int PostReceive(ibv_qp* qp, ibv_recv_wr* requests, ibv_recv_wr** refused) {
  const Context& owner = Context::Of(qp->context);
  absl::Status status = owner.CheckOwned();
  if (status.ok()) {
    const Device::Access nic = owner.device().Lock();
    while (requests != nullptr && (status = Qp::Of(qp).pair().PostReceive(*requests)).ok()) {
      requests = requests->next;
    }
  }
  if (status.ok()) return 0;
  if (refused != nullptr) *refused = requests;
  return RefusePost("ibv_post_recv", status);
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  Qp* qp =
      Context::Of(pd->context).Create<Qp>(__func__, [&] { return Qp::Create(pd, *qp_init_attr); });
  return qp == nullptr ? nullptr : &qp->qp_base;
}

int ibv_destroy_qp(ibv_qp* qp) { return Context::Of(qp->context).Destroy(Qp::Of(qp)); }

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const Qp& self = Qp::Of(qp);
  return ErrnoOf(__func__, Guarded([&] {
                   RETURN_IF_ERROR(self.owner().CheckOwned());
                   const Device::Access nic = self.owner().device().Lock();
                   RETURN_IF_ERROR(nic->ModifyQp(self.pair(), *attr, attr_mask));
                   qp->state = self.pair().state();
                   return absl::OkStatus();
                 }));
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* init_attr) {
  const Qp& self = Qp::Of(qp);
  if (const int error = ErrnoOf(__func__, self.owner().CheckOwned())) return error;
  const Device::Access nic = self.owner().device().Lock();
  *attr = self.pair().attributes();
  qp->state = attr->cur_qp_state = attr->qp_state;
  *init_attr = {.qp_context = qp->qp_context,
                .send_cq = qp->send_cq,
                .recv_cq = qp->recv_cq,
                .cap = attr->cap,
                .qp_type = qp->qp_type,
                .sq_sig_all = self.signals_all()};
  return 0;
}

// The last byte of a message lands last, but the packets before it land in any order.
int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*op*/, uint32_t /*flags*/) {
  return 0;
}

}  // extern "C"

}  // namespace spraynic::verbs
