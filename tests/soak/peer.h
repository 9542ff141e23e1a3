// A process that exchanges checked streams with others, through librdmacm and verbs.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "lib/base/nanos.h"

namespace spraynic::testing {

inline constexpr size_t kMaxPeers = 16;

// What a test and the peers that it forks tell each other.
struct Scoreboard {
  struct Row {
    // Raised before its process ends. Only that excuses a broken connection to it.
    std::atomic<uint32_t> life{1};
    std::atomic<uint32_t> listening_life;
    std::atomic<uint32_t> exiting_life;  // Set by the test, to have it call exit.
    // These count over all its lives.
    std::array<std::atomic<uint64_t>, kMaxPeers> messages_from;
    std::atomic<uint64_t> bytes;
    std::atomic<uint64_t> streams_sent;
  };

  static std::shared_ptr<Scoreboard> Create();

  std::array<Row, kMaxPeers> rows;
};

struct PeerPlan {
  uint32_t index = 0;
  std::vector<uint32_t> targets;  // It keeps a stream going to each of these.
  Nanos pace = kMillisecond;      // Between its turns.
  uint32_t longest_stream = 4;    // In messages.
  bool once = false;              // Whether it exits after one stream to each target.
  uint64_t seed = 0;
};

// Exits without closing anything, or throws.
[[noreturn]] void RunPeer(const PeerPlan& plan, Scoreboard& board);

}  // namespace spraynic::testing
