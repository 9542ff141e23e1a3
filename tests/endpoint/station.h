// A message endpoint in virtual time, with a record of all that it has reported.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "lib/endpoint/message_endpoint.h"
#include "tests/nic/cluster.h"
#include "tests/support/status.h"

namespace spraynic::testing {

using endpoint::EndpointConfig;
using endpoint::Operation;
using endpoint::Refusal;
using endpoint::Selector;
using uet::Opcode;
using uet::ReturnCode;
using Data = std::vector<uint8_t>;

inline constexpr uint32_t kEveryRight =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

inline Data Noise(size_t size, uint64_t seed) {
  Data data(size);
  Random random(seed);
  for (uint8_t& byte : data) byte = random.Next();
  return data;
}

struct Transfer {
  // In two pieces, unless its size is even and 100,000 bytes or more.
  endpoint::Segments Pieces() {
    if (data.size() >= 100'000 && data.size() % 2 == 0) return {data.data(), data.size()};
    const size_t half = data.size() / 2;
    endpoint::Segments segments(data.data(), half);
    segments.Add(data.data() + half, data.size() - half);
    return segments;
  }

  Data data;
  std::optional<ReturnCode> code;
  // Of a receive.
  Selector selector;
  endpoint::Header header;
  uint32_t kept = 0;
};

struct Region {
  Data data;
  uint64_t key = 0;
};

class Station final : public endpoint::Observer {
 public:
  explicit Station(Host& on, EndpointConfig config = {}) : host(on) {
    config.rights = kEveryRight;
    core = Must(endpoint::MessageEndpoint::Open(host.nic, config, *this));
    core->target().Enable();
  }

  const endpoint::EndpointAddress& address() const { return core->address(); }
  uint64_t count(Counter counter) const { return host.counters[counter]; }

  // Peers name its bytes by their offsets.
  Region& Expose(Data data, uint32_t rights = kEveryRight) {
    Region& region = regions_.emplace_back(Region{std::move(data)});
    region.key = Must(host.nic.memory().Add({.data = region.data.data(),
                                             .length = region.data.size(),
                                             .access = rights | IBV_ACCESS_LOCAL_WRITE}));
    if ((rights & uet::kAccessIdempotent) != 0) region.key |= uet::kIdempotentKey;
    return region;
  }

  // A fetching atomic leaves its result in place of its operand.
  Transfer& Post(const endpoint::EndpointAddress& to, Operation operation, Data data) {
    Transfer& transfer = posted.emplace_back(Transfer{std::move(data)});
    operation.local = transfer.Pieces();
    operation.atomic.result = transfer.data.data();
    operation.label.context = &transfer;
    EXPECT_EQ(core->initiator().Post(to, operation), Refusal::kNone);
    ++unfinished;
    return transfer;
  }

  Transfer& Receive(size_t size, const Selector& selector = {}) {
    Transfer& transfer = receives.emplace_back(Transfer{.data = Data(size), .selector = selector});
    EXPECT_EQ(core->target().Post({selector, transfer.Pieces(), {&transfer}}), Refusal::kNone);
    return transfer;
  }

  bool HasRoom() const override { return has_room; }
  void OnEnded(const endpoint::Label& label, ReturnCode code) override {
    EXPECT_FALSE(std::exchange(static_cast<Transfer*>(label.context)->code, code));
    --unfinished;
  }
  void OnReceived(const endpoint::Receipt& receipt) override {
    Transfer& transfer = *static_cast<Transfer*>(receipt.label.context);
    EXPECT_FALSE(std::exchange(transfer.code, receipt.code));
    transfer.header = receipt.header;
    transfer.kept = receipt.kept;
    ++received;
  }
  void OnAccessed(const uet::Request& /*request*/, const endpoint::Header& header) override {
    if (header.data) notices.push_back(*header.data);
  }

  Host& host;
  std::unique_ptr<endpoint::MessageEndpoint> core;
  std::deque<Transfer> posted;
  std::deque<Transfer> receives;
  std::vector<uint64_t> notices;
  size_t unfinished = 0;
  size_t received = 0;
  bool has_room = true;

 private:
  std::deque<Region> regions_;
};

}  // namespace spraynic::testing
