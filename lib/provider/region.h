// Memory regions. Only memory that peers reach needs one.
#pragma once

#include <rdma/fi_domain.h>

namespace spraynic::provider {

extern fi_ops_mr region_operations;

}  // namespace spraynic::provider
