// Serves the control sockets of DPDK's memif PMD, in place of EAL's interrupt thread.
//
// Left to EAL, a peer's death is fatal in two ways. The PMD unmaps the shared rings from the
// interrupt thread with no regard for a burst in progress. And if a client dies before it is
// greeted, the PMD closes a socket that it has registered, which makes EAL panic. So this module
// defines the three functions by which the PMD registers its sockets, and runs the handlers on a
// thread of its own, never during a burst. Calls from the rest of DPDK are passed on to EAL.
#pragma once

#include <atomic>
#include <cstdint>

namespace spraynic::ethdev {

// What the handlers know of a port. A peer's last frames would go with its rings, so a link is not
// taken down until each queue has been found empty.
struct SocketOwner {
  std::atomic<bool> linked = false;
  std::atomic<uint32_t> unread_queues = 0;  // The handlers set every bit, and readers clear them.
  int queue_count = 1;
};

// Held for every change to a port, and by the handlers. Sockets that the PMD makes meanwhile, and
// the connections later accepted on them, belong to `owner`.
class ControlLock {
 public:
  explicit ControlLock(SocketOwner* owner = nullptr);
  ControlLock(const ControlLock&) = delete;
  ControlLock& operator=(const ControlLock&) = delete;
  ~ControlLock();

  bool OwnerHasSockets() const;

  // The PMD leaves its listening socket open when a device closes, with a freed argument.
  void CloseOwnersSockets() const;

 private:
  SocketOwner* owner_;
};

// Held for each burst on a queue of a memif port. It never waits: without it, the burst is put off.
class BurstLock {
 public:
  BurstLock(uint16_t port, int queue);
  BurstLock(const BurstLock&) = delete;
  BurstLock& operator=(const BurstLock&) = delete;
  ~BurstLock();

  explicit operator bool() const { return held_; }

 private:
  std::atomic<bool>& in_burst_;
  bool held_;
};

}  // namespace spraynic::ethdev
