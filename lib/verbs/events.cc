// Taking and acknowledging events.
#include <optional>

#include "lib/verbs/context.h"
#include "lib/verbs/cq.h"
#include "lib/verbs/qp.h"

namespace spraynic::verbs {

extern "C" {

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  const Context& owner = Context::Of(channel->context);
  if (ErrnoOf(__func__, owner.CheckOwned()) != 0) return -1;
  owner.device().HandOver();
  const std::optional<ibv_async_event> event = CompletionChannel::Of(channel).events().Take();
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

// Only CQs and QPs raise events.
void ibv_ack_async_event(ibv_async_event* event) {
  EventSource& source = event->event_type == IBV_EVENT_CQ_ERR
                            ? Cq::Of(event->element.cq).async_events()
                            : Qp::Of(event->element.qp).async_events();
  source.Acknowledge(1);
}

}  // extern "C"

}  // namespace spraynic::verbs
