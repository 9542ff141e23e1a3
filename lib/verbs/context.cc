#include "lib/verbs/context.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "lib/verbs/operations.h"

namespace spraynic::verbs {

Context::Context(ibv_device& listed, ProcessDevice::Handle process_device,
                 std::shared_ptr<EventQueue> async_events)
    : verbs_context{.query_port = QueryPort,
                    .advise_mr = AdviseMr,
                    .alloc_parent_domain = AllocateParentDomain,
                    .dealloc_td = FreeThreadDomain,
                    .alloc_td = AllocateThreadDomain,
                    .create_cq_ex = CreateCq,
                    .query_device_ex = QueryDevice,
                    .open_qp = OpenQp,
                    .create_qp_ex = CreateQp,
                    .get_srq_num = GetSrqNumber,
                    .create_srq_ex = CreateSrq,
                    .open_xrcd = OpenXrcd,
                    .close_xrcd = CloseXrcd,
                    .sz = sizeof(verbs_context),
                    .context = {.device = &listed,
                                .ops = {.alloc_mw = AllocateWindow,
                                        .bind_mw = BindWindow,
                                        .dealloc_mw = FreeWindow,
                                        .poll_cq = PollCq,
                                        .req_notify_cq = ArmCq,
                                        .post_srq_recv = PostSharedReceive,
                                        .post_send = PostSend,
                                        .post_recv = PostReceive},
                                // It takes no commands, but programs expect to be able to copy it.
                                .cmd_fd = memfd_create(listed.name, MFD_CLOEXEC),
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
  // Each round frees what the last one's resources were using.
  while (!resources_.empty()) {
    absl::erase_if(resources_, [](const auto& resource) { return resource->ReleaseIfUnused(); });
  }
  close(context.cmd_fd);
}

absl::Status Context::InheritedError() {
  return absl::UnavailableError(
      "this context belongs to the parent process; open the device again after fork");
}

Resource* Context::Adopt(std::unique_ptr<Resource> resource) {
  const std::lock_guard lock(mutex_);
  return resources_.insert(std::move(resource)).first->get();
}

int Context::Destroy(Resource& resource) {
  if (inherited()) return 0;
  if (!resource.ReleaseIfUnused()) return Fail(EBUSY);
  std::unique_lock lock(mutex_);
  const auto doomed = resources_.extract(&resource);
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
