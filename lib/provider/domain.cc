#include "lib/provider/domain.h"

#include <atomic>

#include "lib/base/clock.h"
#include "lib/provider/endpoint.h"
#include "lib/provider/offer.h"
#include "lib/provider/region.h"
#include "lib/runtime/waking.h"

namespace spraynic::provider {
namespace {

// Verbs numbers its domains on the same device from 1.
std::atomic<Domain> next_number{1U << 31};

fi_ops_domain domain_operations = {
    .size = sizeof(fi_ops_domain),
    .av_open =
        [](fid_domain* domain, fi_av_attr* attributes, fid_av** av, void* context) {
          return FiAddressVector::Open(av, context, FiDomain::Of(domain), *attributes);
        },
    .cq_open =
        [](fid_domain* domain, fi_cq_attr* attributes, fid_cq** cq, void* context) {
          return FiCompletionQueue::Open(cq, context, FiDomain::Of(domain), *attributes);
        },
    .endpoint =
        [](fid_domain* domain, fi_info* info, fid_ep** ep, void* context) {
          if (info == nullptr || info->ep_attr == nullptr ||
              !IsOffered(*info, FiDomain::Of(domain).fabric().api_version)) {
            return Refuse("fi_endpoint", FI_EINVAL,
                          "that is not offered; pass what fi_getinfo gave");
          }
          return FiEndpoint::Open(ep, context, FiDomain::Of(domain), *info);
        },
    .scalable_ep = kUnsupported,
    .cntr_open =
        [](fid_domain* domain, fi_cntr_attr* attributes, fid_cntr** counter, void* context) {
          if (attributes->events != FI_CNTR_EVENTS_COMP) return -FI_ENOSYS;
          return FiCounter::Open(counter, context, FiDomain::Of(domain), attributes->wait_obj);
        },
    .poll_open = kUnsupported,
    .stx_ctx = kUnsupported,
    .srx_ctx = kUnsupported,
    .query_atomic = [](fid_domain* /*domain*/, fi_datatype type, fi_op op,
                       fi_atomic_attr* attributes,
                       uint64_t flags) { return QueryAtomic(type, op, flags, *attributes); },
    .query_collective = kUnsupported};

}  // namespace

std::optional<uint32_t> JobOf(const uint8_t* auth_key) {
  if (auth_key == nullptr) return std::nullopt;
  return uint32_t{auth_key[0]} << 16 | Load16(auth_key + 1);
}

FiDomain::FiDomain(FiFabric& fabric, const fi_info& info, ProcessDevice::Handle device)
    : fabric_(fabric.Hold()),
      device_(std::move(device)),
      number_(next_number++),
      job_(info.domain_attr != nullptr ? JobOf(info.domain_attr->auth_key) : std::nullopt),
      uses_addresses_(info.domain_attr != nullptr &&
                      (info.domain_attr->mr_mode & (FI_MR_BASIC | FI_MR_VIRT_ADDR)) != 0) {
  ops = &domain_operations;
  mr = &region_operations;
}

int FiDomain::Bind(fid_t other, uint64_t flags) {
  const FiEventQueue* events = FiEventQueue::As(other);
  if (events == nullptr) return -FI_EINVAL;
  if ((flags & FI_REG_MR) != 0) registration_events_ = events->Hold();
  return 0;
}

ssize_t FiDomain::Poll(absl::FunctionRef<bool()> enough,
                       absl::FunctionRef<ssize_t()> attempt) const {
  if (inherited()) return -FI_EOPBADSTATE;
  return Guarded([&] {
    const Uncancellable uncancellable;
    ssize_t result = 0;
    device().Collect(enough, [&] { return (result = attempt()) != -FI_EAGAIN; });
    return result;
  });
}

bool FiDomain::CatchEarly() const {
  const Uncancellable uncancellable;
  const auto woken = [before = Waking::count()] { return Waking::count() != before; };
  return Guarded([&] { return device().CatchEarly(early_, woken) ? -FI_EAGAIN : 0; }) != 0;
}

ssize_t FiDomain::Await(Wakeup& wakeup, int timeout, absl::FunctionRef<ssize_t()> attempt) const {
  const Nanos deadline = DeadlineAfter(timeout);
  const auto never = [] { return false; };
  ssize_t result = Poll(never, attempt);
  if (result != -FI_EAGAIN || timeout == 0) return result;
  result = Guarded([&] {
    const Uncancellable uncancellable;
    device().CatchEvent([&] { return (result = attempt()) != -FI_EAGAIN; });
    return result;
  });
  while (result == -FI_EAGAIN) {
    const bool late = MonotonicNow() >= deadline;
    uint64_t ticket = 0;
    result = Poll(never, [&] {
      ticket = wakeup.Arm();
      return attempt();
    });
    if (result != -FI_EAGAIN || late) break;
    device().HandOver();
    wakeup.Wait(ticket, deadline);
  }
  return result;
}

}  // namespace spraynic::provider
