// Taking and acknowledging events.
#include <optional>

#include "lib/verbs/context.h"
#include "lib/verbs/cq.h"
#include "lib/verbs/qp.h"
#include "lib/verbs/srq.h"

namespace spraynic::verbs {
namespace {

// The port and the device raise no events.
EventSource& SourceOf(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      return Cq::Of(event.element.cq).async_events();
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return Srq::Of(event.element.srq).async_events();
    default:
      return Qp::Of(event.element.qp).async_events();
  }
}

}  // namespace

extern "C" {

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  const Context& owner = Context::Of(channel->context);
  if (ErrnoOf(__func__, owner.CheckOwned()) != 0) return -1;
  const auto events = CompletionChannel::Of(channel).events().shared_from_this();
  CompletionChannel::Of(channel).OnTaking();
  const std::optional<ibv_async_event> event = events->Take();
  if (!event) return -1;
  *cq = event->element.cq;
  *cq_context = event->element.cq->cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  Cq::Of(cq).completion_events().Acknowledge(nevents);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const Context& owner = Context::Of(context);
  if (ErrnoOf(__func__, owner.CheckOwned()) != 0) return -1;
  const std::optional<ibv_async_event> taken = owner.async_events().Take();
  if (!taken) return -1;
  *event = *taken;
  return 0;
}

void ibv_ack_async_event(ibv_async_event* event) { SourceOf(*event).Acknowledge(1); }

}  // extern "C"

}  // namespace spraynic::verbs
