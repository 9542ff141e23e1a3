// What the provider offers, and how that is fitted to a program's hints.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>

namespace spraynic::provider {

inline constexpr char kProviderName[] = "spraynic";
inline constexpr char kFabricName[] = "uet";
inline constexpr char kDomainName[] = "spray0";

inline constexpr uint64_t kMessageCaps = FI_MSG | FI_TAGGED;
inline constexpr uint64_t kAccessCaps = FI_RMA | FI_ATOMIC;
inline constexpr uint64_t kTransmitFlags = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE |
                                           FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE |
                                           FI_MATCH_COMPLETE;
inline constexpr uint64_t kReceiveFlags = FI_COMPLETION | FI_MULTI_RECV;

// With the directions that capabilities imply when they name none.
uint64_t WithDirections(uint64_t caps);

// Whether the description is of an endpoint that exists here.
bool IsOffered(const fi_info& info, uint32_t version);

// The provider's part of fi_getinfo. Opens no device.
int GetInfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fi_info** info);

}  // namespace spraynic::provider
