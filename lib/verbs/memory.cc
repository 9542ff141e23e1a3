#include "lib/verbs/memory.h"

#include <atomic>
#include <cerrno>

#include "absl/strings/str_format.h"
#include "lib/verbs/address_space.h"

// Macros in verbs.h, in front of the exported functions.
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace spraynic::verbs {
namespace {

constexpr unsigned kWriteAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                  IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
constexpr unsigned kKnownAccess = kWriteAccess | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ZERO_BASED |
                                  IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;

// Contexts share the device, so domains are numbered across all of them.
std::atomic<Domain> last_domain{0};

class Mr : public ibv_mr, public Resource {
 public:
  static absl::StatusOr<std::unique_ptr<Mr>> Register(Pd& domain, const MemoryRegion& region) {
    if ((region.access & IBV_ACCESS_ON_DEMAND) != 0) {
      return absl::UnimplementedError("the device has no on-demand paging");
    }
    if (const unsigned unknown = region.access & ~kKnownAccess; unknown != 0) {
      return absl::InvalidArgumentError(absl::StrFormat("unknown access flags %#x", unknown));
    }
    auto mr = std::make_unique<Mr>(domain, region);
    ASSIGN_OR_RETURN(mr->lkey, mr->device().Lock()->memory().Add(region));
    mr->rkey = mr->lkey;
    return mr;
  }

  Mr(Pd& domain, const MemoryRegion& region)
      : ibv_mr{.context = domain.context,
               .pd = &domain,
               .addr = region.data,
               .length = region.length},
        pd_use_(&domain) {}
  ~Mr() override { device().Lock()->memory().Remove(lkey).IgnoreError(); }

 private:
  Device& device() const { return Context::Of(context).device(); }

  const Use pd_use_;
};

}  // namespace

Pd::Pd(ibv_context* owner) : ibv_pd{.context = owner, .handle = ++last_domain} {}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return Context::Of(context).Create<Pd>(
      __func__, [&] { return absl::StatusOr<std::unique_ptr<Pd>>(std::make_unique<Pd>(context)); });
}

int ibv_dealloc_pd(ibv_pd* pd) { return Context::Of(pd->context).Destroy(Pd::Of(pd)); }

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  constexpr const char* kCall = "ibv_reg_mr";
  const bool write = (access & kWriteAccess) != 0;
  if ((access & IBV_ACCESS_ON_DEMAND) == 0 && !IsAccessible(addr, length, write)) {
    Refuse(kCall, EFAULT,
           write ? "the range is not all mapped and writable"
                 : "the range is not all mapped and readable");
    return nullptr;
  }
  const MemoryRegion region{.data = static_cast<uint8_t*>(addr),
                            .length = length,
                            .iova = (access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : iova,
                            .domain = Pd::Of(pd).domain(),
                            .access = access};
  return Context::Of(pd->context).Create<Mr>(kCall, [&] {
    return Mr::Register(Pd::Of(pd), region);
  });
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

int ibv_dereg_mr(ibv_mr* mr) { return Context::Of(mr->context).Destroy(*static_cast<Mr*>(mr)); }

}  // extern "C"

}  // namespace spraynic::verbs
