#include "lib/libmrc/context.h"

#include <fcntl.h>
#include <mrc_ctl.h>
#include <spraynic/mrc_extensions.h>

#include <cerrno>

#include "lib/libmrc/cq.h"
#include "lib/libmrc/qp.h"
#include "lib/verbs/operations.h"

mrc_context::Membership::Membership(mrc_context& context, Resource& object)
    : context_(context), object_(object), use_(&context) {
  const std::lock_guard lock(context_.mutex_);
  context_.members_.insert(&object_);
}

mrc_context::Membership::~Membership() {
  const std::lock_guard lock(context_.mutex_);
  context_.members_.erase(&object_);
}

std::vector<spraynic::verbs::Resource*> mrc_context::Members() {
  const std::lock_guard lock(mutex_);
  return {members_.begin(), members_.end()};
}

void mrc_context::DestroyMembers() {
  // Each round frees what the last one's objects were using.
  for (bool progress = true; progress;) {
    progress = false;
    for (Resource* member : Members()) progress |= verbs.Destroy(*member) == 0;
  }
}

namespace spraynic::libmrc {

int Report(const char* call, const absl::Status& status) {
  if (status.ok()) return 0;
  const int error = absl::IsOutOfRange(status)         ? E2BIG
                    : absl::IsNotFound(status)         ? ENOENT
                    : absl::IsDeadlineExceeded(status) ? ETIMEDOUT
                                                       : 0;
  if (!status.message().empty()) verbs::Refuse(call, status);
  if (error != 0) errno = error;
  return -1;
}

bool IsOurs(const ibv_context* context) {
  return context != nullptr && context->ops.req_notify_cq == verbs::ArmCq;
}

absl::Status CheckGiven(const void* pointer, const char* name) {
  return pointer != nullptr ? absl::OkStatus()
                            : absl::InvalidArgumentError(std::string(name) + " is NULL");
}

extern "C" {

void mrc_query_version(uint32_t* current_version, uint32_t* last_supported_version,
                       uint32_t* vendor_version, uint32_t* last_supported_vendor_version) {
  Give<uint32_t>(current_version, MRC_API_CURRENT_VERSION);
  Give<uint32_t>(last_supported_version, MRC_API_LAST_SUPPORTED_VERSION);
  Give<uint32_t>(vendor_version, MRC_VENDOR_API_CURRENT_VERSION);
  Give<uint32_t>(last_supported_vendor_version, MRC_VENDOR_API_LAST_SUPPORTED_VERSION);
}

int mrc_query_device(ibv_context* context, mrc_device_attr* attr, int* supported) {
  Give<int>(supported, IsOurs(context));
  return Attempt(__func__, [&] {
    RETURN_IF_ERROR(CheckGiven(context, "context"));
    RETURN_IF_ERROR(CheckGiven(attr, "attr"));
    *attr = {};
    if (!IsOurs(context)) return absl::OkStatus();
    const verbs::Context& owner = verbs::Context::Of(context);
    RETURN_IF_ERROR(owner.CheckOwned());
    const mrc::Capabilities own = owner.device().Lock()->mrc_defaults().local;
    *attr = {.mrc_protocol_version = MRC_PROTOCOL_VERSION_1,
             .wimm_attr = {kMaxImmediates, kMaxImmediates},
             .mpr_attr = {.max_mpr = mrc::Capabilities::kMaxMpr, .mpr_resolution = 1},
             .qp_attr = {.max_qp_hint = INT32_MAX}};
    if (own.trim_nacks) attr->cap |= MRC_DEVICE_CAP_TRIM_NACK;
    if (own.dynamic_mpr) attr->cap |= MRC_DEVICE_CAP_DYNAMIC_MPR;
    if (own.service_time) attr->cap |= MRC_DEVICE_CAP_SVC_TIME;
    return absl::OkStatus();
  });
}

int mrc_query_device_ex(ibv_context* context, mrc_context* /*mcontext*/, mrc_device_attr* attr,
                        int* supported) {
  return mrc_query_device(context, attr, supported);
}

mrc_context* mrc_create_context(ibv_context* vcontext, mrc_context_attr* context_attr) {
  if (!IsOurs(vcontext)) {
    verbs::Refuse(__func__, EOPNOTSUPP, "the verbs context is not one of spraynic's");
    return nullptr;
  }
  verbs::Context& parent = verbs::Context::Of(vcontext);
  return parent.Create<mrc_context>(__func__, [&]() -> verbs::Made<mrc_context> {
    uint32_t version = context_attr == nullptr ? 0 : context_attr->mrc_api_version_used;
    if (version == static_cast<uint32_t>(MRC_API_VER_LATEST)) version = 0;
    if (version > MRC_API_CURRENT_VERSION) {
      return absl::UnimplementedError("the program needs a later MRC API than 1.0.1");
    }
    ASSIGN_OR_RETURN(auto events, verbs::EventQueue::Create());
    return std::make_unique<mrc_context>(parent, std::move(events), version);
  });
}

int mrc_destroy_context(mrc_context* mrc_ctx) {
  if (mrc_ctx->verbs.inherited()) return 0;
  mrc_ctx->DestroyMembers();
  return mrc_ctx->verbs.Destroy(*mrc_ctx) == 0 ? 0 : -1;
}

int mrc_get_async_event(mrc_context* mrc_ctx, mrc_async_event* event) {
  if (Report(__func__, mrc_ctx->verbs.CheckOwned()) != 0) return -1;
  // The API has no descriptor of its own on which a program could ask not to block.
  verbs::EventQueue& queue = *mrc_ctx->async_events;
  if ((fcntl(mrc_ctx->verbs.context.async_fd, F_GETFL) & O_NONBLOCK) != 0) {
    fcntl(queue.fd(), F_SETFL, O_NONBLOCK);
  }
  const std::optional<ibv_async_event> taken = queue.Take();
  if (!taken) return -1;
  event->event_type = taken->event_type;
  if (taken->event_type == IBV_EVENT_CQ_ERR) {
    event->element.cq = &mrc_cq::Of(taken->element.cq);
  } else {
    event->element.qp = static_cast<mrc_qp*>(taken->element.qp->qp_context);
  }
  return 0;
}

void mrc_ack_async_event(mrc_async_event* event) {
  verbs::EventSource& source = event->event_type == IBV_EVENT_CQ_ERR
                                   ? event->element.cq->async_events()
                                   : event->element.qp->verbs_qp().async_events();
  source.Acknowledge(1);
}

int spraynic_mrc_async_fd(mrc_context* context) { return context->async_events->fd(); }

}  // extern "C"

}  // namespace spraynic::libmrc
