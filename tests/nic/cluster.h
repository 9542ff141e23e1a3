// Real NICs on a fabric in virtual time.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "drivers/virtual_time/virtual_network.h"
#include "lib/nic/nic.h"
#include "tests/nic/choked_driver.h"

namespace spraynic::testing {

// Registered memory.
struct Buffer {
  uint64_t address(size_t offset = 0) const { return reinterpret_cast<uint64_t>(&bytes[offset]); }

  std::vector<uint8_t> bytes;
  uint32_t key = 0;
};

struct Host {
  Host(Driver& driver, NicConfig config);

  Buffer& Register(size_t size);

  Counters counters;
  std::deque<CompletionQueue> cqs;
  std::deque<Buffer> buffers;
  Nic nic;
};

// One end of a connection.
struct End {
  absl::Status Write(uint64_t id, const Buffer& from, size_t from_offset, const Buffer& to,
                     size_t to_offset, uint32_t size) const;
  std::vector<ibv_wc> TakeSendCompletions() const;
  std::vector<ibv_wc> TakeReceiveCompletions() const;

  Host* host = nullptr;
  QueuePair* qp = nullptr;
  CompletionQueue* send_cq = nullptr;
  CompletionQueue* receive_cq = nullptr;
};

struct ConnectOptions {
  std::optional<mrc::ConnectionConfig> mrc =
      mrc::ConnectionConfig();    // Unset for the cluster's own.
  ibv_qp_type type = IBV_QPT_RC;  // With IBV_QPT_XRC_SEND, the second end is the receiving kind.
  ibv_mtu mtu = IBV_MTU_4096;
  uint8_t gid_index = 0;
  uint32_t first_psn = 0;
  uint32_t depth = 256;
  uint8_t timeout = 14;
  uint8_t rnr_retry = 7;
  uint8_t reads_in_flight = 4;
  uint32_t rights = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
};

class Cluster {
 public:
  explicit Cluster(const FabricConfig& config = {}, uint64_t seed = 1,
                   Transport transport = Transport::kRoce)
      : network_(config, seed), seed_(seed), transport_(transport) {}

  VirtualNetwork& network() { return network_; }
  Nanos now() const { return network_.now(); }

  Host& AddHost(int number, NicConfig config = {});
  static std::pair<End, End> Connect(Host& a, Host& b, const ConnectOptions& options = {});

  // Hosts are counted in the order of adding. One that is paused does not run, and its frames wait.
  size_t host_count() const { return members_.size(); }
  void Pause(size_t host, Nanos until);
  // From now on hosts run only at multiples of `period`, and so read their frames in bursts.
  void PollEvery(Nanos period) { poll_period_ = period; }
  ChokedDriver& DriverOf(size_t host) { return members_[host].driver; }

  // Makes that a moment at which something happens.
  void SetAlarm(Nanos time) { alarm_ = time; }
  // Asks `done` after every moment at which anything happened. False if `limit` passes first.
  bool RunUntil(const std::function<bool()>& done, Nanos limit = 10 * kSecond);
  void RunFor(Nanos duration) {
    RunUntil([] { return false; }, duration);
  }

 private:
  struct Member {
    Member(VirtualHost& attached, NicConfig config)
        : port(attached),
          driver(attached, /*frames_are_cached=*/config.seed % 2 == 0),
          host(driver, std::move(config)) {}

    // When its NIC must next be polled, if no more frames come.
    Nanos NextPoll(Nanos period) const {
      const Nanos due = std::max(paused_until, std::min(port.next_arrival(), host.nic.deadline()));
      return due == kNever ? kNever : (due + period - 1) / period * period;
    }

    VirtualHost& port;
    ChokedDriver driver;
    Host host;
    Nanos paused_until = 0;
  };

  VirtualNetwork network_;
  uint64_t seed_;
  Transport transport_;
  std::deque<Member> members_;
  Nanos poll_period_ = 1;
  Nanos alarm_ = kNever;
};

}  // namespace spraynic::testing
