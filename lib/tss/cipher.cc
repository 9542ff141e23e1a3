#include "lib/tss/cipher.h"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/provider.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "lib/wire/uet_tss.h"

namespace spraynic::tss {
namespace {

constexpr size_t kTagSize = uet::TssHeader::kTagSize;
constexpr size_t kBlockSize = 16;

using MacContext = std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)>;

// The cipher as its provider implements it (provider-cipher(7)). Going through EVP instead, which
// looks parameters up by name for every packet, costs 5% more on 4 KiB.
struct Gcm {
  void Take(const OSSL_DISPATCH* function) {
    for (; function->function_id != 0; ++function) {
      const auto take = [&](int id, auto& pointer, auto cast) {
        if (function->function_id == id) pointer = cast(function);
      };
      take(OSSL_FUNC_CIPHER_NEWCTX, make, OSSL_FUNC_cipher_newctx);
      take(OSSL_FUNC_CIPHER_FREECTX, free, OSSL_FUNC_cipher_freectx);
      take(OSSL_FUNC_CIPHER_ENCRYPT_INIT, encrypt, OSSL_FUNC_cipher_encrypt_init);
      take(OSSL_FUNC_CIPHER_DECRYPT_INIT, decrypt, OSSL_FUNC_cipher_decrypt_init);
      take(OSSL_FUNC_CIPHER_UPDATE, update, OSSL_FUNC_cipher_update);
      take(OSSL_FUNC_CIPHER_FINAL, finish, OSSL_FUNC_cipher_final);
      take(OSSL_FUNC_CIPHER_GET_CTX_PARAMS, get, OSSL_FUNC_cipher_get_ctx_params);
    }
  }
  bool whole() const { return make && free && encrypt && decrypt && update && finish && get; }

  void* provider = nullptr;
  OSSL_FUNC_cipher_newctx_fn* make = nullptr;
  OSSL_FUNC_cipher_freectx_fn* free = nullptr;
  OSSL_FUNC_cipher_encrypt_init_fn* encrypt = nullptr;
  OSSL_FUNC_cipher_decrypt_init_fn* decrypt = nullptr;
  OSSL_FUNC_cipher_update_fn* update = nullptr;
  OSSL_FUNC_cipher_final_fn* finish = nullptr;
  OSSL_FUNC_cipher_get_ctx_params_fn* get = nullptr;
};

Gcm GcmOf(const EVP_CIPHER* cipher) {
  if (cipher == nullptr) return {};
  const OSSL_PROVIDER* provider = EVP_CIPHER_get0_provider(cipher);
  Gcm gcm{.provider = OSSL_PROVIDER_get0_provider_ctx(provider)};
  int uncached = 0;
  const OSSL_ALGORITHM* all = OSSL_PROVIDER_query_operation(provider, OSSL_OP_CIPHER, &uncached);
  for (const OSSL_ALGORITHM* each = all; each != nullptr && each->algorithm_names != nullptr;
       ++each) {
    const std::string names = each->algorithm_names;
    if (EVP_CIPHER_is_a(cipher, names.substr(0, names.find(':')).c_str()) == 1) {
      gcm.Take(each->implementation);
      break;
    }
  }
  OSSL_PROVIDER_unquery_operation(provider, OSSL_OP_CIPHER, all);
  return gcm;
}

struct Algorithms {
  EVP_CIPHER* cipher;  // Keeps its provider loaded.
  Gcm gcm;
  const EVP_MAC_CTX* cmac;  // To be copied.
};

// With its cipher, and a key of zeros, since a context that has none cannot be copied.
EVP_MAC_CTX* NewCmac() {
  const std::unique_ptr<EVP_MAC, decltype(&EVP_MAC_free)> mac(
      EVP_MAC_fetch(nullptr, "CMAC", nullptr), EVP_MAC_free);
  MacContext context(mac != nullptr ? EVP_MAC_CTX_new(mac.get()) : nullptr, EVP_MAC_CTX_free);
  char cipher[] = "AES-256-CBC";
  const OSSL_PARAM parameters[] = {
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_CIPHER, cipher, 0), OSSL_PARAM_END};
  const bool ready =
      context != nullptr && EVP_MAC_init(context.get(), Key().data(), kAesKeySize, parameters) == 1;
  return ready ? context.release() : nullptr;
}

// A device goes on running while its process exits, and if the program started OpenSSL then that is
// cleaned up meanwhile. So all that needs its global tables is done here, once, and never freed.
const Algorithms& Fetched() {
  static const Algorithms algorithms = [] {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
    EVP_CIPHER* cipher = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
    return Algorithms{cipher, GcmOf(cipher), NewCmac()};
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

bool HasAlgorithms() { return Fetched().gcm.whole() && Fetched().cmac != nullptr; }

std::optional<Key> Derive(const Key& key, Label label, const Derivation& derivation) {
  const MacContext mac(EVP_MAC_CTX_dup(Fetched().cmac), EVP_MAC_CTX_free);
  if (mac == nullptr) return std::nullopt;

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

void Cipher::Free::operator()(void* context) const { Fetched().gcm.free(context); }

std::optional<Cipher> Cipher::Make(const Key& key) {
  const Gcm& gcm = Fetched().gcm;
  Cipher cipher;
  std::copy(key.begin() + kAesKeySize, key.end(), cipher.mask_.begin());
  cipher.context_.reset(gcm.make(gcm.provider));
  if (cipher.context_ == nullptr ||
      gcm.encrypt(cipher.context_.get(), key.data(), kAesKeySize, nullptr, 0, nullptr) != 1) {
    return std::nullopt;
  }
  return cipher;
}

bool Cipher::Begin(Nonce nonce, bool encrypt, const OSSL_PARAM* parameters, Bytes authenticated) {
  std::array<uint8_t, kNonceSize> iv;
  Store32(iv.data(), nonce.source ^ Load32(mask_.data()));
  Store64(&iv[4], nonce.sequence ^ Load64(&mask_[4]));
  const auto begin = encrypt ? Fetched().gcm.encrypt : Fetched().gcm.decrypt;
  return begin(context_.get(), nullptr, 0, iv.data(), iv.size(), parameters) == 1 &&
         Update(authenticated, nullptr);
}

bool Cipher::Update(Bytes in, uint8_t* out) {
  size_t size = 0;
  return in.empty() ||
         Fetched().gcm.update(context_.get(), out, &size, in.size(), in.data(), in.size()) == 1;
}

bool Cipher::Finish() {
  size_t size = 0;
  return Fetched().gcm.finish(context_.get(), nullptr, &size, 0) == 1;
}

bool Cipher::Seal(Nonce nonce, Bytes authenticated, Bytes first, Bytes second, uint8_t* out) {
  // A block that is split between two updates goes through a slow path.
  const size_t moved = std::min(-first.size() % kBlockSize, second.size());
  uint8_t* rest = std::copy_n(second.begin(), moved, std::ranges::copy(first, out).out);
  uint8_t* tag = out + first.size() + second.size();
  return Begin(nonce, true, nullptr, authenticated) && Update({out, rest}, out) &&
         Update(second.subspan(moved), rest) && Finish() &&
         Fetched().gcm.get(context_.get(), TagAt(tag).data()) == 1;
}

bool Cipher::Open(Nonce nonce, Bytes authenticated, Bytes sealed, uint8_t* out) {
  const Bytes text = sealed.first(sealed.size() - kTagSize);
  return Begin(nonce, false, TagAt(text.data() + text.size()).data(), authenticated) &&
         Update(text, out) && Finish();
}

}  // namespace spraynic::tss
