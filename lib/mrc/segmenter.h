// Cuts the requests of a send queue into Write packets, and retires them as they are acknowledged.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/mrc/context.h"
#include "lib/transport/psn.h"

namespace spraynic::mrc {

// Keeps no copy of anything: a packet is a function of its request and its PSN.
class Segmenter {
 public:
  struct WritePacket {
    uint32_t nominal_size() const {
      return NominalSize(udp::kSize + Bth::kSize +
                         WriteHeader::SizeFor(bth.opcode, bth.has_timestamp) +
                         (payload_size + 3) / 4 * 4 + kIcrcSize);
    }

    Bth bth;
    WriteHeader header;
    uint32_t request;  // Its index in the send queue.
    uint32_t offset;
    uint32_t payload_size;
  };

  explicit Segmenter(Context& context)
      : context_(context),
        queue_(context.queues.send),
        first_request_(queue_.begin_index()),
        cutting_(first_request_) {}

  // Whether a new packet is ready. A Write-with-Immediate waits while the peer's limit is reached,
  // which §6.3.3 leaves to programs, but verbs programs do not know of.
  bool HasNext() const {
    if (begun_) return true;
    return queue_.CanBegin() &&
           (queue_[cutting_].opcode != IBV_WR_RDMA_WRITE_WITH_IMM ||
            immediates_in_flight_ < std::max<uint32_t>(context_.config.peer.max_immediates, 1));
  }

  // Whether some request has been sent whole and not yet acknowledged.
  bool AwaitsAck() const { return queue_.begin_index() != cutting_; }
  // The last packet of the newest such request.
  Psn LastWholePsn() const { return queue_[cutting_ - 1].last_psn; }
  // Whether a packet that was sent belongs to a request that has not completed.
  bool IsUnfinished(Psn psn) const {
    return (AwaitsAck() || begun_) && !Before(psn, queue_[queue_.begin_index()].first_psn);
  }
  bool IsOldest(const WritePacket& packet) const { return packet.request == queue_.begin_index(); }

  // The next new packet, numbered `psn`. It stays the next one until Advance.
  WritePacket Next(Psn psn) {
    if (!begun_) Begin(psn);
    return Describe(cutting_, psn);
  }

  void Advance(const WritePacket& packet) {
    if (!EndsMessage(packet.bth.opcode)) return;
    ++cutting_;
    begun_ = false;
  }

  // After a whole Write with this `header` and no immediate value. If the next request is one of
  // the same length, this numbers it `psn`, advances, changes `header` to suit and returns its
  // payload.
  const uint8_t* TakeAlike(Psn psn, WriteHeader& header) {
    const uint8_t* data = queue_.BeginAlike(IBV_WR_RDMA_WRITE, header.message_length,
                                            [this] { return context_.node().tx_burst.Scratch(); });
    if (data == nullptr) return nullptr;
    SendRequest& request = queue_.newest();
    request.first_psn = request.last_psn = psn;
    ++cutting_;
    ++header.msn;
    header.address = request.remote_address;
    header.rkey = request.rkey;
    return data;
  }

  // How many middle packets, up to `most`, come after this middle one and follow it in memory.
  uint32_t MiddlesAfter(const WritePacket& packet, uint32_t most) const {
    const uint32_t count = std::min(most, queue_[packet.request].last_psn - packet.bth.psn - 1);
    return queue_.InOnePiece(packet.request, packet.offset, (count + 1) * context_.mtu) ? count : 0;
  }

  // A packet that was sent before, of a request that has not completed.
  WritePacket Find(Psn psn) const;

  // Null if the request's keys do not allow it. A first packet answers for the whole request.
  const uint8_t* PayloadOf(const WritePacket& packet) const {
    if (packet.bth.opcode == Opcode::kWriteFirst && !queue_.Accessible(packet.request))
      return nullptr;
    return queue_.Read(packet.request, packet.offset, packet.payload_size,
                       [this] { return context_.node().tx_burst.Scratch(); });
  }

  // Completes, in order, the requests that end before `end`. True if there were any.
  bool CompleteBefore(Psn end);

 private:
  void Begin(Psn psn);

  WritePacket Describe(uint32_t index, Psn psn) const {
    const SendRequest& request = queue_[index];
    const uint32_t offset = (psn - request.first_psn) * context_.mtu;
    const Opcode opcode = WriteOpcode(psn == request.first_psn, psn == request.last_psn,
                                      request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM);
    return {.bth = {.opcode = opcode,
                    .solicited = request.solicited && HasImmediate(opcode),
                    .qpn = context_.peer_qpn,
                    .has_timestamp = context_.config.timestamps,
                    .psn = psn},
            .header = {.rqmsn = request.receive_number,
                       .msn = static_cast<uint16_t>(index - first_request_ + 1),
                       .address = request.remote_address + offset,
                       .rkey = request.rkey,
                       .message_length = request.length,
                       .immediate = request.immediate},
            .request = index,
            .offset = offset,
            .payload_size = std::min(request.length - offset, context_.mtu)};
  }

  Context& context_;
  SendQueue& queue_;
  uint32_t first_request_;
  uint32_t cutting_;    // The oldest request with packets still to send.
  bool begun_ = false;  // Whether that request has its PSNs.
  uint16_t immediates_begun_ = 0;
  uint32_t immediates_in_flight_ = 0;
};

}  // namespace spraynic::mrc
