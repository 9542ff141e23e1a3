#include "lib/uet/stateless.h"

#include <algorithm>
#include <utility>

#include "lib/uet/access.h"

namespace spraynic::uet {
namespace {

// Null, with `code` set, unless the message has a resource that admits it.
Resource* Admitting(Context& context, const Inbound& message, ReturnCode& code) {
  Resource* resource = context.directory.Find(message.request).resource;
  code = resource != nullptr ? resource->Admit(message)
                             : context.directory.WhyNotFound(message.request);
  return code == ReturnCode::kOk ? resource : nullptr;
}

Inbound InboundOf(const Received& received, Delivery delivery) {
  Inbound message{.source = received.envelope->source, .delivery = delivery};
  message.request.Read(received.packet.ses);
  return message;
}

// For a read, sets `data`.
ReturnCode CarryOut(Context& context, const Inbound& message, Request::Part part, uint32_t mtu,
                    Bytes& data) {
  const Request& request = message.request;
  const Bytes payload = std::exchange(data, {});
  ReturnCode code{};
  const Resource* resource = Admitting(context, message, code);
  if (resource == nullptr) return code;
  if ((part.flags & Request::kInitiatorError) != 0 || request.opcode == Opcode::kMessageError) {
    return ReturnCode::kInitiatorError;
  }
  // Anything else would show if it were done twice.
  const bool is_read = request.opcode == Opcode::kRead;
  if ((!is_read && request.opcode != Opcode::kWrite) || request.Has(Request::kHeaderData)) {
    return ReturnCode::kUnsupportedOperation;
  }
  if (!is_read) {
    part.size = payload.size();
  } else if (part.size == 0 && part.offset <= request.length) {
    part.size = std::min(request.length - part.offset, mtu);
  }
  if (uint64_t{part.offset} + part.size > request.length || (is_read && part.size > mtu)) {
    return ReturnCode::kTooLong;
  }
  const Access access(context.memory, *resource, request, kAccessIdempotent);
  if (code = access.Check(); code != ReturnCode::kOk || part.size == 0) return code;
  if (!is_read) {
    context.Count(Counter::kRxPayloadBytes, part.size);
    return access.Write(part.offset, payload, false) ? ReturnCode::kOk : ReturnCode::kBadKey;
  }
  // A copy, since a later packet of the same burst may write there.
  uint8_t* copy = context.node.tx_burst.Scratch();
  const uint8_t* found = access.Locate(part.offset, part.size);
  if (found == nullptr || !context.memory.Load(copy, found, part.size)) return ReturnCode::kBadKey;
  data = {copy, part.size};
  return ReturnCode::kOk;
}

}  // namespace

void AnswerRudi(Context& context, Channel& channel, const Received& received) {
  const Packet& packet = received.packet;
  if (packet.next() != Next::kRequest) return context.Count(Counter::kDropMalformed);
  const Inbound message = InboundOf(received, Delivery::kRudi);
  Request::Part part;
  Request::ReadPart(packet.ses, part);
  Bytes data = packet.payload;
  const ReturnCode code = CarryOut(context, message, part, channel.mtu(), data);
  context.Count(code == ReturnCode::kOk ? Counter::kRxDataPackets : Counter::kAccessErrors);

  const Response response{.kind = data.empty() ? Response::kPlain : Response::kWithData,
                          .code = code,
                          .message_id = message.request.message_id,
                          .payload_length = static_cast<uint16_t>(data.size()),
                          .job = message.request.job,
                          .modified_length = code == ReturnCode::kOk ? message.request.length : 0,
                          .offset = part.offset};
  const Pds pds{
      .type = Type::kRudiResponse,
      .subtype = static_cast<uint8_t>(data.empty() ? Next::kResponse : Next::kDataResponse),
      .flags = received.EchoedFlags(),
      .psn = packet.pds.psn};
  channel.Send(channel.PathBack(received.entropy(), received.port),
               data.empty() ? channel.ControlClass() : channel.UntrimmedClass(),
               pds.size() + response.size(), data, [&](uint8_t* at) {
                 pds.WriteBasic(at);
                 response.Write(at + pds.size());
               });
  context.Count(Counter::kTxAcks);
}

void TakeDatagram(Context& context, const Received& received) {
  const Packet& packet = received.packet;
  if (packet.next() != Next::kRequest) return context.Count(Counter::kDropMalformed);
  Inbound message = InboundOf(received, Delivery::kUud);
  Request::Part part;
  Request::ReadPart(packet.ses, part);
  if (message.request.opcode != Opcode::kDatagramSend ||
      part.flags != (Request::kFirst | Request::kLast) ||
      packet.payload.size() != message.request.length) {
    return context.Count(Counter::kDropMalformed);
  }
  ReturnCode code{};
  Resource* resource = Admitting(context, message, code);
  if (resource == nullptr) {
    return context.Count(code == ReturnCode::kBadJob ? Counter::kAccessErrors
                                                     : Counter::kDropUnknownQp);
  }
  const Resource::Verdict verdict = resource->Open(message);
  if (verdict.code != ReturnCode::kOk) return context.Count(Counter::kDropNoReceive);
  const Bytes kept = packet.payload.first(std::min(verdict.accepted, message.request.length));
  if (!kept.empty() && !resource->Place(message, 0, kept, true)) {
    return resource->Fail(message, ReturnCode::kHostFailure);
  }
  resource->Close(message);
  context.Count(Counter::kRxDataPackets);
  context.Count(Counter::kRxPayloadBytes, kept.size());
  context.Count(Counter::kRxMessages);
}

}  // namespace spraynic::uet
