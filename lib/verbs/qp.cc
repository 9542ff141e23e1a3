#include "lib/verbs/qp.h"

#include <cerrno>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/verbs/addresses.h"
#include "lib/verbs/cq.h"
#include "lib/verbs/operations.h"
#include "lib/verbs/qp_request.h"
#include "lib/verbs/srq.h"

namespace spraynic::verbs {
namespace {

ibv_qp* BaseOf(Qp* qp) { return qp == nullptr ? nullptr : &qp->qp_base; }

// Programs reset a QP and connect it again with the same PSNs. Hardware has long dealt with the
// old connection's last packets by then, while here they may still be waiting for a poll.
void DropStragglers(Nic& nic) {
  constexpr int kMaxPolls = 8;
  for (int polls = 0; polls < kMaxPolls && nic.Poll(MonotonicNow());) ++polls;
}

void WarnOfPlainDatagrams() {
  static std::once_flag once;
  std::call_once(once, LogWarning,
                 "--uet-keys protects RC QPs only: UD QPs and the connection manager's messages, "
                 "private data included, are not encrypted");
}

}  // namespace

Qp::Qp(ibv_context* context, const ibv_qp_init_attr_ex& request)
    : ibv_qp_ex{.qp_base = {.context = context,
                            .qp_context = request.qp_context,
                            .pd = request.pd,
                            .send_cq = request.send_cq,
                            .recv_cq = request.recv_cq,
                            .srq = request.srq,
                            .qp_type = request.qp_type}},
      xrcd_(static_cast<Xrcd*>(request.xrcd)),
      signals_all_(request.sq_sig_all != 0),
      pd_use_(static_cast<Pd*>(request.pd)),
      xrcd_use_(xrcd_),
      srq_use_(static_cast<Srq*>(request.srq)),
      send_cq_use_(Cq::OrNull(request.send_cq)),
      receive_cq_use_(Cq::OrNull(request.recv_cq)) {}

Made<Qp> Qp::Create(ibv_context* context, const ibv_qp_init_attr_ex& given) {
  ASSIGN_OR_RETURN(const ibv_qp_init_attr_ex request, CleanRequest(context, given));
  std::unique_ptr<Qp> qp(new Qp(context, request));
  const auto handles = std::make_shared<QpHandles>();
  QpSpec spec = SpecOf(request);
  spec.on_event = [handles](ibv_event_type type) {
    for (Qp* handle : *handles) handle->OnEvent(type);
  };
  {
    const Device::Access nic = qp->owner().device().Lock();
    ASSIGN_OR_RETURN(QueuePair * pair, nic->CreateQp(std::move(spec)));
    qp->Join(*pair, handles);
    if (qp->xrcd_ != nullptr) qp->xrcd_->domain().qps[pair->qpn()] = handles;
  }
  if (request.qp_type == IBV_QPT_UD && !qp->owner().process_device().options().key_file.empty()) {
    WarnOfPlainDatagrams();
  }
  if ((request.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0) {
    RETURN_IF_ERROR(CheckSendOperations(request.send_ops_flags, qp->pair().opcodes()));
    qp->batch_ = std::make_unique<SendBatch>(request.cap);
    OfferSendBatches(*qp);
  }
  return qp;
}

Made<Qp> Qp::Open(ibv_context* context, const ibv_qp_open_attr& request) {
  constexpr uint32_t kNeeded = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
  RETURN_IF_ERROR(CheckOffered("comp_mask", request.comp_mask, kNeeded | IBV_QP_OPEN_ATTR_CONTEXT));
  if ((request.comp_mask & kNeeded) != kNeeded || request.qp_type != IBV_QPT_XRC_RECV) {
    return absl::InvalidArgumentError("it takes the number, domain and type of an XRC receive QP");
  }
  RETURN_IF_ERROR(CheckMember("xrcd", request.xrcd, context));
  const bool has_context = (request.comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0;
  std::unique_ptr<Qp> qp(new Qp(context, {.qp_context = has_context ? request.qp_context : nullptr,
                                          .qp_type = request.qp_type,
                                          .xrcd = request.xrcd}));
  const Device::Access nic = qp->owner().device().Lock();
  const auto& qps = qp->xrcd_->domain().qps;
  const auto found = qps.find(request.qp_num);
  if (found == qps.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the XRC domain has no QP ", request.qp_num, " in this process"));
  }
  qp->Join(found->second->front()->pair(), found->second);
  return qp;
}

void Qp::Join(QueuePair& pair, std::shared_ptr<QpHandles> handles) {
  handles->push_back(this);
  handles_ = std::move(handles);
  pair_ = &pair;
  qp_base.qp_num = pair.qpn();
  qp_base.state = pair.state();
}

Qp::~Qp() {
  if (pair_ == nullptr) return;
  {
    const Device::Access nic = owner().device().Lock();
    std::erase(*handles_, this);
    if (handles_->empty()) {
      if (xrcd_ != nullptr) xrcd_->domain().qps.erase(pair_->qpn());
      nic->DestroyQp(*pair_);
    }
  }
  owner().Retire(async_events_, owner().async_events());
}

void Qp::OnEvent(ibv_event_type type) {
  owner().async_events().Push({.element = {.qp = &qp_base}, .event_type = type}, async_events_);
}

ibv_qp* CreateQp(ibv_context* context, ibv_qp_init_attr_ex* request) {
  // Refused in silence: verbs has no query for this limit, so libfabric finds it by trial.
  if (request->qp_type != IBV_QPT_XRC_RECV && request->cap.max_inline_data > QpSpec::kMaxInline) {
    Fail(EINVAL);
    return nullptr;
  }
  return BaseOf(Context::Of(context).Create<Qp>("ibv_create_qp",
                                                [&] { return Qp::Create(context, *request); }));
}

ibv_qp* OpenQp(ibv_context* context, ibv_qp_open_attr* request) {
  return BaseOf(
      Context::Of(context).Create<Qp>("ibv_open_qp", [&] { return Qp::Open(context, *request); }));
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  ibv_qp_init_attr_ex request{.qp_context = qp_init_attr->qp_context,
                              .send_cq = qp_init_attr->send_cq,
                              .recv_cq = qp_init_attr->recv_cq,
                              .srq = qp_init_attr->srq,
                              .cap = qp_init_attr->cap,
                              .qp_type = qp_init_attr->qp_type,
                              .sq_sig_all = qp_init_attr->sq_sig_all,
                              .comp_mask = IBV_QP_INIT_ATTR_PD,
                              .pd = pd};
  return CreateQp(pd->context, &request);
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  if (Qp::Of(qp).batch() != nullptr) return &Qp::Of(qp);
  Fail(EOPNOTSUPP);
  return nullptr;
}

int ibv_destroy_qp(ibv_qp* qp) {
  Qp& self = Qp::Of(qp);
  if (self.owner().inherited()) return 0;
  const int error = self.owner().WithNic(__func__, [&](Nic&) {
    return self.groups().empty()
               ? absl::OkStatus()
               : absl::FailedPreconditionError("the QP is attached to a multicast group");
  });
  return error != 0 ? error : self.owner().Destroy(self);
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const Qp& self = Qp::Of(qp);
  return self.owner().WithNic(__func__, [&](Nic& nic) {
    ibv_qp_attr change = *attr;
    if ((attr_mask & IBV_QP_AV) != 0) AddGidOfLid(change.ah_attr, nic.link());
    RETURN_IF_ERROR(nic.ModifyQp(self.pair(), change, attr_mask));
    qp->state = self.pair().state();
    if (qp->state == IBV_QPS_RESET) DropStragglers(nic);
    return absl::OkStatus();
  });
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* init_attr) {
  const Qp& self = Qp::Of(qp);
  return self.owner().WithNic(__func__, [&](Nic&) {
    *attr = self.pair().attributes();
    qp->state = attr->cur_qp_state = attr->qp_state;
    *init_attr = {.qp_context = qp->qp_context,
                  .send_cq = qp->send_cq,
                  .recv_cq = qp->recv_cq,
                  .srq = qp->srq,
                  .cap = attr->cap,
                  .qp_type = qp->qp_type,
                  .sq_sig_all = self.signals_all()};
    return absl::OkStatus();
  });
}

// The last word of a message lands last, but the bytes before it land in any order.
int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*op*/, uint32_t /*flags*/) {
  return 0;
}

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t /*lid*/) {
  Qp& self = Qp::Of(qp);
  return self.owner().WithNic(__func__, [&](Nic& nic) {
    RETURN_IF_ERROR(nic.AttachToGroup(self.pair(), IpAddress::FromV6(gid->raw)));
    self.groups().insert(IpAddress::FromV6(gid->raw));
    return absl::OkStatus();
  });
}

int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t /*lid*/) {
  Qp& self = Qp::Of(qp);
  return self.owner().WithNic(__func__, [&](Nic& nic) {
    self.groups().erase(IpAddress::FromV6(gid->raw));
    return nic.DetachFromGroup(self.pair(), IpAddress::FromV6(gid->raw));
  });
}

}  // extern "C"

}  // namespace spraynic::verbs
