// Completion queues and channels, which are those of verbs under other names.
#pragma once

#include <mrc.h>

#include <memory>

#include "lib/libmrc/context.h"
#include "lib/verbs/cq.h"

struct mrc_comp_channel : spraynic::verbs::CompletionChannel {
  mrc_comp_channel(mrc_context& parent, std::shared_ptr<spraynic::verbs::EventQueue> queue)
      : CompletionChannel(&parent.verbs.context, std::move(queue)), membership(parent, *this) {}

  const mrc_context::Membership membership;
};

struct mrc_cq : spraynic::verbs::Cq {
  static mrc_cq& Of(ibv_cq* cq) { return static_cast<mrc_cq&>(Cq::Of(cq)); }

  // The body of a call that makes a T, which is an mrc_cq.
  template <typename T>
  static T* Create(const char* call, mrc_context& parent, int size, void* user_context,
                   mrc_comp_channel* channel, int vector) {
    return parent.verbs.Create<T>(call, [&]() -> spraynic::verbs::Made<T> {
      RETURN_IF_ERROR(Check(parent, size, channel, vector));
      return std::make_unique<T>(parent, size, user_context, channel);
    });
  }

  mrc_cq(mrc_context& parent, int size, void* user_context, mrc_comp_channel* channel);

  // 0 or an errno value.
  virtual int RequestNotice(bool solicited_only) {
    return ibv_req_notify_cq(&plain, solicited_only ? 1 : 0);
  }
  virtual bool takes_completions() const { return true; }

  const mrc_context::Membership membership;

 private:
  static absl::Status Check(const mrc_context& parent, int size, const mrc_comp_channel* channel,
                            int vector);
};
