#include "lib/tss/association.h"

#include <utility>

namespace spraynic::tss {

Association::Association(const Domain& domain, const Key& key) : domain_(domain), key_(key) {
  // No packet has this key, since a client's is never rekeyed.
  const std::optional<Key> unused = Derive(key, Label::kClientServer, {.rekey = UINT32_MAX});
  fingerprint_ = unused ? Load64(unused->data()) : 0;
}

Derivation Association::DerivationFor(const ClearPart& clear) const {
  const uet::TssHeader& header = clear.header;
  // A client is known by its address and not by an SSI, which is thus free to keep the nonces of
  // its processes, and of the server's, apart.
  if (domain_.mode == Mode::kServer) return {.party = clear.client, .epoch = header.epoch};
  if (domain_.mode != Mode::kCluster) return {};
  return {.party = clear.source.is_v4() ? IpAddress::FromV4(clear.source_id()) : clear.source,
          .rekey = static_cast<uint32_t>(header.counter >> domain_.rekey_shift),
          .epoch = header.epoch};
}

std::optional<Cipher> Association::MakeCipher(const Derivation& derivation) const {
  if (domain_.mode == Mode::kDirect || domain_.mode == Mode::kClient) return Cipher::Make(key_);
  const Label label = domain_.mode == Mode::kCluster ? Label::kCluster : Label::kClientServer;
  const std::optional<Key> derived = Derive(key_, label, derivation);
  return derived ? Cipher::Make(*derived) : std::nullopt;
}

// A new cipher is kept only once it has worked, so that forged headers displace nothing.
template <typename Use>
bool Association::WithCipher(const ClearPart& clear, Use use) {
  const Derivation derivation = DerivationFor(clear);
  const Nonce nonce{clear.source_id(), clear.header.sequence()};
  if (Cipher* known = ciphers_.Find(derivation)) [[likely]]
    return use(*known, nonce);
  std::optional<Cipher> cipher = MakeCipher(derivation);
  if (!cipher || !use(*cipher, nonce)) return false;
  ciphers_.Put(derivation, *std::move(cipher));
  return true;
}

bool Association::Seal(const ClearPart& clear, Bytes headers, Bytes payload, uint8_t* out) {
  return WithCipher(clear, [&](Cipher& cipher, Nonce nonce) {
    return cipher.Seal(nonce, clear.authenticated, headers, payload, out);
  });
}

bool Association::Open(const ClearPart& clear, Bytes sealed, uint8_t* out) {
  return clear.header.domain == domain_.id && WithCipher(clear, [&](Cipher& cipher, Nonce nonce) {
           return cipher.Open(nonce, clear.authenticated, sealed, out);
         });
}

}  // namespace spraynic::tss
