#include "apps/gen/flows/crew.h"

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "apps/gen/cores.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace spraynic::gen::flows {
namespace {

constexpr size_t kMostThreadsByDefault = 4;
// Each makes two rings. Many at once would keep the other hosts waiting until their QPs gave up.
constexpr int kGreetingsPerRound = 8;
// An idle thread soon lets others have its core, and later naps between rounds.
constexpr Nanos kYieldAfter = 50 * kMicrosecond;
constexpr Nanos kNapAfter = 20 * kMillisecond;
constexpr auto kNap = std::chrono::microseconds(50);

size_t DefaultThreads() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  return std::min<size_t>(CPU_COUNT(&allowed), kMostThreadsByDefault);
}

absl::Status Serve(std::span<Host* const> hosts, const std::stop_token& stop) {
  size_t greeter = 0;
  for (Nanos last_work = MonotonicNow(); !stop.stop_requested();) {
    for (int left = kGreetingsPerRound; left > 0 && greeter < hosts.size(); --left) {
      ASSIGN_OR_RETURN(const bool greeted, hosts[greeter]->GreetNext());
      if (!greeted) ++greeter;
    }
    bool busy = false;
    for (Host* host : hosts) {
      ASSIGN_OR_RETURN(const bool moved, host->Step());
      busy |= moved;
    }
    const Nanos now = MonotonicNow();
    if (busy) {
      last_work = now;
    } else if (now - last_work > kNapAfter) {
      std::this_thread::sleep_for(kNap);
    } else if (now - last_work > kYieldAfter) {
      std::this_thread::yield();
    }
  }
  return absl::OkStatus();
}

}  // namespace

Crew::Crew(std::span<const std::unique_ptr<Host>> hosts, std::span<const int> cores) {
  const size_t count = std::min(hosts.size(), cores.empty() ? DefaultThreads() : cores.size());
  for (size_t thread = 0; thread < count; ++thread) {
    std::vector<Host*> share;
    for (size_t i = thread; i < hosts.size(); i += count) share.push_back(hosts[i].get());
    threads_.emplace_back([this, share, cores, thread](const std::stop_token& stop) {
      absl::Status status = cores.empty() ? absl::OkStatus() : Pin(0, cores[thread]);
      if (status.ok()) status = Serve(share, stop);
      const std::lock_guard lock(mutex_);
      status_.Update(status);
    });
  }
}

absl::Status Crew::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace spraynic::gen::flows
