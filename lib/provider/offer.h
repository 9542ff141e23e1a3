// What the provider offers, and how that is fitted to a program's hints.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>
#include <optional>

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

// An fi_info by value, in which whatever is missing is zero.
struct Description {
  static Description Of(const fi_info* info) {
    const auto value = []<typename T>(const T* part) { return part != nullptr ? *part : T{}; };
    const fi_info top = value(info);
    return {top,
            value(top.tx_attr),
            value(top.rx_attr),
            value(top.ep_attr),
            value(top.domain_attr),
            value(top.fabric_attr)};
  }
  uint64_t caps() const { return info.caps | tx.caps | rx.caps; }

  fi_info info;
  fi_tx_attr tx;
  fi_rx_attr rx;
  fi_ep_attr ep;
  fi_domain_attr domain;
  fi_fabric_attr fabric;
};

// With the directions that capabilities imply when they name none.
uint64_t WithDirections(uint64_t caps);

// Whether the description is of an endpoint that exists here.
bool IsOffered(const fi_info& info, uint32_t version);

// Nothing if that type of endpoint cannot meet the hints, which may be null. It has no pointers.
std::optional<Description> OfferFor(fi_ep_type type, const fi_info* hints, uint32_t version);

}  // namespace spraynic::provider
