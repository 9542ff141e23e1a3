#include "lib/tss/cipher.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <array>
#include <vector>

#include "lib/wire/uet_tss.h"

namespace spraynic::tss {
namespace {

constexpr size_t kTagSize = uet::TssHeader::kTagSize;
constexpr size_t kBlockSize = 16;

struct Algorithms {
  EVP_CIPHER* gcm;
  EVP_MAC* cmac;
};

// A device goes on running while its process exits, so OpenSSL must not be taken down under it.
const Algorithms& Fetched() {
  static const Algorithms algorithms = [] {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
    return Algorithms{EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr),
                      EVP_MAC_fetch(nullptr, "CMAC", nullptr)};
  }();
  return algorithms;
}

// The block number (left 0), the label, a zero, the context and the length of the output in bits.
std::vector<uint8_t> KdfInput(Label label, const Derivation& derivation) {
  std::vector<uint8_t> input = {0, 'U', static_cast<uint8_t>(label), 0};
  const auto append = [&](uint32_t value, int size) {
    while (size-- > 0) input.push_back(value >> 8 * size);
  };
  const IpAddress& party = derivation.party;
  if (!party.is_v4()) append(0, 4);
  append(derivation.epoch, 2);
  append(derivation.rekey, 4);
  for (const uint8_t byte : Bytes(party.bytes).last(party.is_v4() ? 4 : 16)) append(byte, 1);
  append(8 * (kAesKeySize + kNonceSize), 2);
  return input;
}

std::array<OSSL_PARAM, 2> TagAt(const uint8_t* tag) {
  return {{OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, const_cast<uint8_t*>(tag), kTagSize),
           OSSL_PARAM_END}};
}

}  // namespace

bool HasAlgorithms() { return Fetched().gcm != nullptr && Fetched().cmac != nullptr; }

std::optional<Key> Derive(const Key& key, Label label, const Derivation& derivation) {
  const std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)> mac(
      EVP_MAC_CTX_new(Fetched().cmac), EVP_MAC_CTX_free);
  char cipher[] = "AES-256-CBC";
  const OSSL_PARAM parameters[] = {
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_CIPHER, cipher, 0), OSSL_PARAM_END};
  if (mac == nullptr || EVP_MAC_CTX_set_params(mac.get(), parameters) != 1) return std::nullopt;

  // OpenSSL 3.0's own KBKDF has only four-byte block numbers and lengths.
  std::vector<uint8_t> input = KdfInput(label, derivation);
  std::optional<Key> derived(std::in_place);
  for (size_t at = 0; at < derived->size(); at += kBlockSize) {
    ++input[0];
    Secret<uint8_t, kBlockSize> block;
    size_t size = 0;
    if (EVP_MAC_init(mac.get(), key.data(), kAesKeySize, nullptr) != 1 ||
        EVP_MAC_update(mac.get(), input.data(), input.size()) != 1 ||
        EVP_MAC_final(mac.get(), block.data(), &size, block.size()) != 1) {
      return std::nullopt;
    }
    std::copy_n(block.begin(), std::min(kBlockSize, derived->size() - at), derived->begin() + at);
  }
  return derived;
}

std::optional<Cipher> Cipher::Make(const Key& key) {
  const EVP_CIPHER* gcm = Fetched().gcm;
  Cipher cipher;
  std::copy(key.begin() + kAesKeySize, key.end(), cipher.mask_.begin());
  if (cipher.context_ == nullptr ||
      EVP_EncryptInit_ex2(cipher.context_.get(), gcm, key.data(), nullptr, nullptr) != 1) {
    return std::nullopt;
  }
  return cipher;
}

bool Cipher::Begin(Nonce nonce, bool encrypt, const OSSL_PARAM* parameters, Bytes authenticated) {
  std::array<uint8_t, kNonceSize> iv;
  Store32(iv.data(), nonce.source ^ Load32(mask_.data()));
  Store64(&iv[4], nonce.sequence ^ Load64(&mask_[4]));
  return EVP_CipherInit_ex2(context_.get(), nullptr, nullptr, iv.data(), encrypt ? 1 : 0,
                            parameters) == 1 &&
         Update(authenticated, nullptr);
}

bool Cipher::Update(Bytes in, uint8_t* out) {
  int size = 0;
  return in.empty() || EVP_CipherUpdate(context_.get(), out, &size, in.data(), in.size()) == 1;
}

bool Cipher::Seal(Nonce nonce, Bytes authenticated, Bytes first, Bytes second, uint8_t* out) {
  uint8_t* tag = out + first.size() + second.size();
  int size = 0;
  return Begin(nonce, true, nullptr, authenticated) && Update(first, out) &&
         Update(second, out + first.size()) &&
         EVP_CipherFinal_ex(context_.get(), tag, &size) == 1 &&
         EVP_CIPHER_CTX_get_params(context_.get(), TagAt(tag).data()) == 1;
}

bool Cipher::Open(Nonce nonce, Bytes authenticated, Bytes sealed, uint8_t* out) {
  const Bytes text = sealed.first(sealed.size() - kTagSize);
  int size = 0;
  return Begin(nonce, false, TagAt(text.data() + text.size()).data(), authenticated) &&
         Update(text, out) && EVP_CipherFinal_ex(context_.get(), out, &size) == 1;
}

}  // namespace spraynic::tss
