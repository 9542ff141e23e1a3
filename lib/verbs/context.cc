#include "lib/verbs/context.h"

#include <cerrno>
#include <iterator>

#include "lib/verbs/operations.h"

namespace spraynic::verbs {

Context::Context(ibv_device& listed, ProcessDevice::Handle process_device,
                 std::shared_ptr<EventQueue> async_events)
    : verbs_context{.query_port = QueryPort,
                    .query_device_ex = QueryDevice,
                    .sz = sizeof(verbs_context),
                    .context = {.device = &listed,
                                .ops = {.poll_cq = PollCq,
                                        .req_notify_cq = ArmCq,
                                        .post_send = PostSend,
                                        .post_recv = PostReceive},
                                .cmd_fd = -1,
                                .async_fd = async_events->fd(),
                                .num_comp_vectors = 1,
                                .abi_compat = __VERBS_ABI_IS_EXTENDED}},
      process_device_(std::move(process_device)),
      async_events_(std::move(async_events)) {}

absl::StatusOr<ibv_context*> Context::Open(ibv_device& listed) {
  ASSIGN_OR_RETURN(std::shared_ptr<EventQueue> async_events, EventQueue::Create());
  ASSIGN_OR_RETURN(ProcessDevice::Handle process_device, ProcessDevice::Acquire());
  return &(new Context(listed, std::move(process_device), std::move(async_events)))->context;
}

Context::~Context() {
  closing_ = true;
  while (!resources_.empty()) resources_.erase(std::prev(resources_.end()));
}

absl::Status Context::InheritedError() {
  return absl::UnavailableError(
      "this context belongs to the parent process; open the device again after fork");
}

Resource* Context::Adopt(std::unique_ptr<Resource> resource) {
  const std::lock_guard lock(mutex_);
  resource->serial_ = ++last_serial_;
  return resources_.emplace(last_serial_, std::move(resource)).first->second.get();
}

int Context::Destroy(Resource& resource) {
  if (inherited()) return 0;
  if (resource.users_ != 0) return Fail(EBUSY);
  std::unique_lock lock(mutex_);
  const auto doomed = resources_.extract(resource.serial_);
  lock.unlock();  // Its destructor may wait for the program.
  return 0;
}

void Context::Retire(EventSource& source, EventQueue& queue) const {
  queue.Discard(source);
  if (!closing_) source.AwaitAcknowledgements();
}

}  // namespace spraynic::verbs

using spraynic::verbs::Context;

ibv_context* ibv_open_device(ibv_device* device) {
  return spraynic::verbs::PointerOrErrno(__func__, [&] { return Context::Open(*device); });
}

int ibv_close_device(ibv_context* context) {
  if (!Context::Of(context).inherited()) delete &Context::Of(context);
  return 0;
}
