// Prints the megabytes that an endpoint gains from 100,000 known peers, of which 10 are active.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>

#include "tests/provider/rig.h"

namespace spraynic::testing {
namespace {

constexpr size_t kActive = 10, kIdleHosts = 9999, kRanksPerHost = 10;
constexpr size_t kMessageSize = 1 << 20;
constexpr int kRounds = 20;

// Leaves out the fabric's rings, which are shared memory.
double PrivateMegabytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "RssAnon:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024 / 1e6;
}

void Finish(const Rig& rig, ssize_t posted) {
  Ok(posted);
  Ok(-rig.Next().err);
}

// Each message starts with the name to which it goes back.
[[noreturn]] void Echo(int names) {
  {
    Rig rig;
    rig.Open();
    Ok(write(names, rig.name().data(), sizeof(Name)));
    std::vector<char> message(kMessageSize);
    fi_addr_t sender = FI_ADDR_NOTAVAIL;
    for (int round = 0; round < kRounds; ++round) {
      Finish(rig, fi_recv(rig.ep, message.data(), kMessageSize, nullptr, FI_ADDR_UNSPEC, nullptr));
      if (round == 0) Ok(fi_av_insert(rig.av, message.data(), 1, &sender, 0, nullptr));
      Finish(rig, fi_send(rig.ep, message.data(), kMessageSize, nullptr, sender, nullptr));
    }
  }
  _exit(0);
}

double Measure() {
  std::array<int, 2> names{};
  Ok(pipe(names.data()));
  for (size_t peer = 0; peer < kActive; ++peer) {
    if (fork() == 0) Echo(names[1]);
  }
  Rig rig;
  rig.Open();
  std::vector<char> out(kMessageSize), in(kActive * kMessageSize);
  std::ranges::copy(rig.name(), out.begin());

  const double before = PrivateMegabytes();
  for (size_t peer = 0; peer < kActive; ++peer) {
    Name name{};
    Ok(read(names[0], name.data(), sizeof name));
    Ok(fi_av_insert(rig.av, name.data(), 1, nullptr, 0, nullptr));
  }
  Ok(fi_av_insertsym(rig.av, "10.64.0.1", kIdleHosts, "0", kRanksPerHost, nullptr, 0, nullptr));
  for (int round = 0; round < kRounds; ++round) {
    for (fi_addr_t peer = 0; peer < kActive; ++peer) {
      Ok(fi_recv(rig.ep, &in[peer * kMessageSize], kMessageSize, nullptr, peer, nullptr));
      Ok(fi_send(rig.ep, out.data(), kMessageSize, nullptr, peer, nullptr));
    }
    for (size_t left = 2 * kActive; left > 0; --left) Finish(rig, 0);
  }
  const double gained = PrivateMegabytes() - before;
  while (wait(nullptr) > 0) {
  }
  return gained;
}

}  // namespace
}  // namespace spraynic::testing

// NOLINTNEXTLINE(bugprone-exception-escape): the message of an exception is the report.
int main() { std::cout << spraynic::testing::Measure() << '\n'; }
