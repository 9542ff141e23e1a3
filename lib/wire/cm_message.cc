#include "lib/wire/cm_message.h"

#include <algorithm>

namespace spraynic {
namespace {

using Kind = CmMessage::Kind;

constexpr size_t kHeaderSize = 24, kTransaction = 8, kAttribute = 16, kModifier = 20;
// Base version 1, the CM's class, class version 2, and the method Send.
constexpr uint32_t kFirstWord = 0x01070203;

// A place in the body of a message. Bit 0 is a byte's most significant.
struct Bits {
  size_t first() const { return (kHeaderSize + byte) * 8 + bit; }

  size_t byte;
  size_t width;
  size_t bit = 0;
  size_t shift = 0;  // Of this part within a value that is split over several places.
};

struct Reader {
  template <typename T>
  void operator()(Bits place, T& field) const {
    auto value = static_cast<uint64_t>(field);
    for (size_t i = 0; i < place.width; ++i) {
      const size_t at = place.first() + i, to = place.shift + place.width - 1 - i;
      value = (value & ~(uint64_t{1} << to)) | uint64_t{mad[at / 8] >> (7 - at % 8) & 1U} << to;
    }
    field = static_cast<T>(value);
  }
  void operator()(Bits place, IpAddress& field) const {
    field = IpAddress::FromV6(&mad[kHeaderSize + place.byte]);
  }

  Bytes mad;
};

struct Writer {
  template <typename T>
  void operator()(Bits place, const T& field) const {
    for (size_t i = 0; i < place.width; ++i) {
      const size_t at = place.first() + i, from = place.shift + place.width - 1 - i;
      mad[at / 8] |= (static_cast<uint64_t>(field) >> from & 1) << (7 - at % 8);
    }
  }
  void operator()(Bits place, const IpAddress& field) const {
    StoreRaw(&mad[kHeaderSize + place.byte], field);
  }

