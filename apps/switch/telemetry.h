// The switch's Report, through DPDK's telemetry socket.
#pragma once

#include <filesystem>

namespace spraynic::standalone {

class RunningSwitch;

// For `dpdk-telemetry.py -f`.
inline constexpr char kTelemetryPrefix[] = "spraynic";

// There is one in a process. While it lives, switches/PID in the user's directory is a link to the
// socket.
class Telemetry {
 public:
  explicit Telemetry(const RunningSwitch& running);
  Telemetry(const Telemetry&) = delete;
  Telemetry& operator=(const Telemetry&) = delete;
  ~Telemetry();

  // DPDK asks on threads of its own. They wait for the switch's thread to call this, so that
  // forwarding needs no locks or atomics.
  void Answer() const;

 private:
  const RunningSwitch& running_;
  std::filesystem::path link_;
};

}  // namespace spraynic::standalone
