// A client of DPDK's telemetry, which greets each connection and then answers one command at a
// time.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "apps/common/wait_for_input.h"
#include "apps/spraynic/top/networks.h"
#include "lib/base/clock.h"
#include "lib/base/file_descriptor.h"
#include "lib/base/user_directory.h"

namespace spraynic::top {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr size_t kLongestReply = 64 << 10;

// With no reply, or a strange one, reading it throws.
Json Receive(int socket, Nanos deadline) {
  std::string reply(kLongestReply, '\0');
  WaitForInput(socket, std::max<Nanos>(deadline - MonotonicNow(), 0));
  reply.resize(std::max<ssize_t>(recv(socket, reply.data(), reply.size(), 0), 0));
  return Json::parse(reply);
}

Json Ask(int socket, const std::string& command, Nanos deadline) {
  send(socket, command.data(), command.size(), MSG_NOSIGNAL);
  return Receive(socket, deadline).at(command);
}

NetworkReading Read(const std::string& name, int socket, Nanos deadline) try {
  NetworkReading reading{.name = name, .answered = true};
  Receive(socket, deadline);
  reading.down = Ask(socket, "/switch/info", deadline).at("down");
  const Json counters = Ask(socket, "/switch/counters", deadline);
  reading.taken_at = MonotonicNow();
  for (const auto& [counter, value] : counters.items()) reading.Count(counter, value);
  for (const Json& queue : Ask(socket, "/switch/queues", deadline)) {
    const auto field = [&queue](const char* key) { return queue.at(key).get<uint64_t>(); };
    reading.queues.push_back({queue.at("queue"), field("depth"), field("limit"), field("peak"),
                              field("marked"), field("trimmed"), field("dropped")});
  }
  return reading;
} catch (const Json::exception&) {
  return {.name = name};
}

}  // namespace

std::vector<NetworkReading> ReadSwitches(Nanos patience) {
  std::vector<NetworkReading> readings;
  const absl::StatusOr<fs::path> user = UserDirectory();
  if (!user.ok()) return readings;
  std::error_code ignored;
  for (const fs::directory_entry& link : fs::directory_iterator(*user / "switches", ignored)) {
    const std::string name = "switch:" + link.path().filename().string();
    sockaddr_un address{.sun_family = AF_UNIX};
    fs::read_symlink(link, ignored).native().copy(address.sun_path, sizeof address.sun_path - 1);
    const FileDescriptor client(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (connect(client.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) {
      readings.push_back(Read(name, client.get(), MonotonicNow() + patience));
    } else if (errno == EAGAIN) {  // It is stopped. Otherwise it was killed, and left its link.
      readings.push_back({.name = name});
    }
  }
  std::ranges::sort(readings, {}, &NetworkReading::name);
  return readings;
}

}  // namespace spraynic::top
