// The fabric, which needs no device.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>

#include "lib/provider/object.h"

namespace spraynic::provider {

class FiFabric : public Object<FiFabric, fid_fabric, FI_CLASS_FABRIC> {
 public:
  explicit FiFabric(uint32_t version);
};

}  // namespace spraynic::provider
