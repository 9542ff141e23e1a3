// The parts of TSS that need OpenSSL. libcrypto is not loaded until LoadCrypto is called.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "lib/tss/keys.h"
#include "lib/uet/protection.h"

namespace spraynic::tss {

// For a capture: it opens packets of either direction, however often they appear.
class Observer {
 public:
  virtual ~Observer() = default;

  // The PDS header and all after it, valid until the next call. Nothing unless it is authentic.
  virtual std::optional<Bytes> Open(const Envelope& envelope) = 0;
};

class Crypto {
 public:
  using RandomSource = std::function<uint64_t()>;

  // For one NIC. Only `random` keeps its nonces apart from those of others with the same keys.
  virtual std::unique_ptr<uet::Protection> Protect(std::shared_ptr<const Keyring> keyring,
                                                   RandomSource random) const = 0;

  virtual std::unique_ptr<Observer> Observe(const KeySet& keys) const = 0;

  // What a server with `key` shares with the client at `address`.
  virtual std::optional<Key> ClientKey(const Key& key, const IpAddress& address) const = 0;

 protected:
  ~Crypto() = default;
};

// The result lasts as long as the process.
absl::StatusOr<const Crypto*> LoadCrypto();

}  // namespace spraynic::tss
