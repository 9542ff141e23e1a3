// The connection manager's datagrams (InfiniBand volume 1, chapter 12), and the IP addressing that
// annex A11 puts in their private data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "lib/base/bytes.h"
#include "lib/wire/address.h"
#include "lib/wire/infiniband.h"

namespace spraynic {

using Mad = std::array<uint8_t, 256>;

// The fields of every kind of message. Each kind carries some, and the rest keep their defaults.
// "Local" is the sender's side. Timeouts are exponents: 4.096 µs times 2 to that power.
struct CmMessage {
  // Where all of them are sent.
  static constexpr uint32_t kQpn = 1, kQkey = 0x80010000;

  enum class Kind : uint16_t {
    kReq = 0x10,
    kMra,
    kRej,
    kRep,
    kRtu,
    kDreq,
    kDrep,
    kSidrReq,
    kSidrRep,
  };
  // What an MRA or a REJ answers.
  enum class Subject : uint8_t { kReq, kRep, kOther };
  // The service type, followed by the three bits of the extended one.
  enum class Transport : uint8_t { kRc = 0, kUc = 1 << 3, kXrc = 3 << 3 | 1 };
  enum class Reason : uint16_t {
    kNone = 0,
    kSidrUnsupported = 1,  // This and the next are statuses of a SIDR_REP.
    kSidrRejected = 2,
    kTimeout = 4,
    kInvalidServiceId = 8,
    kInvalidTransport = 9,
    kInvalidMtu = 26,
    kConsumer = 28,
    kVendorOption = 35,
  };

  // Nothing for anything but a whole message of one of these kinds.
  static std::optional<CmMessage> Parse(Bytes mad);
  Mad Serialize() const;

  // All that this kind carries: the wire does not say how much of it is meant.
  Bytes PrivateData() const;
  // False if `data` does not fit after `offset`.
  bool SetPrivateData(Bytes data, size_t offset = 0);

  bool operator==(const CmMessage&) const = default;

  Kind kind = Kind::kReq;
  uint64_t transaction = 0;
  uint32_t local_id = 0;   // Also the request ID of a SIDR_REQ.
  uint32_t remote_id = 0;  // Also the request ID of a SIDR_REP.
  uint64_t service_id = 0;
  uint64_t guid = 0;  // A REJ has it only with the reason kTimeout.
  uint32_t qpn = 0;   // In a DREQ, the receiver's.
  uint32_t xrc_qpn = 0;
  uint32_t qkey = 0;
  uint32_t psn = 0;  // The first that the sender expects to receive.
  Transport transport = Transport::kRc;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
  bool flow_control = false;
  bool srq = false;
  uint32_t ece_vendor = 0;
  uint32_t ece_options = 0;

  uint16_t pkey = kDefaultPkey;
  uint8_t mtu = 0;
  uint16_t local_lid = 0xffff;  // Permissive, as on any routed path.
  uint16_t remote_lid = 0xffff;
  IpAddress local_gid;
  IpAddress remote_gid;
  uint32_t flow_label = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 0;
  uint8_t ack_timeout = 0;

  uint8_t remote_response_timeout = 0;
  uint8_t local_response_timeout = 0;
  uint8_t max_retries = 0;
  uint8_t service_timeout = 0;
  Subject subject = Subject::kReq;
  Reason reason = Reason::kNone;

  std::array<uint8_t, 224> private_data{};
};

constexpr uint64_t IpServiceId(uint16_t port_space, uint16_t port) {
  return uint64_t{port_space} << 16 | port;
}

// Starts the private data of a REQ or SIDR_REQ for such a service.
struct IpCmHeader {
  static constexpr size_t kSize = 36;

  // Nothing for an unknown version of the header or of IP.
  static std::optional<IpCmHeader> Read(const uint8_t* at);
  void Write(uint8_t* at) const;

  IpAddress source;
  IpAddress destination;
  uint16_t source_port = 0;
};

}  // namespace spraynic
