// TSS for a NIC, and for a reader of captures.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/tss/association.h"
#include "lib/tss/crypto.h"
#include "lib/tss/replay_filter.h"
#include "lib/wire/frame.h"

namespace spraynic::tss {

class PacketProtection final : public uet::Protection {
 public:
  PacketProtection(std::shared_ptr<const Keyring> keyring, Crypto::RandomSource random);

  void Seal(const uint8_t* ip, uint8_t* tss, Bytes headers, Bytes payload, uint8_t* out) override;
  std::optional<Counter> Open(const Envelope& envelope, Bytes& body) override;

 private:
  void FollowKeyring() {
    if (keyring_->version() != version_) [[unlikely]]
      TakeKeys();
  }
  void TakeKeys();
  void DrawIdentity();

  std::shared_ptr<const Keyring> keyring_;
  uint64_t version_ = 0;
  std::array<std::optional<Association>, 2> associations_;
  ReplayFilter replays_;  // It outlasts the keys, since one may return.
  Crypto::RandomSource random_;
  uet::TssHeader next_;  // Of the next packet to send.
  uint16_t epoch_mask_ = 0;
  alignas(64) std::array<uint8_t, kMaxFrameSize> opened_;
};

class PacketObserver final : public Observer {
 public:
  explicit PacketObserver(const KeySet& keys);

  std::optional<Bytes> Open(const Envelope& envelope) override;

 private:
  std::array<std::optional<Association>, 2> associations_;
  std::vector<uint8_t> opened_;
};

}  // namespace spraynic::tss
