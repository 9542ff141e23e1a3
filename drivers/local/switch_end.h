// A switch's end of a wired fabric: it exchanges whole frames with every program attached to it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "drivers/local/membership_watch.h"

namespace spraynic {

class SwitchEnd {
 public:
  // Makes the fabric, or takes up the programs that an earlier switch left attached to it.
  static absl::StatusOr<std::unique_ptr<SwitchEnd>> Open(absl::string_view name,
                                                         const FabricConfig& config,
                                                         const SwitchWiring& wiring);
  // The fabric goes too, unless programs are attached.
  ~SwitchEnd();

  LocalFabric& fabric() const { return *fabric_; }

  // As the methods of Driver. The frames may be edited where they lie.
  size_t Receive(std::span<RxFrame> frames, Nanos now) {
    watch_.Follow(*fabric_, outbox_, inbox_, now);
    return inbox_.Receive(frames, now);
  }
  void Release() { inbox_.Release(); }
  void Flush() { outbox_.Flush(); }
  static uint32_t SenderOf(const RxFrame& frame);

  struct Sent {
    bool delivered = false;
    std::optional<NextHop> full;  // A program that can take no more for now.
  };
  // Copies the frame to the program of `host` that owns its QP, or else to all of them.
  Sent Send(uint32_t host, uint8_t plane, Bytes frame, Nanos now);
  bool HasRoom(NextHop program, Nanos now) { return outbox_.RoomFor(program, now) != 0; }

 private:
  explicit SwitchEnd(std::unique_ptr<LocalFabric> fabric);

  std::unique_ptr<LocalFabric> fabric_;
  Outbox outbox_;
  Inbox inbox_;
  MembershipWatch watch_;
};

}  // namespace spraynic
