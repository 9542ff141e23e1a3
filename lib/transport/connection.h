// What a NIC asks of the transport of one QP. Packets come in through each transport's own method.
#pragma once

#include <infiniband/verbs.h>

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "lib/transport/connection_status.h"
#include "lib/transport/ev_set.h"
#include "lib/transport/task.h"
#include "lib/wire/infiniband.h"

namespace spraynic {

// Made when the QP becomes ready to receive. It reads the QP's attributes, and reports trouble,
// through its WorkQueues.
class Connection : public Task {
 public:
  // The QP has become ready to send.
  virtual void StartSending() = 0;
  // It has entered the error state: nothing more is sent, placed or completed.
  virtual void Stop() = 0;
  // It is about to be destroyed.
  virtual void TakeLeave() {}
  // It may have a request that it could not begin before. Not called while queued().
  virtual void OnRequests() {}

  // These two change nothing. A QP has paths only if it sprays, and only while it can send.
  virtual ConnectionStatus Status() const { return {}; }
  virtual std::optional<SprayedPaths> Paths() const { return std::nullopt; }
  // If its transport forgets the paths of an idle QP, it keeps them from now on.
  virtual void KeepPaths() {}
  // For an EV of the kept paths. False, with no change, if that would leave none allowed.
  virtual bool SetDenied(Ev /*ev*/, bool /*denied*/) { return false; }
  virtual std::unique_ptr<PathProbe> Probe(Ev /*ev*/, Nanos /*now*/) { return nullptr; }
};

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

inline constexpr uint8_t kUnlimitedRnrRetries = 7;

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

}  // namespace spraynic
