#include "lib/libmrc/cq.h"

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"

mrc_cq::mrc_cq(mrc_context& parent, int size, void* user_context, mrc_comp_channel* channel)
    : Cq(&parent.verbs.context, size, user_context, channel, nullptr), membership(parent, *this) {
  async_events().DivertTo(parent.async_events);
}

absl::Status mrc_cq::Check(const mrc_context& parent, int size, const mrc_comp_channel* channel,
                           int vector) {
  constexpr int kLargest = spraynic::CompletionQueue::kMaxCapacity;
  if (size < 1 || size > kLargest || vector != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cqe must be from 1 to ", kLargest, ", and comp_vector 0"));
  }
  if (channel == nullptr || &channel->membership.context() == &parent) return absl::OkStatus();
  return absl::InvalidArgumentError("the channel is of another MRC context");
}

namespace spraynic::libmrc {

extern "C" {

int mrc_create_comp_channel(mrc_context* mrc_ctx, mrc_comp_channel** channel) {
  *channel =
      mrc_ctx->verbs.Create<mrc_comp_channel>(__func__, [&]() -> verbs::Made<mrc_comp_channel> {
        ASSIGN_OR_RETURN(auto events, verbs::EventQueue::Create());
        return std::make_unique<mrc_comp_channel>(*mrc_ctx, std::move(events));
      });
  return *channel != nullptr ? 0 : errno;
}

int mrc_get_comp_channel_fd(mrc_comp_channel* channel, int* fd) {
  *fd = channel->fd;
  return 0;
}

int mrc_destroy_comp_channel(mrc_comp_channel* channel) {
  return ibv_destroy_comp_channel(channel);
}

mrc_cq* mrc_create_cq(mrc_context* mrc_ctx, int cqe, void* cq_context, mrc_comp_channel* channel,
                      int comp_vector) {
  return mrc_cq::Create<mrc_cq>(__func__, *mrc_ctx, cqe, cq_context, channel, comp_vector);
}

int mrc_destroy_cq(mrc_cq* cq) { return ibv_destroy_cq(&cq->plain); }

int mrc_poll_cq(mrc_cq* cq, int num_entries, ibv_wc* wc) {
  return std::max(ibv_poll_cq(&cq->plain, num_entries, wc), -1);
}

int mrc_req_notify_cq(mrc_cq* cq, int solicited_only) {
  return cq->RequestNotice(solicited_only != 0);
}

int mrc_get_cq_event(mrc_comp_channel* channel, mrc_cq** cq, void** cq_context) {
  ibv_cq* notified = nullptr;
  if (ibv_get_cq_event(channel, &notified, cq_context) != 0) return -1;
  *cq = &mrc_cq::Of(notified);
  return 0;
}

void mrc_ack_cq_events(mrc_cq* cq, unsigned nevents) { ibv_ack_cq_events(&cq->plain, nevents); }

}  // extern "C"

}  // namespace spraynic::libmrc
