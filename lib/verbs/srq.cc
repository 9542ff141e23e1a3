#include "lib/verbs/srq.h"

#include <cerrno>

#include "lib/verbs/cq.h"
#include "lib/verbs/domains.h"
#include "lib/verbs/operations.h"

namespace spraynic::verbs {
namespace {

absl::Status CheckRequest(const ibv_context* context, const ibv_srq_init_attr_ex& request) {
  if (request.srq_type != IBV_SRQT_BASIC && request.srq_type != IBV_SRQT_XRC) {
    return absl::UnimplementedError("the device has plain and XRC SRQs, and no tag matching");
  }
  RETURN_IF_ERROR(CheckOffered("comp_mask", request.comp_mask, IBV_SRQ_INIT_ATTR_TM - 1));
  if (request.attr.max_wr == 0) return absl::InvalidArgumentError("max_wr must not be 0");
  RETURN_IF_ERROR(CheckMember("pd", request.pd, context));
  if (request.srq_type == IBV_SRQT_BASIC) return absl::OkStatus();
  RETURN_IF_ERROR(CheckMember("xrcd", request.xrcd, context));
  return CheckMember("cq", request.cq, context);
}

}  // namespace

Srq::Srq(const ibv_srq_init_attr_ex& request)
    : ibv_srq{.context = request.pd->context, .srq_context = request.srq_context, .pd = request.pd},
      pd_use_(&Pd::Of(request.pd)),
      xrcd_use_(static_cast<Xrcd*>(request.xrcd)),
      cq_use_(Cq::OrNull(request.cq)) {}

Made<Srq> Srq::Create(ibv_context* context, const ibv_srq_init_attr_ex& request) {
  RETURN_IF_ERROR(CheckRequest(context, request));
  std::unique_ptr<Srq> srq(new Srq(request));
  ReceiveQueue::Spec spec{.domain = Pd::Of(request.pd).domain(),
                          .depth = request.attr.max_wr,
                          .max_segments = request.attr.max_sge,
                          .on_limit = [self = srq.get()] { self->OnLimit(); }};
  if (request.srq_type == IBV_SRQT_XRC) {
    spec.xrc_completions = &Cq::Of(request.cq).queue();
    spec.xrc_domain = Xrcd::Of(request.xrcd).domain().number;
  }
  ASSIGN_OR_RETURN(srq->queue_, srq->owner().device().Lock()->CreateSharedQueue(std::move(spec)));
  return srq;
}

Srq::~Srq() {
  if (queue_ == nullptr) return;
  owner().device().Lock()->DestroySharedQueue(*queue_);
  owner().Retire(async_events_, owner().async_events());
}

void Srq::OnLimit() {
  owner().async_events().Push({.element = {.srq = this}, .event_type = IBV_EVENT_SRQ_LIMIT_REACHED},
                              async_events_);
}

ibv_srq* CreateSrq(ibv_context* context, ibv_srq_init_attr_ex* given) {
  const auto has = [&](uint32_t field) { return (given->comp_mask & field) != 0; };
  const ibv_srq_type type = has(IBV_SRQ_INIT_ATTR_TYPE) ? given->srq_type : IBV_SRQT_BASIC;
  const bool xrc = type == IBV_SRQT_XRC;
  const ibv_srq_init_attr_ex request{
      .srq_context = given->srq_context,
      .attr = given->attr,
      .comp_mask = given->comp_mask,
      .srq_type = type,
      .pd = has(IBV_SRQ_INIT_ATTR_PD) ? given->pd : nullptr,
      .xrcd = xrc && has(IBV_SRQ_INIT_ATTR_XRCD) ? given->xrcd : nullptr,
      .cq = xrc && has(IBV_SRQ_INIT_ATTR_CQ) ? given->cq : nullptr};
  return Context::Of(context).Create<Srq>("ibv_create_srq",
                                          [&] { return Srq::Create(context, request); });
}

int GetSrqNumber(ibv_srq* srq, uint32_t* number) {
  if (!Srq::Of(srq).is_xrc()) return Fail(EOPNOTSUPP);
  *number = Srq::Of(srq).queue().number();
  return 0;
}

extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  ibv_srq_init_attr_ex request{.srq_context = srq_init_attr->srq_context,
                               .attr = srq_init_attr->attr,
                               .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                               .pd = pd};
  return CreateSrq(pd->context, &request);
}

int ibv_destroy_srq(ibv_srq* srq) { return Context::Of(srq->context).Destroy(Srq::Of(srq)); }

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
  ReceiveQueue& queue = Srq::Of(srq).queue();
  return Context::Of(srq->context).WithNic(__func__, [&](Nic&) {
    if ((srq_attr_mask & IBV_SRQ_MAX_WR) != 0) {
      return absl::UnimplementedError("an SRQ cannot be resized");
    }
    if (srq_attr_mask == 0) return absl::OkStatus();
    if (srq_attr_mask != IBV_SRQ_LIMIT || srq_attr->srq_limit > queue.spec().depth) {
      return absl::InvalidArgumentError("only srq_limit can be set, and to at most max_wr");
    }
    queue.SetLimit(srq_attr->srq_limit);
    return absl::OkStatus();
  });
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
  const ReceiveQueue& queue = Srq::Of(srq).queue();
  return Context::Of(srq->context).WithNic(__func__, [&](Nic&) {
    *srq_attr = {queue.spec().depth, queue.spec().max_segments, queue.limit()};
    return absl::OkStatus();
  });
}

}  // extern "C"

}  // namespace spraynic::verbs
