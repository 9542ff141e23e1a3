// What a NIC schedules: something that sends packets, has timers, or both.
#pragma once

#include <concepts>
#include <cstdint>

#include "drivers/driver.h"
#include "lib/transport/timer_heap.h"

namespace spraynic {

class Scheduler;

// These calls come once for a burst of packets, never for each.
class Task {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // Acts on whatever the task has just done.
    virtual void Settle() = 0;
    // What the answers to its packets are looked up by.
    virtual uint32_t qpn() const = 0;
  };

  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task();

  // Whether there is a packet that may go now. If so, next_hop is where.
  virtual bool Ready() const { return false; }
  virtual NextHop next_hop() { return 0; }
  // Sends up to `limit` packets while Ready, and returns how many. 0 if `room` is only on planes
  // that it cannot use.
  virtual uint32_t Transmit(const TxRoom& /*room*/, uint32_t /*limit*/, Nanos /*now*/) { return 0; }
  // After the last packet of a burst that touched it.
  virtual void FinishBurst(Nanos /*now*/) {}

  // Where tasks are many, each leaves the cache between its turns. As one comes near, the first of
  // these starts to fetch the task, and the second what the turn will read beyond it and its owner.
  virtual void PrefetchSelf() const {}
  virtual void PrefetchTurn() const {}

  virtual Nanos deadline() const = 0;
  virtual void OnTimer(Nanos now) = 0;

  // Whether it is in line to send.
  bool queued() const { return queued_; }
  bool sparse() const { return sparse_; }
  // May be null.
  const Owner* owner() const { return owner_; }
  template <std::derived_from<Owner> Derived>
  void SetOwner(Derived& owner) {
    owner_ = &owner;
    owner_size_ = sizeof owner;
  }

 private:
  friend class Scheduler;

  Owner* owner_ = nullptr;
  Scheduler* scheduler_ = nullptr;  // Null until it is first scheduled.
  Nanos timer_ = kNever;
  TimerHeap::Id timer_id_ = 0;
  uint16_t owner_size_ = 0;
  bool queued_ = false;
  bool touched_ = false;
  bool sparse_ = false;       // See Scheduler::MarkSparse.
  bool keeps_place_ = false;  // Its turn has begun, or a sparse task has gone ahead of it.
};

}  // namespace spraynic
