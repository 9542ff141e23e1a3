// Memory regions and memory windows.
#include <cerrno>
#include <optional>
#include <span>

#include "absl/strings/str_format.h"
#include "lib/verbs/address_space.h"
#include "lib/verbs/domains.h"
#include "lib/verbs/operations.h"

// Macros in verbs.h, in front of the exported functions.
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace spraynic::verbs {
namespace {

constexpr Pager kPager{FaultIn, CopyIfMapped};

constexpr unsigned kWriteAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr unsigned kKnownAccess = kWriteAccess | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND |
                                  IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
                                  IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;

MemoryRegion RegionOf(ibv_pd* pd, void* start, size_t length, uint64_t iova, unsigned access) {
  return {.data = static_cast<uint8_t*>(start),
          .length = length,
          .iova = (access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : iova,
          .domain = Pd::Of(pd).domain(),
          .access = access,
          .pager = (access & IBV_ACCESS_ON_DEMAND) != 0 ? &kPager : nullptr};
}

// 0 or an errno value.
int CheckRegion(const char* call, const MemoryRegion& region) {
  if (const unsigned unknown = region.access & ~kKnownAccess; unknown != 0) {
    return Refuse(call, EINVAL, absl::StrFormat("unknown access flags %#x", unknown));
  }
  const bool write = (region.access & kWriteAccess) != 0;
  if (region.pager != nullptr || IsAccessible(region.data, region.length, write)) return 0;
  return Refuse(call, EFAULT,
                write ? "the range is not all mapped and writable"
                      : "the range is not all mapped and readable");
}

class Mr : public ibv_mr, public Resource {
 public:
  static Mr& Of(ibv_mr* mr) { return *static_cast<Mr*>(mr); }

  static Made<Mr> Register(ibv_pd* domain, const MemoryRegion& region) {
    auto mr = std::make_unique<Mr>(domain->context);
    ASSIGN_OR_RETURN(mr->lkey, mr->owner().device().Lock()->memory().Add(region));
    mr->rkey = mr->lkey;
    mr->Describe(domain, region);
    return mr;
  }

  explicit Mr(ibv_context* owner) : ibv_mr{.context = owner} {}

  const MemoryRegion& region() const { return region_; }

  // The keys stay as they were.
  absl::Status Reregister(ibv_pd* domain, const MemoryRegion& region) {
    RETURN_IF_ERROR(owner().CheckOwned());
    RETURN_IF_ERROR(CheckMember("pd", domain, context));
    RETURN_IF_ERROR(owner().device().Lock()->memory().Replace(lkey, region));
    Describe(domain, region);
    return absl::OkStatus();
  }

 private:
  Context& owner() const { return Context::Of(context); }
  bool Release() override { return owner().device().Lock()->memory().Remove(lkey).ok(); }

  void Describe(ibv_pd* domain, const MemoryRegion& region) {
    pd = domain;
    addr = region.data;
    length = region.length;
    region_ = region;
    pd_use_.emplace(&Pd::Of(domain));
  }

  MemoryRegion region_;
  std::optional<Use> pd_use_;
};

class Mw : public ibv_mw, public Resource {
 public:
  Mw(ibv_pd* domain, ibv_mw_type kind)
      : ibv_mw{.context = domain->context, .pd = domain, .type = kind}, pd_use_(&Pd::Of(domain)) {}

 private:
  bool Release() override {
    return Context::Of(context).device().Lock()->memory().Remove(rkey).ok();
  }

  const Use pd_use_;
};

}  // namespace

ibv_mw* AllocateWindow(ibv_pd* pd, ibv_mw_type type) {
  Context& owner = Context::Of(pd->context);
  return owner.Create<Mw>("ibv_alloc_mw", [&]() -> Made<Mw> {
    auto mw = std::make_unique<Mw>(pd, type);
    ASSIGN_OR_RETURN(mw->rkey,
                     owner.device().Lock()->memory().AddWindow(Pd::Of(pd).domain(), type));
    return mw;
  });
}

int BindWindow(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
  ibv_send_wr request{.wr_id = bind->wr_id,
                      .opcode = IBV_WR_BIND_MW,
                      .send_flags = bind->send_flags,
                      .bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info}};
  const int error = PostSend(qp, &request, nullptr);
  if (error == 0) mw->rkey = request.bind_mw.rkey;
  return error;
}

int FreeWindow(ibv_mw* mw) { return Context::Of(mw->context).Destroy(*static_cast<Mw*>(mw)); }

// Resolving a range of an on-demand region faults its pages in.
int AdviseMr(ibv_pd* pd, ibv_advise_mr_advice advice, uint32_t flags, ibv_sge* ranges,
             uint32_t count) {
  constexpr const char* kCall = "ibv_advise_mr";
  const Context& owner = Context::Of(pd->context);
  if (const int error = ErrnoOf(kCall, owner.CheckOwned())) return error;
  if ((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) != 0) return Refuse(kCall, EINVAL, "unknown flags");
  if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) {
    return Refuse(kCall, EOPNOTSUPP, "unknown advice");
  }
  // The device has no page tables of its own, to be filled with the pages that are present.
  if (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) return 0;
  const bool write = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
  const uint32_t access = IBV_ACCESS_ON_DEMAND | (write ? IBV_ACCESS_LOCAL_WRITE : 0);
  for (const ibv_sge& range : std::span(ranges, count)) {
    const uint8_t* start = owner.device().Lock()->memory().Resolve(
        range.lkey, Pd::Of(pd).domain(), range.addr, range.length, access);
    if (start == nullptr) {
      return Refuse(kCall, EFAULT, "a range is not mapped, or not in a suitable on-demand region");
    }
    if (range.length > kLargestFaultIn) Populate(start, range.length, write);
  }
  return 0;
}

extern "C" {

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  constexpr const char* kCall = "ibv_reg_mr";
  const MemoryRegion region = RegionOf(pd, addr, length, iova, access);
  if (CheckRegion(kCall, region) != 0) return nullptr;
  return Context::Of(pd->context).Create<Mr>(kCall, [&] { return Mr::Register(pd, region); });
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

// Every failure leaves the region as it was, which is what IBV_REREG_MR_ERR_INPUT promises.
int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, size_t length, int access) {
  const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
  if ((flags & IBV_REREG_MR_CHANGE_PD) == 0) pd = mr->pd;
  if (flags == 0 || (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) != 0 || pd == nullptr ||
      (moves && length == 0)) {
    Refuse(__func__, EINVAL, "the flags must name a change, and the arguments must supply it");
    return IBV_REREG_MR_ERR_INPUT;
  }
  const MemoryRegion& former = Mr::Of(mr).region();
  if ((flags & IBV_REREG_MR_CHANGE_ACCESS) == 0) access = former.access;
  const MemoryRegion region =
      moves ? RegionOf(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access)
            : RegionOf(pd, former.data, former.length, former.iova, access);
  const bool done = CheckRegion(__func__, region) == 0 &&
                    ErrnoOf(__func__, Mr::Of(mr).Reregister(pd, region)) == 0;
  return done ? 0 : IBV_REREG_MR_ERR_INPUT;
}

int ibv_dereg_mr(ibv_mr* mr) { return Context::Of(mr->context).Destroy(Mr::Of(mr)); }

}  // extern "C"

}  // namespace spraynic::verbs
