#include "lib/tss/packet_protection.h"

#include <algorithm>
#include <utility>

namespace spraynic::tss {
namespace {

using uet::TssHeader;

static_assert(uet::Protection::kHeaderSize == TssHeader::kSize);
static_assert(uet::Protection::kTagSize == TssHeader::kTagSize);

// A received packet, split where its encryption starts.
class SealedPacket {
 public:
  SealedPacket() = default;
  SealedPacket(const SealedPacket&) = delete;
  SealedPacket& operator=(const SealedPacket&) = delete;

  // False if it is not TSS, or has nothing to make a nonce of.
  bool Parse(const Envelope& envelope) {
    const Bytes bytes = envelope.udp_payload;
    const std::optional<TssHeader> header = TssHeader::Read(bytes);
    if (!header || bytes.size() < header->size() + TssHeader::kTagSize ||
        (!header->source && !envelope.source.is_v4())) {
      return false;
    }
    sealed = bytes.subspan(header->size());
    clear = {
        *header, envelope.source, envelope.source, {SourceAddressIn(envelope.ip), sealed.data()}};
    // A UDP checksum counts as zero, as it does for the CRC.
    if (!envelope.ip_only && Load16(bytes.data() - 2) != 0) [[unlikely]] {
      uint8_t* end = std::ranges::copy(clear.authenticated, copy_.data()).out;
      Store16(end - header->size() - 2, 0);
      clear.authenticated = {copy_.data(), end};
    }
    return true;
  }

  size_t body_size() const { return sealed.size() - TssHeader::kTagSize; }

  ClearPart clear;
  Bytes sealed;

 private:
  std::array<uint8_t, ipv6::kSize + udp::kSize + TssHeader::kSize> copy_;
};

// The source and the destination.
std::pair<IpAddress, IpAddress> AddressesIn(const uint8_t* ip) {
  if (IpVersionOf(ip) == 6) {
    return {IpAddress::FromV6(ip + ipv6::kSource), IpAddress::FromV6(ip + ipv6::kDestination)};
  }
  return {IpAddress::FromV4(Load32(ip + ipv4::kSource)),
          IpAddress::FromV4(Load32(ip + ipv4::kDestination))};
}

}  // namespace

PacketProtection::PacketProtection(std::shared_ptr<const Keyring> keyring,
                                   Crypto::RandomSource random)
    : keyring_(std::move(keyring)), random_(std::move(random)) {
  DrawIdentity();
  TakeKeys();
}

// Nothing tells the holders of a key about each other, or about those that came before. So each
// starts at a random one of 2^95 nonces, and counts up from there whatever the key.
void PacketProtection::DrawIdentity() {
  const uint64_t name = random_();
  next_.source = static_cast<uint32_t>(name);
  next_.epoch = name >> 32;
  next_.counter = random_() & TssHeader::kMaxCounter / 2;
}

void PacketProtection::TakeKeys() {
  version_ = keyring_->version();
  const KeySet set = keyring_->Get();
  for (size_t number = 0; number < associations_.size(); ++number) {
    std::optional<Association>& association = associations_[number];
    if (const std::optional<Key>& key = set.keys[number]; !key) {
      association.reset();
    } else if (!association || !association->Is(set.domain, *key)) {
      association.emplace(set.domain, *key);
    }
  }
  next_.domain = set.domain.id;
  next_.key_number = set.sending;
  // A client has the key of epoch 0, and no means to derive another.
  const Mode mode = set.domain.mode;
  epoch_mask_ = mode == Mode::kServer || mode == Mode::kClient ? 0 : UINT16_MAX;
}

void PacketProtection::Seal(const uint8_t* ip, uint8_t* tss, Bytes headers, Bytes payload,
                            uint8_t* out) {
  FollowKeyring();
  const auto [source, destination] = AddressesIn(ip);
  ClearPart clear{next_, source, destination, {SourceAddressIn(ip), tss + kHeaderSize}};
  clear.header.epoch &= epoch_mask_;
  clear.header.Write(tss);
  if (next_.counter++ == TssHeader::kMaxCounter) [[unlikely]]
    DrawIdentity();
  // If OpenSSL is out of memory, the packet is as good as lost.
  if (!associations_[clear.header.key_number]->Seal(clear, headers, payload, out)) {
    std::fill_n(out, headers.size() + payload.size() + kTagSize, 0);
  }
}

std::optional<Counter> PacketProtection::Open(const Envelope& envelope, Bytes& body) {
  FollowKeyring();
  SealedPacket packet;
  if (!packet.Parse(envelope)) return Counter::kDropUnauthentic;
  if (packet.body_size() > opened_.size()) return Counter::kDropMalformed;
  const TssHeader& header = packet.clear.header;
  std::optional<Association>& association = associations_[header.key_number];
  if (!association || !association->Open(packet.clear, packet.sealed, opened_.data())) {
    return Counter::kDropUnauthentic;
  }
  const uint64_t name = uint64_t{header.epoch} << 32 | packet.clear.source_id();
  if (!replays_.Admit({envelope.source, name, association->fingerprint()}, header.counter)) {
    return Counter::kDropReplayed;
  }
  body = {opened_.data(), packet.body_size()};
  return std::nullopt;
}

PacketObserver::PacketObserver(const KeySet& keys) {
  for (size_t number = 0; number < associations_.size(); ++number) {
    if (keys.keys[number]) associations_[number].emplace(keys.domain, *keys.keys[number]);
  }
}

std::optional<Bytes> PacketObserver::Open(const Envelope& envelope) {
  SealedPacket packet;
  if (!packet.Parse(envelope)) return std::nullopt;
  opened_.resize(packet.sealed.size());
  std::optional<Association>& association = associations_[packet.clear.header.key_number];
  for (const IpAddress& client : {envelope.source, envelope.destination}) {
    packet.clear.client = client;
    if (association && association->Open(packet.clear, packet.sealed, opened_.data())) {
      return Bytes(opened_).first(packet.body_size());
    }
  }
  return std::nullopt;
}

}  // namespace spraynic::tss
