// A real NIC at 192.0.2.2, with one resource and one flow. The test plays the peer.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "lib/nic/nic.h"
#include "lib/uet/flow.h"
#include "tests/support/scripted_driver.h"
#include "tests/uet/frame.h"

namespace spraynic::uet {

inline constexpr Nanos kRtt = 12'800;
inline constexpr uint32_t kMtu = 1024;
inline constexpr uint32_t kRegionSize = 1 << 16;
// Those of the worked example.
inline constexpr uint32_t kJob = 1, kRelativeTarget = 2 << 12 | 15, kRegion = 0x1000;
inline constexpr uint32_t kKey = 0x1ab;
inline constexpr uint32_t kTarget = 0x000901;
inline constexpr uint16_t kPeerId = 77;

// Takes any message, and sends of up to kMtu bytes.
struct Mailbox final : Resource {
  using Resource::Resource;

  uint32_t rights() const override { return UINT32_MAX; }
  ReturnCode Admit(const Inbound&) const override { return ReturnCode::kOk; }
  Verdict Open(Inbound& message) override {
    const bool too_long = message.request.opcode == Opcode::kSend && message.request.length > kMtu;
    return {too_long ? ReturnCode::kTooLong : ReturnCode::kOk};
  }
  bool Place(const Inbound&, uint32_t, Bytes, bool) override { return true; }
  ReturnCode Close(Inbound& message) override {
    done.push_back(message.request.message_id);
    return ReturnCode::kOk;
  }
  std::span<uint8_t> RoomFor(const Inbound&) override { return {}; }
  void OnWritten(const Inbound& message) override { done.push_back(message.request.message_id); }
  void Fail(Inbound&, ReturnCode) override {}

  std::vector<int> done;  // The IDs of the messages that have taken effect.
};

// Sends its requests, with zeros for data, and tries again at once whenever it may.
struct Outbox final : Flow {
  using Flow::Flow;

  bool HasNext() const override { return next < requests.size(); }
  void Begin(Message& message) override {
    message.request = requests[next++];
    Address(message);
  }
  const uint8_t* Read(const Message&, uint32_t, uint32_t, TxBurst&) override {
    return zeros.data();
  }
  bool InOnePiece(const Message&, uint32_t, uint32_t) override { return false; }
  bool Write(const Message&, uint32_t, Bytes data) override {
    fetched.insert(fetched.end(), data.begin(), data.end());
    return true;
  }
  void Finish(const Message& message) override { results.push_back(message.code); }
  void Retry(const Message&) override { next = results.size(); }
  std::optional<Nanos> RetryDelay(ReturnCode, Nanos) override { return 0; }

  std::vector<Request> requests;
  size_t next = 0;
  ByteString zeros = ByteString(kMaxPathMtu);
  ByteString fetched;
  std::vector<ReturnCode> results;
};

class Bench : public ::testing::Test {
 protected:
  Bench() { Restart(); }

  // Makes a new NIC from the settings, with zeroed memory. Tests start with one.
  void Restart() {
    outbox.reset();
    nic.reset();
    counters = std::make_unique<Counters>();
    driver_.link.addresses = {testing::AddressOf(2, false)};
    driver_.link.first_qpn = first_number;
    driver_.link.last_qpn = last_number;
    driver_.on_sent = [this](const ByteString& bytes, uint8_t, Nanos) {
      sent_.push_back(Decode(last_sent = bytes));
    };
    nic.emplace(driver_,
                NicConfig{.uet = config,
                          .reorder_memory = reorder_memory,
                          .key_source = [key = kKey - 0x100]() mutable { return key += 0x100; }},
                *counters);
    memory.assign(kRegionSize, 0);
    Register(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
             IBV_ACCESS_REMOTE_ATOMIC | kAccessIdempotent);
    mailbox.emplace(Resource::Spec{
        .number = kTarget, .job = kJob, .relative = kRelativeTarget, .ordered = ordered});
    testing::Must(nic->uet().directory().Add(*mailbox));
    outbox.emplace(nic->uet(), flow);
  }

  uint32_t Register(uint32_t access, const Pager* pager = nullptr) {
    return testing::Must(nic->memory().Add({.data = memory.data(),
                                            .length = kRegionSize,
                                            .iova = kRegion,
                                            .access = access,
                                            .pager = pager}));
  }

  // The frame waits for the next Feed or Wait.
  void Queue(ByteString bytes) { driver_.inbox.push_back({std::move(bytes), now, 0}); }

  // Each returns what the NIC sends in consequence.
  Frames Feed(const Frame& frame) { return FeedBytes(Encode(frame)); }
  Frames FeedBurst(const Frames& burst) {
    for (const Frame& frame : burst) Queue(Encode(frame));
    return Wait(0);
  }
  Frames FeedBytes(ByteString bytes, Nanos age = 0) {
    driver_.inbox.push_back({std::move(bytes), now - age, 0});
    return Wait(0);
  }
  Frames Post(const Request& request) {
    outbox->requests.push_back(request);
    outbox->Wake();
    return Wait(0);
  }
  Frames Wait(Nanos duration) {
    const Nanos end = now + duration;
    for (nic->Poll(now); !driver_.inbox.empty() || nic->deadline() <= end; nic->Poll(now)) {
      if (driver_.inbox.empty()) now = std::max(now, nic->deadline());
    }
    now = end;
    return std::exchange(sent_, {});
  }

  uint64_t Count(Counter counter) const { return (*counters)[counter]; }
  size_t OpenPdcs() { return nic->uet().pdcs().size(); }
  bool Untouched() const { return memory == ByteString(kRegionSize); }

 private:
  PortMask ports_ = 1;
  testing::ScriptedDriver driver_{1, kRtt, ports_, ports_};
  Frames sent_;

 protected:
  // The settings.
  Config config;
  uint32_t first_number = DriverInfo().first_qpn;
  uint32_t last_number = DriverInfo().last_qpn;
  size_t reorder_memory = 1 << 20;
  bool ordered = true;
  Flow::Spec flow{.address = testing::AddressOf(1, false),
                  .number = kTarget,
                  .job = kJob,
                  .mtu = kMtu,
                  .retry = RetryPolicy::ForRc(14, 7, 0)};

  Nanos now = kSecond;
  ByteString memory;
  ByteString last_sent;
  std::unique_ptr<Counters> counters;
  std::optional<Mailbox> mailbox;
  std::optional<Nic> nic;
  std::optional<Outbox> outbox;
};

}  // namespace spraynic::uet
