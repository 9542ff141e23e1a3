#include "lib/wire/roce_packet.h"

#include "absl/strings/str_cat.h"
#include "lib/wire/icrc.h"

namespace spraynic::roce {
namespace {

struct Definition {
  const char* name = nullptr;
  uint16_t traits = 0;
};

constexpr uint16_t kOnly = kFirst | kLast;
constexpr uint16_t kSendData = kSend | kPayload, kWriteData = kWrite | kPayload;
constexpr uint16_t kReadData = kResponse | kPayload;

// By operation.
constexpr std::array<Definition, 32> kOperations = {{
    {"send_first", kSendData | kFirst},
    {"send_middle", kSendData},
    {"send_last", kSendData | kLast},
    {"send_last_imm", kSendData | kLast | kImmediate},
    {"send_only", kSendData | kOnly},
    {"send_only_imm", kSendData | kOnly | kImmediate},
    {"write_first", kWriteData | kFirst | kReth},
    {"write_middle", kWriteData},
    {"write_last", kWriteData | kLast},
    {"write_last_imm", kWriteData | kLast | kImmediate},
    {"write_only", kWriteData | kOnly | kReth},
    {"write_only_imm", kWriteData | kOnly | kReth | kImmediate},
    {"read_request", kOnly | kReth},
    {"read_response_first", kReadData | kFirst | kAeth},
    {"read_response_middle", kReadData},
    {"read_response_last", kReadData | kLast | kAeth},
    {"read_response_only", kReadData | kOnly | kAeth},
    {"ack", kResponse | kOnly | kAeth},
    {"atomic_ack", kResponse | kOnly | kAeth | kAtomicAckEth},
    {"compare_swap", kOnly | kAtomicEth},
    {"fetch_add", kOnly | kAtomicEth},
    {},
    {"send_last_invalidate", kSendData | kLast | kInvalidate},
    {"send_only_invalidate", kSendData | kOnly | kInvalidate},
    {},
    {},
    {},
    {},
    {},
    {"atomic_write", kOnly | kReth | kPayload},
}};

constexpr const char* ServiceName(Service service) {
  switch (service) {
    case Service::kRc:
      return "rc";
    case Service::kUc:
      return "uc";
    case Service::kUd:
      return "ud";
    case Service::kCongestion:
      return "cnp";
    case Service::kXrc:
      return "xrc";
  }
  return nullptr;
}

constexpr uint16_t TraitsOf(Opcode opcode) {
  if (opcode == Opcode::kCnp) return kDefined | kCnpPadding;
  const Operation operation = OperationOf(opcode);
  const Definition& definition = kOperations[static_cast<size_t>(operation)];
  if (definition.name == nullptr) return 0;
  const uint16_t traits = definition.traits | kDefined;
  switch (ServiceOf(opcode)) {
    case Service::kRc:
      return traits;
    case Service::kXrc:
      return (traits & kResponse) != 0 ? traits : traits | kXrcEth;
    case Service::kUc:
      return operation <= Operation::kWriteOnlyImm ? traits : 0;
    case Service::kUd:
      return operation == Operation::kSendOnly || operation == Operation::kSendOnlyImm
                 ? traits | kDeth
                 : 0;
    default:
      return 0;
  }
}

constexpr std::array<OpcodeInfo, 256> DescribeOpcodes() {
  std::array<OpcodeInfo, 256> all{};
  for (size_t value = 0; value < all.size(); ++value) {
    OpcodeInfo& info = all[value];
    info.traits = TraitsOf(static_cast<Opcode>(value));
    info.header_size = Bth::kSize + ((info.traits & kCnpPadding) != 0 ? kCnpPaddingSize : 0);
    const Headers sample;
    ForEachField(sample, info.traits, [&](auto field) { info.header_size += sizeof field; });
  }
  return all;
}

}  // namespace

constinit const std::array<OpcodeInfo, 256> kOpcodes = DescribeOpcodes();

std::string OpcodeName(Opcode opcode) {
  if (opcode == Opcode::kCnp) return "cnp";
  if (TraitsOf(opcode) == 0) return "";
  return absl::StrCat(ServiceName(ServiceOf(opcode)), "_",
                      kOperations[static_cast<size_t>(OperationOf(opcode))].name);
}

ParseResult ParseBody(const Envelope& envelope, Packet& packet) {
  const Bytes bytes = envelope.udp_payload;
  packet.bth = Bth::Read(bytes.data());
  if (ServiceName(ServiceOf(packet.bth.opcode)) == nullptr) return ParseResult::kOtherProtocol;
  const size_t overhead = packet.size() + packet.bth.pad + kIcrcSize;
  if (envelope.cut_short || envelope.udp_length != udp::kSize + bytes.size() ||
      bytes.size() < overhead || bytes.size() % 4 != 0) {
    return ParseResult::kMalformed;
  }
  packet.ReadExtensions(&bytes[Bth::kSize]);
  packet.payload = bytes.subspan(packet.size(), bytes.size() - overhead);
  return ParseResult::kOk;
}

}  // namespace spraynic::roce
