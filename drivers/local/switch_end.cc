#include "drivers/local/switch_end.h"

#include <cstring>
#include <string>
#include <utility>

#include "lib/base/status.h"
#include "lib/wire/roce_packet.h"
#include "lib/wire/uet_packet.h"

namespace spraynic {
namespace {

// MRC's BTH has the QP number where RoCEv2's does. Only a program knows what it has put on another
// UDP port.
uint32_t ShareFor(const Envelope& envelope) {
  if (envelope.destination.is_multicast()) return kEveryShare;
  if (uet::IsUet(envelope, uet::kDefaultUdpPort)) {
    const std::optional<uint32_t> owner = uet::OwnerOf(envelope);
    return owner ? ShareOf(*owner) : kEveryShare;
  }
  if (envelope.destination_port != kDefaultUdpPort ||
      envelope.udp_payload.size() < roce::Bth::kSize) {
    return kEveryShare;
  }
  return ShareOf(roce::Bth::Read(envelope.udp_payload.data()).qpn);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SwitchEnd>> SwitchEnd::Open(absl::string_view name,
                                                           const FabricConfig& config,
                                                           const SwitchWiring& wiring) {
  ASSIGN_OR_RETURN(std::unique_ptr<LocalFabric> fabric,
                   LocalFabric::JoinAsSwitch(name, config, wiring));
  return std::unique_ptr<SwitchEnd>(new SwitchEnd(std::move(fabric)));
}

SwitchEnd::SwitchEnd(std::unique_ptr<LocalFabric> fabric)
    : fabric_(std::move(fabric)),
      outbox_(*fabric_, fabric_->own_counters().fabric),
      inbox_(*fabric_, fabric_->own_counters().fabric) {}

SwitchEnd::~SwitchEnd() {
  const std::string name = fabric_->name();
  fabric_.reset();
  LocalFabric::Delete(name).IgnoreError();
}

uint32_t SwitchEnd::SenderOf(const RxFrame& frame) {
  return HostOfMac(&frame.bytes[ethernet::kSource]);
}

SwitchEnd::Sent SwitchEnd::Send(uint32_t host, uint8_t plane, Bytes frame, Nanos now) {
  Sent sent;
  Envelope envelope;
  if (ParseEnvelope(frame, envelope) != ParseResult::kOk) return sent;
  const auto copy_to = [&](uint32_t share) {
    const NextHop program = HopTo(host, share);
    const Ring::Entry entry{
        .arrival = now, .size = static_cast<uint16_t>(frame.size()), .port = plane};
    uint8_t* place = outbox_.Append(program, entry, 0);
    if (place == nullptr) return;
    std::memcpy(place, frame.data(), frame.size());
    WriteHostMac(place + ethernet::kDestination, host, plane);
    WriteHostMac(place + ethernet::kSource, kSwitchHost, plane);
    sent.delivered = true;
    if (!HasRoom(program, now)) sent.full = program;
  };
  if (const uint32_t share = ShareFor(envelope); share != kEveryShare) {
    copy_to(share);
  } else {
    for (const Member& each : outbox_.MembersBehind(HopTo(host, share))) copy_to(each.share);
  }
  return sent;
}

}  // namespace spraynic
