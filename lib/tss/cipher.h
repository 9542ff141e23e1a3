// AES-256-GCM and TSS's key derivation, on OpenSSL.
#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "lib/tss/keys.h"

namespace spraynic::tss {

bool HasAlgorithms();

// The second letter of the label; the first is U.
enum class Label : char { kCluster = '1', kClientServer = '2' };

// What a derived key is for.
struct Derivation {
  bool operator==(const Derivation&) const = default;
  template <typename State>
  friend State AbslHashValue(State state, const Derivation& it) {
    return State::combine(std::move(state), it.party, uint64_t{it.epoch} << 32 | it.rekey);
  }

  IpAddress party;  // An SSI takes the form of an IPv4 address.
  uint32_t rekey = 0;
  uint16_t epoch = 0;
};

// NIST SP 800-108 in counter mode, over AES-256-CMAC. Nothing if OpenSSL fails.
std::optional<Key> Derive(const Key& key, Label label, const Derivation& derivation);

// Before the key's mask is applied.
struct Nonce {
  uint32_t source;
  uint64_t sequence;
};

class Cipher {
 public:
  // Nothing if OpenSSL fails.
  static std::optional<Cipher> Make(const Key& key);

  // Writes `first` and `second`, encrypted, and then the tag.
  bool Seal(Nonce nonce, Bytes authenticated, Bytes first, Bytes second, uint8_t* out);
  // `sealed` ends with the tag. On failure `out` holds rubbish.
  bool Open(Nonce nonce, Bytes authenticated, Bytes sealed, uint8_t* out);

 private:
  bool Begin(Nonce nonce, bool encrypt, const OSSL_PARAM* parameters, Bytes authenticated);
  bool Update(Bytes in, uint8_t* out);
  bool Finish();

  struct Free {
    void operator()(void* context) const;
  };

  std::unique_ptr<void, Free> context_;  // Freeing it wipes the key.
  Secret<uint8_t, kNonceSize> mask_;
};

}  // namespace spraynic::tss
