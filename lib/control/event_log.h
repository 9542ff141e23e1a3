// EV events, on their way from the NICs of a network to any number of controllers.
#pragma once

#include <mrc_ctl.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "drivers/local/doorbell.h"
#include "lib/base/nanos.h"

namespace spraynic::control {

// A ring in shared memory; all zeros is empty. Writers never wait, and overwrite the oldest event.
class EventLog {
 public:
  static constexpr uint32_t kCapacity = 4096;

  // Sees the events added after it was made.
  class Reader {
   public:
    // With a `host`, only that host's.
    Reader(EventLog& log, std::optional<int> host) : log_(log), host_(host), next_(log.end()) {}

    std::optional<mrc_ctl_ev_event> Take(Nanos now);
    // Whether Take has something to give.
    bool Ready(Nanos now);

   private:
    EventLog& log_;
    std::optional<int> host_;
    uint64_t next_;
    uint64_t dropped_ = 0;
    Nanos give_up_at_ = kNever;  // On an event that its writer has not finished.
    std::optional<mrc_ctl_ev_event> ready_;
  };

  void Add(const mrc_ctl_ev_event& event, int host);
  // Rung after each event.
  Doorbell& doorbell() { return doorbell_; }

 private:
  struct Record {
    mrc_ctl_ev_event event;
    int host;
  };
  using Words = std::array<uint32_t, sizeof(Record) / sizeof(uint32_t)>;

  struct Slot {
    std::atomic<uint64_t> stamp;  // One more than the event's number, and 0 while it is written.
    // A Record, which a reader may copy while it is overwritten.
    std::array<std::atomic<uint32_t>, std::tuple_size_v<Words>> words;
  };

  uint64_t end() const { return end_.load(std::memory_order_acquire); }

  std::atomic<uint64_t> end_;
  Doorbell doorbell_;
  std::array<Slot, kCapacity> slots_;
};

}  // namespace spraynic::control
