#include "lib/verbs/cq.h"

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "lib/verbs/operations.h"

namespace spraynic::verbs {

Cq::Cq(ibv_context* owner, int capacity, void* user_context, CompletionChannel* notified)
    : ibv_cq{.context = owner, .channel = notified, .cq_context = user_context},
      channel_use_(notified),
      queue_(capacity, {.notify = [this] { OnNotify(); }, .overrun = [this] { OnOverrun(); }}) {
  cqe = queue_.capacity();
}

Cq::~Cq() {
  const Context& owner = Context::Of(context);
  if (channel != nullptr) owner.Retire(completion_events_, CompletionChannel::Of(channel).events());
  owner.Retire(async_events_, owner.async_events());
}

void Cq::OnNotify() {
  if (channel == nullptr) return;
  CompletionChannel::Of(channel).events().Push({.element = {.cq = this}}, completion_events_);
}

void Cq::OnOverrun() {
  overrun_ = true;
  Context::Of(context).async_events().Push(
      {.element = {.cq = this}, .event_type = IBV_EVENT_CQ_ERR}, async_events_);
}

int PollCq(ibv_cq* cq, int capacity, ibv_wc* out) {
  constexpr const char* kCall = "ibv_poll_cq";
  const Context& owner = Context::Of(cq->context);
  if (owner.inherited()) return -Refuse(kCall, owner.CheckOwned());
  if (capacity <= 0) return 0;
  const size_t count = owner.device().PollCq(Cq::Of(cq).queue(), std::span(out, capacity));
  // A program that ignores asynchronous events would otherwise poll for ever.
  if (count == 0 && Cq::Of(cq).overrun()) {
    return -Refuse(kCall, EOVERFLOW, "the CQ has overrun; make it larger, or poll it sooner");
  }
  return count;
}

int ArmCq(ibv_cq* cq, int solicited_only) {
  const Context& owner = Context::Of(cq->context);
  if (owner.inherited()) return Refuse("ibv_req_notify_cq", owner.CheckOwned());
  {
    const Device::Access nic = owner.device().Lock();
    Cq::Of(cq).queue().Arm(solicited_only != 0);
  }
  owner.device().HandOver();
  return 0;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return Context::Of(context).Create<CompletionChannel>(
      __func__, [&]() -> absl::StatusOr<std::unique_ptr<CompletionChannel>> {
        ASSIGN_OR_RETURN(std::shared_ptr<EventQueue> events, EventQueue::Create());
        return std::make_unique<CompletionChannel>(context, std::move(events));
      });
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return Context::Of(channel->context).Destroy(CompletionChannel::Of(channel));
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  return Context::Of(context).Create<Cq>(__func__, [&]() -> absl::StatusOr<std::unique_ptr<Cq>> {
    if (cqe < 1 || static_cast<uint32_t>(cqe) > CompletionQueue::kMaxCapacity) {
      return absl::InvalidArgumentError(
          absl::StrCat("cqe is ", cqe, ", and must be from 1 to ", CompletionQueue::kMaxCapacity));
    }
    if (comp_vector != 0) return absl::InvalidArgumentError("the only completion vector is 0");
    if (channel != nullptr && channel->context != context) {
      return absl::InvalidArgumentError("the channel belongs to another context");
    }
    return std::make_unique<Cq>(context, cqe, cq_context, static_cast<CompletionChannel*>(channel));
  });
}

int ibv_destroy_cq(ibv_cq* cq) { return Context::Of(cq->context).Destroy(Cq::Of(cq)); }

}  // extern "C"

}  // namespace spraynic::verbs
