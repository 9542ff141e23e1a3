// The contract between a NIC and whatever moves its frames.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lib/base/nanos.h"
#include "lib/base/ports.h"
#include "lib/wire/address.h"
#include "lib/wire/frame.h"
#include "lib/wire/route.h"

namespace spraynic {

// Fixed for the life of a driver.
struct DriverInfo {
  static constexpr uint32_t kLongestBurst = 64;

  // Its address of the same family, or null.
  const IpAddress* AddressLike(const IpAddress& other) const {
    const IpAddress& own = other.is_v4() ? addresses.front() : addresses.back();
    return own.is_v4() == other.is_v4() ? &own : nullptr;
  }

  std::string description;           // For people: "host 8 of fabric default".
  std::vector<IpAddress> addresses;  // The GID table. At most one of each family, IPv4 first.
  MacAddress mac{};                  // Of port 0.
  int port_count = 1;
  // The QP numbers that reach this NIC. Processes that share a host each have their own range.
  uint32_t first_qpn = 0x10;
  uint32_t last_qpn = 0xfffffe;
  uint32_t max_frame_size = kMaxFrameSize;
  // How many frames the NIC should take before it answers them. At most kLongestBurst.
  uint32_t receive_burst = 32;
  // What all ports together can carry, or what software can when they have no limit.
  double gbps = 0;
  // How much longer a round trip takes because software stands at each end. Windows are sized to
  // cover it. Zero in virtual time.
  Nanos host_delay = 0;
  // Whether frames cross devices or processes that may restart, so that QPs should wait longer.
  bool has_outages = false;
  bool trims = false;          // Whether the switches trim when a queue is full.
  bool source_routed = false;  // Whether the switches are known to follow uSIDs.
  // Whether this core copies each frame in, so that it is in this core's cache when the NIC reads
  // it.
  bool frames_are_cached = false;
  // Whether the network carries only a payload's length, and delivers zeros. The NIC then has no
  // reason to copy one.
  bool blank_payloads = false;
};

// What a driver can take towards one destination at this moment.
struct TxRoom {
  uint32_t bytes = 0;  // Of data frames; the last frame may overshoot by its own size.
  PortMask ports = 0;  // Those with space. Never empty unless `bytes` is 0.
  Nanos retry_at = 0;  // If `bytes` is 0, when to ask again.
};

// Frames that have left this NIC, and wait in shared memory for another process to read them.
struct SendRing {
  int32_t reader_pid;
  uint32_t bytes;
  uint32_t capacity;
};

// One thread at a time uses a driver, except where a method says otherwise. No method blocks but
// Wait, and none fails: a frame that cannot go is dropped, as on any network.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  virtual const DriverInfo& info() const = 0;
  virtual MacAddress PortMac(int /*port*/) const { return info().mac; }

  // Any address has a route, this NIC's own included. If nothing is there the frames are lost.
  // `qpn` chooses among the processes that share that address. A multicast group's frames come back
  // to this NIC too.
  virtual Route RouteTo(const IpAddress& destination, uint32_t qpn) = 0;

  // The ports that have a link. Cheap enough to ask on every poll.
  virtual PortMask LivePorts(Nanos now) = 0;

  // Fills the start of `frames` and returns how many. Their bytes stay valid until Release, which
  // follows each call that returned any.
  virtual size_t Receive(std::span<RxFrame> frames, Nanos now) = 0;
  virtual void Release() = 0;

  // Asked before each run of data frames. Control frames go without asking. A destination that
  // stays full must come to look empty, and lose frames, so that retry timers can run out.
  virtual TxRoom Room(NextHop next_hop, Nanos now) = 0;

  // How many bytes a frame sent there now would wait behind. 0 unless the driver can tell,
  // and sees that the destination is reading at this moment.
  virtual uint32_t Backlog(NextHop /*next_hop*/, Nanos /*now*/) { return 0; }

  // Copies the frames, and may change their headers. Returns how many it had to drop before the
  // first link. They need not leave until Flush.
  virtual size_t Transmit(std::span<TxFrame> frames, Nanos now) = 0;
  virtual void Flush() = 0;

  // For people who are watching.
  virtual std::vector<SendRing> SendRings() { return {}; }

  // Sleeping takes two steps, so that the caller can give up its lock between them. PrepareToWait
  // returns the latest time to which the caller may sleep, which is at most `now` if frames are
  // waiting. Wait then returns at `until`, or earlier if a frame or an Interrupt has come since.
  // Wait and Interrupt may overlap with any other method.
  virtual Nanos PrepareToWait(Nanos now) = 0;
  virtual void Wait(Nanos until) = 0;
  virtual void Interrupt() = 0;
};

}  // namespace spraynic
