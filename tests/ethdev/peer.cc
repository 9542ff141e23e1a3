// The other process in the ethdev tests: ethdev_peer MODE ADDRESS PEER PORT... [-- EAL_ARGUMENT...]
// It says "ready" once its ports are open. Then by MODE:
//   open   exits
//   ping   checks that its frames come back
//   echo   returns each frame, and tells of changes of link
//   flood  sends and receives as fast as it can
#include <unistd.h>

#include <exception>
#include <iostream>
#include <string>

#include "tests/ethdev/station.h"

namespace spraynic::testing {
namespace {

constexpr unsigned kLifetimeSeconds = 120;

[[noreturn]] void Echo(Station& station) {
  for (bool linked = true;; station.Sleep()) {
    if (station.Linked() != linked) {
      linked = !linked;
      std::cout << (linked ? "link up" : "link down") << '\n';
    }
    for (const Station::Arrival& arrival : station.Receive()) {
      if (!arrival.intact) std::cout << "stray frame\n";
      station.Send(arrival.number, 1);
    }
  }
}

[[noreturn]] void Flood(Station& station) {
  while (true) {
    if (station.HasRoom()) station.Send(0, 16);
    station.Receive();
  }
}

int Main(const std::vector<std::string>& words) {
  alarm(kLifetimeSeconds);
  const auto dashes = std::ranges::find(words, "--");
  Station station({.ports = {words.begin() + 3, dashes},
                   .eal_args = {dashes == words.end() ? dashes : dashes + 1, words.end()},
                   .address = words[1]},
                  words[2]);
  std::cout << std::unitbuf << "ready, frames of " << station.driver().info().max_frame_size
            << '\n';
  if (words[0] == "echo") Echo(station);
  if (words[0] == "flood") Flood(station);
  if (words[0] == "open") return 0;
  const ::testing::AssertionResult result = station.Ping(2000);
  std::cerr << result.message();
  return result ? 0 : 1;
}

}  // namespace
}  // namespace spraynic::testing

int main(int argc, char** argv) {
  try {
    return spraynic::testing::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
