// Protection domains and XRC domains.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lib/rdma/memory_table.h"
#include "lib/verbs/context.h"

namespace spraynic::verbs {

class Qp;

class Pd : public ibv_pd, public Resource {
 public:
  static Pd& Of(ibv_pd* pd) { return *static_cast<Pd*>(pd); }

  explicit Pd(ibv_context* owner);
  // A parent domain: another name for `base`. `thread_domain` may be null.
  Pd(Pd& base, Resource* thread_domain);

  Domain domain() const { return handle; }

 private:
  const Use base_use_{nullptr};
  const Use thread_domain_use_{nullptr};
};

// All the handles to one QP. Only an XRC receive QP can have several. Guarded by the device.
using QpHandles = std::vector<Qp*>;

// What all openings of one XRC domain share.
struct XrcDomain {
  explicit XrcDomain(int file);
  XrcDomain(const XrcDomain&) = delete;
  XrcDomain& operator=(const XrcDomain&) = delete;
  ~XrcDomain();

  const Domain number;
  const int fd;  // Keeps the inode that names the domain from being reused. May be -1.
  absl::flat_hash_map<uint32_t, std::shared_ptr<QpHandles>> qps;  // Guarded by the device.
};

class Xrcd : public ibv_xrcd, public Resource {
 public:
  static Xrcd& Of(ibv_xrcd* xrcd) { return *static_cast<Xrcd*>(xrcd); }

  Xrcd(ibv_context* owner, std::shared_ptr<XrcDomain> domain)
      : ibv_xrcd{.context = owner}, domain_(std::move(domain)) {}

  XrcDomain& domain() const { return *domain_; }

 private:
  const std::shared_ptr<XrcDomain> domain_;
};

}  // namespace spraynic::verbs