  Mad& mad;
};

// Table 106. There is no alternate path.
void VisitReq(auto& m, auto field) {
  field({5, 24}, m.ece_vendor);
  field({8, 64}, m.service_id);
  field({16, 64}, m.guid);
  field({32, 24}, m.qpn);
  field({35, 8}, m.responder_resources);
  field({39, 8}, m.initiator_depth);
  field({43, 5}, m.remote_response_timeout);
  field({.byte = 43, .width = 2, .bit = 5, .shift = 3}, m.transport);
  field({43, 1, 7}, m.flow_control);
  field({44, 24}, m.psn);
  field({47, 5}, m.local_response_timeout);
  field({47, 3, 5}, m.retry_count);
  field({48, 16}, m.pkey);
  field({50, 4}, m.mtu);
  field({50, 3, 5}, m.rnr_retry_count);
  field({51, 4}, m.max_retries);
  field({51, 1, 4}, m.srq);
  field({51, 3, 5}, m.transport);
  field({52, 16}, m.local_lid);
  field({54, 16}, m.remote_lid);
  field({56, 128}, m.local_gid);
  field({72, 128}, m.remote_gid);
  field({88, 20}, m.flow_label);
  field({92, 8}, m.traffic_class);
  field({93, 8}, m.hop_limit);
  field({95, 5}, m.ack_timeout);
}

// Table 110.
void VisitRep(auto& m, auto field) {
  field({12, 24}, m.qpn);
  field({.byte = 15, .width = 8, .shift = 16}, m.ece_vendor);
  field({16, 24}, m.xrc_qpn);
  field({.byte = 19, .width = 8, .shift = 8}, m.ece_vendor);
  field({20, 24}, m.psn);
  field({23, 8}, m.ece_vendor);
  field({24, 8}, m.responder_resources);
  field({25, 8}, m.initiator_depth);
  field({26, 1, 7}, m.flow_control);
  field({27, 3}, m.rnr_retry_count);
  field({27, 1, 3}, m.srq);
  field({28, 64}, m.guid);
}

// Table 108. After a timeout the sender may not know the receiver's ID, so it names itself.
void VisitRej(auto& m, auto field) {
  field({8, 2}, m.subject);
  field({10, 16}, m.reason);
  if (m.reason != CmMessage::Reason::kTimeout) return;
  uint8_t information_length = sizeof m.guid;
  field({9, 7}, information_length);
  field({12, 64}, m.guid);
}

// The one description of the layouts, for both reading and writing.
void VisitFields(auto& m, auto field) {
  field({0, 32}, m.kind == Kind::kSidrRep ? m.remote_id : m.local_id);
  if (m.kind != Kind::kReq && m.kind < Kind::kSidrReq) field({4, 32}, m.remote_id);
  switch (m.kind) {
    case Kind::kReq:
      return VisitReq(m, field);
    case Kind::kRep:
      return VisitRep(m, field);
    case Kind::kRej:
      return VisitRej(m, field);
    case Kind::kMra:
      field({8, 2}, m.subject);
      return field({9, 5}, m.service_timeout);
    case Kind::kDreq:
      return field({8, 24}, m.qpn);
    case Kind::kSidrReq:
      field({4, 16}, m.pkey);
      return field({8, 64}, m.service_id);
    case Kind::kSidrRep:
      field({4, 8}, m.reason);
      field({8, 24}, m.qpn);
      field({12, 64}, m.service_id);
      return field({20, 32}, m.qkey);
    case Kind::kRtu:
    case Kind::kDrep:
      return;
  }
}

// Private data ends every message.
size_t PrivateSize(Kind kind) {
  constexpr std::array<size_t, 9> kSizes = {92, 222, 148, 196, 224, 220, 224, 216, 136};
  return kSizes[static_cast<size_t>(kind) - static_cast<size_t>(Kind::kReq)];
}

namespace ip_header {
constexpr size_t kVersion = 0, kIpVersion = 1, kPort = 2, kSource = 4, kDestination = 20;
}  // namespace ip_header

}  // namespace

std::optional<CmMessage> CmMessage::Parse(Bytes mad) {
  if (mad.size() != sizeof(Mad) || Load32(mad.data()) != kFirstWord) return std::nullopt;
  CmMessage message{.kind = Kind{Load16(&mad[kAttribute])},
                    .transaction = Load64(&mad[kTransaction]),
                    .ece_options = Load32(&mad[kModifier])};
  if (message.kind < Kind::kReq || message.kind > Kind::kSidrRep) return std::nullopt;
  VisitFields(message, Reader{mad});
  message.SetPrivateData(mad.last(PrivateSize(message.kind)));
  return message;
}

Mad CmMessage::Serialize() const {
  Mad mad{};
  Store32(mad.data(), kFirstWord);
  Store64(&mad[kTransaction], transaction);
  Store16(&mad[kAttribute], static_cast<uint16_t>(kind));
  Store32(&mad[kModifier], ece_options);
  VisitFields(*this, Writer{mad});
  std::ranges::copy_backward(PrivateData(), mad.end());
  return mad;
}

Bytes CmMessage::PrivateData() const { return Bytes(private_data).first(PrivateSize(kind)); }

bool CmMessage::SetPrivateData(Bytes data, size_t offset) {
  if (offset + data.size() > PrivateSize(kind)) return false;
  std::ranges::copy(data, private_data.begin() + offset);
  return true;
}

// An IPv4 address is the last four bytes of its field, after zeros.
std::optional<IpCmHeader> IpCmHeader::Read(const uint8_t* at) {
  const int ip_version = at[ip_header::kIpVersion] >> 4;
  if (at[ip_header::kVersion] != 0 || (ip_version != 4 && ip_version != 6)) return std::nullopt;
  const auto address = [&](size_t offset) {
    const IpAddress whole = IpAddress::FromV6(at + offset);
    return ip_version == 4 ? IpAddress::FromV4(whole.low32()) : whole;
  };
  return IpCmHeader{address(ip_header::kSource), address(ip_header::kDestination),
                    Load16(at + ip_header::kPort)};
}

void IpCmHeader::Write(uint8_t* at) const {
  const auto put = [&](size_t offset, const IpAddress& address) {
    StoreRaw(at + offset, address);
    if (destination.is_v4()) std::fill_n(at + offset, 12, 0);
  };
  at[ip_header::kVersion] = 0;
  at[ip_header::kIpVersion] = (destination.is_v4() ? 4 : 6) << 4;
  Store16(at + ip_header::kPort, source_port);
  put(ip_header::kSource, source);
  put(ip_header::kDestination, destination);
}

}  // namespace spraynic
