#include "drivers/ethdev/eal.h"

#include <bpf/libbpf.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_hypervisor.h>
#include <rte_log.h>
#include <sched.h>
#include <xdp/libxdp.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "drivers/ethdev/memif_control.h"
#include "lib/base/log.h"
#include "lib/base/service_thread.h"

namespace spraynic::ethdev {
namespace {

using Arguments = std::vector<std::string>;

// Address space for the pools. Only the pages in use become resident.
constexpr size_t kLeastHeapMegabytes = 512;
constexpr size_t kMegabytesPerQueue = 64;

// DPDK's log, kept off the program's standard error. Its last lines explain a failure.
class DpdkLog {
 public:
  static DpdkLog& Get() {
    static auto* const log = new DpdkLog;
    return *log;
  }

  void Divert() {
    const auto write = [](void*, const char* text, size_t size) -> ssize_t {
      Get().Add(absl::StripAsciiWhitespace({text, size}));
      return size;
    };
    FILE* stream = fopencookie(nullptr, "w", {.write = write});
    setlinebuf(stream);
    rte_openlog_stream(stream);
    // The libraries under af_xdp chatter even when all is well.
    libbpf_set_print([](libbpf_print_level level, const char* format, va_list arguments) {
      return level == LIBBPF_WARN ? std::vfprintf(rte_log_get_stream(), format, arguments) : 0;
    });
    libxdp_set_print([](libxdp_print_level level, const char* format, va_list arguments) {
      return level == LIBXDP_WARN ? std::vfprintf(rte_log_get_stream(), format, arguments) : 0;
    });
  }

  Arguments Take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(lines_, {});
  }

 private:
  static constexpr size_t kLinesKept = 3;

  void Add(absl::string_view line) {
    LogDebug(line);
    const std::lock_guard lock(mutex_);
    if (lines_.size() == kLinesKept) lines_.erase(lines_.begin());
    lines_.emplace_back(line);
  }

  std::mutex mutex_;
  Arguments lines_;
};

// One lcore that may run wherever the caller may, so that EAL starts no workers and pins nothing.
std::string FloatingLcore() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return absl::StrCat("--lcores=0@(", absl::StrJoin(cpus, ","), ")");
}

// Adds what the user left unsaid.
Arguments Complete(const Arguments& given, const std::vector<PortSpec>& ports, int queue_count) {
  Arguments all = {"spraynic"};
  all.insert(all.end(), given.begin(), given.end());
  const auto add_unless = [&](std::initializer_list<const char*> options, std::string argument) {
    if (!HasAny(all, options)) all.push_back(std::move(argument));
  };
  for (const PortSpec& port : ports) {
    if (port.kind != PortSpec::Kind::kPci) continue;
    all.push_back(absl::StrCat("--allow=", port.target, ",", absl::StrJoin(port.options, ",")));
  }
  // Hardware needs huge pages for DMA. Virtual devices do not.
  add_unless({"-a", "--allow", "--no-huge", "--huge", "--in-memory", "--socket-", "--single-file"},
             "--no-huge");
  const size_t heap =
      std::max(kLeastHeapMegabytes, kMegabytesPerQueue * queue_count * ports.size());
  if (HasAny(all, {"--no-huge"})) add_unless({"-m"}, absl::StrCat("-m", heap));
  add_unless({"-a", "--allow", "--no-pci"}, "--no-pci");
  add_unless({"--no-shconf", "--in-memory", "--file-prefix"},
             HasAny(all, {"--no-huge"}) ? "--no-shconf" : "--in-memory");
  add_unless({"--telemetry", "--no-telemetry"}, "--no-telemetry");
  add_unless({"-l", "-c", "--lcores"}, FloatingLcore());
  // On Hyper-V this driver takes over unrouted interfaces unless it is told not to.
  if (rte_hypervisor_get() == RTE_HYPERVISOR_HYPERV &&
      !absl::StrContains(absl::StrJoin(given, " "), "net_vdev_netvsc")) {
    all.emplace_back("--vdev=net_vdev_netvsc,ignore=1");
  }
  return all;
}

absl::Status Initialise(Arguments arguments) {
  LogDebug(absl::StrCat("starting DPDK: ", absl::StrJoin(arguments, " ")));
  if (!HasAny(arguments, {"--log-level"})) DpdkLog::Get().Divert();
  // EAL keeps pointers into its arguments.
  static auto* const kept = new Arguments(std::move(arguments));
  std::vector<char*> argv;
  for (std::string& argument : *kept) argv.push_back(argument.data());
  argv.push_back(nullptr);

  // EAL sets the affinity of the thread that starts it, and its own threads inherit that thread's
  // signal mask.
  absl::Status outcome;
  ServiceThread("spraynic-eal", [&] {
    if (rte_eal_init(argv.size() - 1, argv.data()) < 0)
      outcome = DpdkError("start DPDK", rte_errno);
  }).join();
  return outcome;
}

}  // namespace

bool HasAny(const Arguments& arguments, std::initializer_list<const char*> options) {
  return std::ranges::any_of(arguments, [&](const std::string& argument) {
    return std::ranges::any_of(
        options, [&](const char* option) { return absl::StartsWith(argument, option); });
  });
}

absl::Status StartEal(const Arguments& arguments, const std::vector<PortSpec>& ports,
                      int queue_count) {
  const ControlLock lock;
  static const auto* const first_arguments = new Arguments(arguments);
  static const auto* const outcome =
      new absl::Status(Initialise(Complete(arguments, ports, queue_count)));
  if (outcome->ok() && !arguments.empty() && arguments != *first_arguments) {
    return absl::FailedPreconditionError(
        "DPDK is already running in this process with other EAL arguments; give the same ones");
  }
  return *outcome;
}

absl::Status DpdkError(absl::string_view action, int code) {
  const Arguments lines = DpdkLog::Get().Take();
  return absl::FailedPreconditionError(
      absl::StrCat("cannot ", action, " (",
                   lines.empty() ? rte_strerror(std::abs(code)) : absl::StrJoin(lines, "; "), ")"));
}

void ForgetDpdkLog() { DpdkLog::Get().Take(); }

}  // namespace spraynic::ethdev
