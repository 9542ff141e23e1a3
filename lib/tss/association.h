// One of a domain's two keys, with the keys that have been derived from it.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/tss/cipher.h"
#include "lib/tss/recent.h"
#include "lib/wire/uet_tss.h"

namespace spraynic::tss {

// What a packet shows in the clear.
struct ClearPart {
  // Without an SSI, the IPv4 source address stands in for it.
  uint32_t source_id() const { return header.source.value_or(source.low32()); }

  uet::TssHeader header;
  IpAddress source;
  IpAddress client;     // Of a server: the address at the other end.
  Bytes authenticated;  // From the IP source address to the end of the TSS header.
};

class Association {
 public:
  Association(const Domain& domain, const Key& key);

  bool Is(const Domain& domain, const Key& key) const { return domain == domain_ && key == key_; }

  // Tells its key from others, and gives nothing of it away.
  uint64_t fingerprint() const { return fingerprint_; }

  // As Cipher's, with the key and the nonce that `clear` calls for.
  bool Seal(const ClearPart& clear, Bytes headers, Bytes payload, uint8_t* out);
  bool Open(const ClearPart& clear, Bytes sealed, uint8_t* out);

 private:
  Derivation DerivationFor(const ClearPart& clear) const;
  std::optional<Cipher> MakeCipher(const Derivation& derivation) const;
  template <typename Use>
  bool WithCipher(const ClearPart& clear, Use use);

  Domain domain_;
  Key key_;
  uint64_t fingerprint_;
  Recent<Derivation, Cipher, 1 << 10> ciphers_;
};

}  // namespace spraynic::tss
