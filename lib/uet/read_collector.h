// The initiator's end of the return direction: places the data of its reads.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/uet/consumer.h"
#include "lib/uet/sender.h"

namespace spraynic::uet {

class ReadCollector final : public Consumer {
 public:
  ReadCollector(const Link& link, Sender& sender) : link_(link), sender_(sender) {}

  const Guarantee* Take(const Delivered& packet) override {
    Response response;
    Message* read = ReadOf(packet, response);
    current_.reset();
    if (read == nullptr) return nullptr;
    sender_.TakeData(*read, response, packet.payload);
    if (read->bytes_due != 0) current_ = response.message_id;
    return nullptr;
  }

  // Programs poll on the end of a read, and a later read may be into the same memory.
  Early TakeEarly(const Delivered& packet) override {
    Response response;
    Message* read = ReadOf(packet, response);
    if (read == nullptr || response.message_id != current_ || response.code != ReturnCode::kOk ||
        uint64_t{response.offset} + packet.payload.size() >= read->request.length) {
      return Early::kHold;
    }
    sender_.TakeData(*read, response, packet.payload);
    return Early::kDone;
  }

 private:
  // Null if the read has ended, as one that failed does before the rest of its data has come.
  Message* ReadOf(const Delivered& packet, Response& response) const {
    if (packet.next != Next::kDataResponse) {
      link_.Count(Counter::kDropMalformed);
      return nullptr;
    }
    response.Read(packet.ses, true);
    Message* message = sender_.messages().FindById(response.message_id);
    return message != nullptr && message->bytes_due != 0 ? message : nullptr;
  }

  const Link& link_;
  Sender& sender_;
  std::optional<uint16_t> current_;  // The read whose data has begun to come in order.
};

}  // namespace spraynic::uet
