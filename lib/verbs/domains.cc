#include "lib/verbs/domains.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <tuple>

#include "lib/verbs/operations.h"

namespace spraynic::verbs {
namespace {

// Contexts share the device, so domains of both kinds are numbered across all of them.
std::atomic<Domain> last_domain{0};

// A promise that lets a provider drop its locks. The NIC's own is still needed, for the helper.
class ThreadDomain : public ibv_td, public Resource {
 public:
  explicit ThreadDomain(ibv_context* owner) : ibv_td{.context = owner} {}
};

absl::StatusOr<std::shared_ptr<XrcDomain>> DomainOfFile(Device& device, int fd, int open_flags) {
  // The device is in the key because a forked child inherits its parent's entries, and
  // because each queue has domains of its own.
  using Key = std::tuple<const Device*, dev_t, ino_t>;
  static auto& domains = *new absl::flat_hash_map<Key, std::weak_ptr<XrcDomain>>;
  static std::mutex mutex;

  struct stat file{};
  if (fstat(fd, &file) != 0) return absl::InvalidArgumentError("fd is not an open file");
  const std::lock_guard lock(mutex);
  absl::erase_if(domains, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<XrcDomain>& known = domains[{&device, file.st_dev, file.st_ino}];
  if (std::shared_ptr<XrcDomain> domain = known.lock()) {
    if ((open_flags & O_EXCL) == 0) return domain;
    return absl::InvalidArgumentError("the file has an XRC domain, and O_EXCL was given");
  }
  if ((open_flags & O_CREAT) == 0) {
    return absl::InvalidArgumentError(
        "the file has no XRC domain in this process, and O_CREAT was not given");
  }
  auto domain = std::make_shared<XrcDomain>(fd);
  known = domain;
  return domain;
}

}  // namespace

Pd::Pd(ibv_context* owner) : ibv_pd{.context = owner, .handle = ++last_domain} {}

Pd::Pd(Pd& base, Resource* thread_domain)
    : ibv_pd{.context = base.context, .handle = base.handle},
      base_use_(&base),
      thread_domain_use_(thread_domain) {}

XrcDomain::XrcDomain(int file) : number(++last_domain), fd(fcntl(file, F_DUPFD_CLOEXEC, 0)) {}

XrcDomain::~XrcDomain() {
  if (fd >= 0) close(fd);
}

ibv_td* AllocateThreadDomain(ibv_context* context, ibv_td_init_attr* request) {
  return Context::Of(context).Create<ThreadDomain>("ibv_alloc_td", [&]() -> Made<ThreadDomain> {
    RETURN_IF_ERROR(CheckOffered("comp_mask", request->comp_mask, 0));
    return std::make_unique<ThreadDomain>(context);
  });
}

int FreeThreadDomain(ibv_td* td) {
  return Context::Of(td->context).Destroy(*static_cast<ThreadDomain*>(td));
}

// The allocators are for memory that a device shares with the program, and this one has none.
ibv_pd* AllocateParentDomain(ibv_context* context, ibv_parent_domain_init_attr* request) {
  return Context::Of(context).Create<Pd>("ibv_alloc_parent_domain", [&]() -> Made<Pd> {
    RETURN_IF_ERROR(CheckOffered(
        "comp_mask", request->comp_mask,
        IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT));
    RETURN_IF_ERROR(CheckMember("pd", request->pd, context));
    if (request->td != nullptr) RETURN_IF_ERROR(CheckMember("td", request->td, context));
    return std::make_unique<Pd>(Pd::Of(request->pd), static_cast<ThreadDomain*>(request->td));
  });
}

ibv_xrcd* OpenXrcd(ibv_context* context, ibv_xrcd_init_attr* request) {
  Context& owner = Context::Of(context);
  return owner.Create<Xrcd>("ibv_open_xrcd", [&]() -> Made<Xrcd> {
    if (request->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS)) {
      return absl::InvalidArgumentError("comp_mask must name fd and oflags");
    }
    if (request->fd == -1) return std::make_unique<Xrcd>(context, std::make_shared<XrcDomain>(-1));
    ASSIGN_OR_RETURN(std::shared_ptr<XrcDomain> domain,
                     DomainOfFile(owner.device(), request->fd, request->oflags));
    return std::make_unique<Xrcd>(context, std::move(domain));
  });
}

int CloseXrcd(ibv_xrcd* xrcd) { return Context::Of(xrcd->context).Destroy(Xrcd::Of(xrcd)); }

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return Context::Of(context).Create<Pd>(
      __func__, [&]() -> Made<Pd> { return std::make_unique<Pd>(context); });
}

int ibv_dealloc_pd(ibv_pd* pd) { return Context::Of(pd->context).Destroy(Pd::Of(pd)); }

}  // extern "C"

}  // namespace spraynic::verbs
