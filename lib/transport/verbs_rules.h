// What InfiniBand's codes and QP attributes mean, whichever transport carries the QP.
#pragma once

#include <infiniband/verbs.h>

#include <bit>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "lib/base/nanos.h"
#include "lib/wire/address.h"
#include "lib/wire/infiniband.h"

namespace spraynic {

// The completion status for a NAK that ends the connection, and nothing for any other syndrome.
inline std::optional<ibv_wc_status> StatusOfNak(Syndrome syndrome) {
  switch (syndrome) {
    case Syndrome::kInvalidRequest:
      return IBV_WC_REM_INV_REQ_ERR;
    case Syndrome::kRemoteAccessError:
      return IBV_WC_REM_ACCESS_ERR;
    case Syndrome::kRemoteOperationError:
      return IBV_WC_REM_OP_ERR;
    default:
      return std::nullopt;
  }
}

// The event that tells a program that its own QP has sent such a NAK.
inline ibv_event_type EventOfNak(Syndrome syndrome) {
  if (syndrome == Syndrome::kInvalidRequest) return IBV_EVENT_QP_REQ_ERR;
  return syndrome == Syndrome::kRemoteAccessError ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_FATAL;
}

// The RNR timer codes, of five bits, run 10, 20, 30, 40, 60, 80, 120 µs and so on, and 0 is the
// longest.
constexpr Nanos NotReadyDelay(uint8_t timer) {
  const int code = (timer + 31) % 32 + 1;
  if (code == 1) return 10 * kMicrosecond;
  return (code % 2 == 0 ? 20 : 30) * kMicrosecond << (code / 2 - 1);
}

constexpr uint32_t BytesOf(ibv_mtu mtu) { return 128U << mtu; }

// For ports whose frames hold `max_payload` bytes.
constexpr ibv_mtu LargestPathMtu(uint32_t max_payload) {
  int mtu = IBV_MTU_4096;
  while (mtu > IBV_MTU_256 && BytesOf(static_cast<ibv_mtu>(mtu)) > max_payload) --mtu;
  return static_cast<ibv_mtu>(mtu);
}

inline absl::Status CheckRange(const char* what, uint32_t value, uint32_t least, uint32_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(what, " is ", value, ", and must be from ", least, " to ", most));
}

inline absl::Status CheckPathMtu(ibv_mtu mtu, uint32_t max_payload) {
  if (BytesOf(mtu) <= max_payload) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("a path MTU of ", BytesOf(mtu),
                                                 " does not fit the port, whose frames hold ",
                                                 max_payload, " bytes of payload"));
}

// How many packets carry a message. `mtu` is a power of two.
constexpr uint32_t PacketCount(uint32_t length, uint32_t mtu) {
  return length == 0 ? 1 : ((length - 1) >> std::countr_zero(mtu)) + 1;
}

// Whether a request that found no receive may be tried again, after `refusals` in a row.
inline bool MayRetryNotReady(const ibv_qp_attr& attributes, uint8_t& refusals) {
  constexpr uint8_t kUnlimited = 7;
  return attributes.rnr_retry == kUnlimited || refusals++ < attributes.rnr_retry;
}

inline IpAddress PeerOf(const ibv_qp_attr& attributes) {
  return IpAddress::FromV6(attributes.ah_attr.grh.dgid.raw);
}

}  // namespace spraynic
