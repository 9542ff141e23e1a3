// The keys of a secure domain, and how a NIC learns that they have changed.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <optional>

#include "lib/wire/address.h"

namespace spraynic::tss {

// Bytes that are wiped when they go.
template <typename Byte, size_t kSize>
struct Secret : std::array<Byte, kSize> {
  Secret() : std::array<Byte, kSize>{} {}
  Secret(const Secret&) = default;
  Secret& operator=(const Secret&) = default;
  ~Secret() { explicit_bzero(this->data(), kSize); }
};

inline constexpr size_t kAesKeySize = 32, kNonceSize = 12;
// An AES-256 key, and then the mask that its nonces are XORed with.
using Key = Secret<uint8_t, kAesKeySize + kNonceSize>;

enum class Mode : uint8_t {
  kDirect,   // Packets use the domain's key as it is.
  kCluster,  // Each sender uses keys derived from it.
  kServer,   // Packets to and from a client use a key derived for that client's address.
  kClient,   // The other end of that, which holds only its own key.
};

struct Domain {
  static constexpr uint32_t kLeastRekeyShift = 4, kMostRekeyShift = 48;
  bool operator==(const Domain&) const = default;

  Mode mode = Mode::kCluster;
  uint32_t id = 1;
  // A cluster's sender derives a new key every 2^rekey_shift packets. The default keeps one key
  // to 2^32 blocks, within TLS 1.3's limit for AES-GCM (RFC 8446 §5.5).
  uint32_t rekey_shift = 24;
  IpAddress client;  // With kClient, whose keys these are.
};

struct KeySet {
  bool operator==(const KeySet&) const = default;

  Domain domain;
  std::array<std::optional<Key>, 2> keys;  // By the header's `an` bit. Both are accepted.
  uint8_t sending = 0;                     // That key is there.
};

// The keys in force. One thread may set them while others use them.
class Keyring {
 public:
  explicit Keyring(const KeySet& keys) : keys_(keys) {}

  // Never 0, and different after every change. Cheap enough to ask for each packet.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }

  KeySet Get() const {
    const std::lock_guard lock(mutex_);
    return keys_;
  }

  void Set(const KeySet& keys) {
    const std::lock_guard lock(mutex_);
    if (keys == keys_) return;
    keys_ = keys;
    ++version_;
  }

 private:
  std::atomic<uint64_t> version_ = 1;
  mutable std::mutex mutex_;
  KeySet keys_;
};

}  // namespace spraynic::tss
