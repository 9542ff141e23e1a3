// The offers as fi_getinfo hands them to a program.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>

namespace spraynic::provider {

// The provider's part of fi_getinfo. Opens no device.
int GetInfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fi_info** info);

}  // namespace spraynic::provider
