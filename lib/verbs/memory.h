// Protection domains and memory regions.
#pragma once

#include <infiniband/verbs.h>

#include "lib/rdma/memory_table.h"
#include "lib/verbs/context.h"

namespace spraynic::verbs {

class Pd : public ibv_pd, public Resource {
 public:
  static Pd& Of(ibv_pd* pd) { return *static_cast<Pd*>(pd); }

  explicit Pd(ibv_context* owner);

  Domain domain() const { return handle; }
};

}  // namespace spraynic::verbs
