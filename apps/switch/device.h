// What a port of the switch is bound to.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "lib/fabric/switch_pipeline.h"

namespace spraynic::standalone {

struct DeviceCounters {
  uint64_t rx_frames = 0;
  uint64_t rx_bytes = 0;
  uint64_t rx_ignored = 0;  // Meant for another station, or not IP.
  uint64_t rx_missed = 0;   // Lost before the switch could read them.
  uint64_t tx_frames = 0;
  uint64_t tx_bytes = 0;
  uint64_t tx_dropped = 0;
  uint64_t tx_unresolved = 0;  // Their next hop did not answer.
};

class Device;
class DpdkDevice;

// How devices reach the pipeline and each other. A link is one of the pipeline's ports.
struct Backplane {
  std::optional<SwitchPipeline> pipeline;
  std::vector<Device*> device_of_link;
  std::vector<DpdkDevice*> dpdk_of_link;  // Null for a fabric.
  Nanos now = 0;
  bool links_changed = false;
};

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  // Passes a burst to the pipeline, and returns how many frames it had.
  virtual size_t Poll() = 0;
  // Copies the frame. It need not leave until Flush.
  virtual void Send(uint16_t link, const Transit& transit) = 0;
  // Returns whether frames are still waiting, so that it must be called again soon.
  virtual bool Flush() = 0;

  virtual bool has_link() const = 0;
  virtual DeviceCounters ReadCounters() const = 0;
  virtual void ClearCounters() = 0;
};

}  // namespace spraynic::standalone
