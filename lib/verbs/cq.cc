#include "lib/verbs/cq.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"
#include "lib/verbs/domains.h"
#include "lib/verbs/operations.h"

namespace spraynic::verbs {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

absl::Status CheckCapacity(uint32_t capacity) {
  if (capacity >= 1 && capacity <= CompletionQueue::kMaxCapacity) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("cqe is ", static_cast<int>(capacity),
                                                 ", and must be from 1 to ",
                                                 CompletionQueue::kMaxCapacity));
}

Made<Cq> MakeCq(ibv_context* context, const ibv_cq_init_attr_ex& request) {
  const bool has_flags = (request.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0;
  const bool has_domain = (request.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) != 0;
  const uint32_t flags = has_flags ? request.flags : 0;
  RETURN_IF_ERROR(CheckOffered("comp_mask", request.comp_mask,
                               IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD));
  RETURN_IF_ERROR(CheckOffered("wc_flags", request.wc_flags, IBV_WC_STANDARD_FLAGS));
  RETURN_IF_ERROR(CheckOffered("flags", flags, IBV_CREATE_CQ_ATTR_SINGLE_THREADED));
  RETURN_IF_ERROR(CheckCapacity(request.cqe));
  if (request.comp_vector != 0) return absl::InvalidArgumentError("the only comp_vector is 0");
  if (request.channel != nullptr) RETURN_IF_ERROR(CheckMember("channel", request.channel, context));
  if (has_domain) RETURN_IF_ERROR(CheckMember("parent_domain", request.parent_domain, context));

  // ib_send_lat -e asks for one entry, and leaves two if a reply overtakes the ACK before it.
  const uint32_t capacity = std::max(request.cqe, 2U);
  auto cq = std::make_unique<Cq>(context, capacity, request.cq_context,
                                 static_cast<CompletionChannel*>(request.channel),
                                 has_domain ? &Pd::Of(request.parent_domain) : nullptr);
  OfferCursor(cq->extended, (flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0);
  return cq;
}

}  // namespace

Cq::Cq(ibv_context* owner, uint32_t capacity, void* user_context, CompletionChannel* notified,
       Resource* parent_domain)
    : CqFaces{},
      channel_use_(notified),
      parent_domain_use_(parent_domain),
      queue_(capacity, {.notify = [this] { OnNotify(); }, .overrun = [this] { OnOverrun(); }}) {
  plain.context = owner;
  plain.channel = notified;
  plain.cq_context = user_context;
  plain.cqe = capacity;
}

Cq::~Cq() {
  if (spent_) channel().OnRenewed();
  if (plain.channel != nullptr) owner().Retire(completion_events_, channel().events());
  owner().Retire(async_events_, owner().async_events());
}

// Programs either empty a CQ and then arm it, as UCX does, or arm it and then poll. Of those, some
// stop at the first poll that is short, and others go on until one finds nothing.
void Cq::Arm(bool solicited_only) {
  bool emptied = false;
  {
    const Device::Access nic = owner().device().Lock();
    if (std::exchange(spent_, false)) channel().OnRenewed();
    emptied = !queue_.notified();
    queue_.Arm(solicited_only);
  }
  if (plain.channel == nullptr) return;
  polled_.store(Polled::kNotYet, kRelaxed);
  emptied ? channel().OnIdle() : channel().OnBusy();
}

void Cq::OnPolledWhileArmed(int count) {
  const Polled former = polled_.exchange(count == 0 ? Polled::kEmpty : Polled::kShort, kRelaxed);
  if (count == 0) {
    channel().OnIdle();
  } else if (former == Polled::kNotYet) {
    channel().OnBusy();
  }
}

int Cq::OnDrained(int count) {
  if (polled_.load(kRelaxed) != Polled::kEmpty) OnPolledWhileArmed(count);
  // A program that ignores asynchronous events would otherwise poll for ever.
  if (count == 0 && overrun_.load(kRelaxed)) {
    return -Refuse("ibv_poll_cq", EOVERFLOW,
                   "the CQ has overrun; make it larger, or poll it sooner");
  }
  return count;
}

void Cq::OnNotify() {
  if (plain.channel == nullptr) return;
  spent_ = true;
  channel().Raise(plain, completion_events_);
}

void Cq::OnOverrun() {
  overrun_ = true;
  // Few programs read asynchronous events, and the rest would only hang.
  LogError(absl::StrCat("a CQ of ", plain.cqe, " entries has overrun; make it larger"));
  owner().async_events().Push({.element = {.cq = &plain}, .event_type = IBV_EVENT_CQ_ERR},
                              async_events_);
}

int PollCq(ibv_cq* cq, int capacity, ibv_wc* out) {
  const Context& owner = Context::Of(cq->context);
  if (owner.inherited()) return -Refuse("ibv_poll_cq", owner.CheckOwned());
  if (capacity <= 0) return 0;
  const int count = owner.device().PollCq(Cq::Of(cq).queue(), std::span(out, capacity));
  return count == capacity ? count : Cq::Of(cq).OnDrained(count);
}

int ArmCq(ibv_cq* cq, int solicited_only) {
  if (const int error = ErrnoOf("ibv_req_notify_cq", Context::Of(cq->context).CheckOwned())) {
    return error;
  }
  Cq::Of(cq).Arm(solicited_only != 0);
  return 0;
}

ibv_cq_ex* CreateCq(ibv_context* context, ibv_cq_init_attr_ex* request) {
  Cq* cq =
      Context::Of(context).Create<Cq>("ibv_create_cq", [&] { return MakeCq(context, *request); });
  return cq == nullptr ? nullptr : &cq->extended;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return Context::Of(context).Create<CompletionChannel>(__func__, [&]() -> Made<CompletionChannel> {
    ASSIGN_OR_RETURN(std::shared_ptr<EventQueue> events, EventQueue::Create());
    return std::make_unique<CompletionChannel>(context, std::move(events));
  });
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return Context::Of(channel->context).Destroy(CompletionChannel::Of(channel));
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  ibv_cq_init_attr_ex request{.cqe = static_cast<uint32_t>(cqe),
                              .cq_context = cq_context,
                              .channel = channel,
                              .comp_vector = static_cast<uint32_t>(comp_vector)};
  return ibv_cq_ex_to_cq(CreateCq(context, &request));
}

int ibv_resize_cq(ibv_cq* cq, int cqe) {
  return Context::Of(cq->context).WithNic(__func__, [&](Nic&) {
    RETURN_IF_ERROR(CheckCapacity(cqe));
    if (!Cq::Of(cq).queue().Resize(cqe)) {
      return absl::InvalidArgumentError("the CQ holds more completions than that");
    }
    cq->cqe = cqe;
    return absl::OkStatus();
  });
}

int ibv_destroy_cq(ibv_cq* cq) { return Context::Of(cq->context).Destroy(Cq::Of(cq)); }

}  // extern "C"

}  // namespace spraynic::verbs
