// The command line: spraynic gen [EAL ARGUMENTS --] [OPTIONS]
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "apps/gen/traffic.h"

namespace spraynic::gen {

// Makes a process the receiver of the generator that started it, on the socket that is its stdin.
inline constexpr const char* kOwnReceiverFlag = "--own-receiver";

struct Options {
  Traffic traffic;
  // With a workload, only the `seconds` of the above apply.
  std::optional<std::string> workload;
  std::optional<uint32_t> hosts;
  std::optional<uint32_t> rank;
  uint64_t seed = 1;
  std::optional<std::string> listen;
  std::optional<std::string> connect;
  std::optional<std::string> cmdline_file;
  bool own_receiver = false;
  bool interactive = false;
  bool json = false;
  int gid_index = 0;
  int ack_timeout = 14;
  bool ack_timeout_given = false;
  std::vector<int> cores;
};

// Also exports the device options and EAL arguments, which the library reads from the environment.
// Gives no options after it has printed the help.
absl::StatusOr<std::optional<Options>> ParseCommandLine(std::vector<std::string> arguments);

}  // namespace spraynic::gen
