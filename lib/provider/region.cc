#include "lib/provider/region.h"

#include "include/spraynic/fi_ext_spraynic.h"
#include "lib/provider/completions.h"
#include "lib/uet/resource.h"

namespace spraynic::provider {
namespace {

constexpr char kCall[] = "fi_mr_reg";

class FiRegion : public Object<FiRegion, fid_mr, FI_CLASS_MR> {
 public:
  FiRegion(FiDomain& domain, const MemoryRegion& region)
      : domain_(domain.Hold()), region_(region) {}
  ~FiRegion() {
    if (key == 0) return;
    domain_->Locked([&](const Device::Access& nic) {
      domain_->region_counters().erase(key);
      return nic->memory().Remove(static_cast<uint32_t>(key)).raw_code();
    });
  }

  int Start() {
    return domain_->Locked([&](const Device::Access& nic) {
      const absl::StatusOr<uint32_t> added = nic->memory().Add(region_);
      if (!added.ok()) return -verbs::Refuse(kCall, added.status());
      key = *added | (idempotent() ? uet::kIdempotentKey : 0);
      return 0;
    });
  }

  int Bind(fid_t other, uint64_t flags) {
    if (other->fclass == FI_CLASS_EP) return 0;  // Every endpoint of the domain reaches it already.
    const FiCounter* counter = FiCounter::As(other);
    if (counter == nullptr || &counter->domain() != domain_.get() || flags != FI_REMOTE_WRITE) {
      return Refuse("fi_mr_bind", FI_EINVAL, "give a counter of the domain, and FI_REMOTE_WRITE");
    }
    if (idempotent()) {
      return Refuse("fi_mr_bind", FI_EINVAL,
                    "writes to an idempotent-safe region cannot be counted, since they may repeat");
    }
    return domain_->Locked([&](const Device::Access& /*nic*/) {
      return domain_->region_counters().try_emplace(key, counter->Hold()).second ? 0 : -FI_EALREADY;
    });
  }

  static int Control(int command, void* /*argument*/) {
    return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
  }

 private:
  bool idempotent() const { return (region_.access & uet::kAccessIdempotent) != 0; }

  const std::shared_ptr<FiDomain> domain_;
  const MemoryRegion region_;
};

uint32_t RightsOf(uint64_t access, uint64_t flags) {
  constexpr uint32_t kChanges =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  return ((access & FI_REMOTE_READ) != 0 ? IBV_ACCESS_REMOTE_READ : 0) |
         ((access & FI_REMOTE_WRITE) != 0 ? kChanges : 0) |
         ((flags & FI_SPRAYNIC_IDEMPOTENT_SAFE) != 0 ? uet::kAccessIdempotent : 0);
}

int RegisterVector(fid_t object, const iovec* pieces, size_t count, uint64_t access,
                   uint64_t offset, uint64_t /*requested_key*/, uint64_t flags, fid_mr** out,
                   void* context) {
  FiDomain& domain = FiDomain::Of(object);
  if (count != 1 || offset != 0 || (pieces->iov_base == nullptr && pieces->iov_len != 0)) {
    return Refuse(kCall, FI_EINVAL, "a region is one piece of memory, with an offset of 0");
  }
  if ((flags & ~(FI_RMA_EVENT | FI_SPRAYNIC_IDEMPOTENT_SAFE)) != 0) return -FI_EBADFLAGS;
  auto* start = static_cast<uint8_t*>(pieces->iov_base);
  const int error = FiRegion::Open(
      out, context, domain,
      MemoryRegion{.data = start,
                   .length = pieces->iov_len,
                   .iova = domain.uses_addresses() ? reinterpret_cast<uintptr_t>(start) : 0,
                   .domain = domain.number(),
                   .access = RightsOf(access, flags)});
  if (error != 0 || domain.registration_events() == nullptr) return error;
  return Guarded([&] {
    domain.registration_events()->Push(FI_MR_COMPLETE, {.fid = &(*out)->fid, .context = context});
    return 0;
  });
}

int Register(fid_t domain, const void* start, size_t size, uint64_t access, uint64_t offset,
             uint64_t requested_key, uint64_t flags, fid_mr** out, void* context) {
  const iovec piece{const_cast<void*>(start), size};
  return RegisterVector(domain, &piece, 1, access, offset, requested_key, flags, out, context);
}

int RegisterWithAttributes(fid_t domain, const fi_mr_attr* attributes, uint64_t flags,
                           fid_mr** out) {
  const uint32_t version = FiDomain::Of(domain).fabric().api_version;
  if (version >= FI_VERSION(1, 5) && attributes->auth_key_size != 0) {
    return Refuse(kCall, FI_EINVAL, "a region has no auth_key; give it to the domain or endpoint");
  }
  return RegisterVector(domain, attributes->mr_iov, attributes->iov_count, attributes->access,
                        attributes->offset, attributes->requested_key, flags, out,
                        attributes->context);
}

}  // namespace

fi_ops_mr region_operations = {.size = sizeof(fi_ops_mr),
                               .reg = Register,
                               .regv = RegisterVector,
                               .regattr = RegisterWithAttributes};

}  // namespace spraynic::provider
