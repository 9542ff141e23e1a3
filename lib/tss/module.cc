#include "drivers/module.h"

#include "lib/tss/cipher.h"
#include "lib/tss/crypto.h"
#include "lib/tss/packet_protection.h"

namespace spraynic::tss {
namespace {

class OpenSslCrypto final : public Crypto {
 public:
  std::unique_ptr<uet::Protection> Protect(std::shared_ptr<const Keyring> keyring,
                                           RandomSource random) const override {
    return std::make_unique<PacketProtection>(std::move(keyring), std::move(random));
  }

  std::unique_ptr<Observer> Observe(const KeySet& keys) const override {
    return std::make_unique<PacketObserver>(keys);
  }

  std::optional<Key> ClientKey(const Key& key, const IpAddress& address) const override {
    return Derive(key, Label::kClientServer, {.party = address});
  }
};

absl::StatusOr<const Crypto*> Start() {
  static constinit OpenSslCrypto crypto;
  if (HasAlgorithms()) return &crypto;
  return absl::FailedPreconditionError(
      "OpenSSL offers no AES-256-GCM or no CMAC; check its configuration with `openssl list "
      "-providers`");
}

}  // namespace

SPRAYNIC_MODULE_ENTRY(Start);

}  // namespace spraynic::tss
