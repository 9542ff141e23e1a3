#include "lib/runtime/process_device.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "drivers/capture/capture.h"
#include "drivers/local/local_driver.h"
#include "drivers/local/local_fabric.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"
#include "lib/control/subscriber.h"
#include "lib/fabric/addresses.h"
#include "lib/keys/key_watcher.h"
#include "lib/runtime/counter_json.h"
#include "lib/tss/crypto.h"

namespace spraynic {
namespace {

// Has no destructor to run, so other threads may go on using it while the process exits.
struct Registry {
  std::span<ProcessDevice*> open() { return {queues.data(), queue_count}; }

  std::mutex mutex;
  std::array<ProcessDevice*, kMaxQueues> queues{};
  size_t queue_count = 0;
};
constinit Registry registry;

template <typename Number>
Number SecureRandom() {
  Number number;
  if (TEMP_FAILURE_RETRY(getrandom(&number, sizeof number, 0)) != sizeof number) {
    LogError("getrandom failed, so memory keys could be guessed");
    std::abort();
  }
  return number;
}

// Text that several processes append is not interleaved.
absl::Status AppendToFile(const std::string& path, absl::string_view text) {
  const auto failure = [&] { return absl::ErrnoToStatus(errno, "cannot write to " + path); };
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (file < 0) return failure();
  const absl::Cleanup close_file = [file] { close(file); };
  while (!text.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file, text.data(), text.size()));
    if (written < 0) return failure();
    text.remove_prefix(written);
  }
  return absl::OkStatus();
}

// One for each queue. On a local fabric they share a host, as processes can.
absl::StatusOr<std::vector<std::unique_ptr<Driver>>> OpenDrivers(const DeviceOptions& options) {
  if (options.uses_dpdk()) return OpenEthdevQueues(options.ethdev, options.queues);
  std::vector<std::unique_ptr<Driver>> drivers(options.queues);
  std::optional<int> host = options.host;
  for (std::unique_ptr<Driver>& driver : drivers) {
    ASSIGN_OR_RETURN(driver, AttachToLocalFabric(options.fabric.value_or(kDefaultFabric), host));
    host = HostOf(driver->info().addresses.front());
  }
  return drivers;
}

// a.pcap gives a.pcap, a.q1.pcap and so on.
std::string CaptureFile(std::filesystem::path file, int queue) {
  if (queue == 0) return file;
  return file.replace_extension(absl::StrCat("q", queue, file.extension().string()));
}

// A local fabric's controller state goes when the fabric does. A NIC on DPDK ports knows of no
// fabric, and has state of its own under its address.
absl::StatusOr<std::filesystem::path> ControlDirectory(const DeviceOptions& options,
                                                       const DriverInfo& link) {
  if (options.uses_dpdk()) {
    ASSIGN_OR_RETURN(const std::filesystem::path user, UserDirectory());
    return user / ("control-" + link.addresses.front().ToString());
  }
  ASSIGN_OR_RETURN(const auto fabric, LocalFabric::Open(options.fabric.value_or(kDefaultFabric)));
  return fabric->directory() / "control";
}

// Also gives the NIC in `options` its controller, and the profiles that they name.
absl::StatusOr<std::unique_ptr<control::Subscriber>> Subscribe(DeviceOptions& options,
                                                               const DriverInfo& link) {
  ASSIGN_OR_RETURN(const std::filesystem::path directory, ControlDirectory(options, link));
  ASSIGN_OR_RETURN(std::shared_ptr<control::Store> store, control::Store::Open(directory));
  auto subscriber = std::make_unique<control::Subscriber>(
      std::move(store), options.uses_dpdk() ? 0 : HostOf(link.addresses.front()));
  options.nic.controller = subscriber.get();
  if (options.ev_profile) {
    ASSIGN_OR_RETURN(options.nic.mrc.ev_profile, subscriber->UseEvProfile(*options.ev_profile));
  }
  if (options.cc_profile) {
    ASSIGN_OR_RETURN(options.nic.mrc.congestion, subscriber->UseCcProfile(*options.cc_profile));
  }
  return subscriber;
}

// Each queue needs its own, which has its own nonces.
absl::StatusOr<std::shared_ptr<uet::Protection>> Protect(
    const std::shared_ptr<const tss::Keyring>& keyring, const DriverInfo& link) {
  if (const tss::Domain domain = keyring->Get().domain;
      domain.mode == tss::Mode::kClient && std::ranges::count(link.addresses, domain.client) == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the key file is for the client at ", domain.client.ToString(), ", but this device is ",
        link.addresses.front().ToString(), "; make its own with `spraynic keys client`"));
  }
  ASSIGN_OR_RETURN(const tss::Crypto* crypto, tss::LoadCrypto());
  return crypto->Protect(keyring, SecureRandom<uint64_t>);
}

}  // namespace

ProcessDevice::ProcessDevice(std::unique_ptr<Driver> driver, std::unique_ptr<CounterPage> page,
                             std::unique_ptr<control::Subscriber> subscriber,
                             const DeviceOptions& options, int queue, Device::Helper helper)
    : subscriber_(std::move(subscriber)),
      options_(options),
      stats_file_(options.stats_file),
      page_(std::move(page)),
      device_(std::move(driver), options.nic, page_->counters(),
              options.polling_cores.empty() ? std::nullopt
                                            : std::optional(options.polling_cores[queue]),
              helper) {}

// NOLINTNEXTLINE(bugprone-exception-escape): the JSON has no value of the wrong type.
ProcessDevice::~ProcessDevice() { Report(); }

absl::StatusOr<std::vector<std::unique_ptr<ProcessDevice>>> ProcessDevice::Open(
    DeviceOptions options, Device::Helper helper) {
  for (const int core : options.polling_cores) RETURN_IF_ERROR(Device::CheckCore(core));
  options.nic.key_source = SecureRandom<uint32_t>;
  if (!options.stats_file.empty()) {
    RETURN_IF_ERROR(AppendToFile(options.stats_file, ""));
    options.stats_file = std::filesystem::absolute(options.stats_file);
  }
  std::shared_ptr<const tss::Keyring> keyring;
  if (!options.key_file.empty()) {
    ASSIGN_OR_RETURN(keyring, tss::WatchKeyFile(options.key_file));
  }
  ASSIGN_OR_RETURN(std::vector<std::unique_ptr<Driver>> drivers, OpenDrivers(options));
  std::vector<std::unique_ptr<ProcessDevice>> queues;
  for (int queue = 0; queue < options.queues; ++queue) {
    std::unique_ptr<Driver> driver = std::move(drivers[queue]);
    if (!options.pcap_file.empty()) {
      ASSIGN_OR_RETURN(driver, CaptureTo(CaptureFile(options.pcap_file, queue), std::move(driver)));
    }
    if (keyring != nullptr) {
      ASSIGN_OR_RETURN(options.nic.uet.protection, Protect(keyring, driver->info()));
    }
    options.nic.seed = SecureRandom<uint64_t>();
    ASSIGN_OR_RETURN(auto subscriber, Subscribe(options, driver->info()));
    ASSIGN_OR_RETURN(std::unique_ptr<CounterPage> page, CounterPage::Create(driver->info(), queue));
    LogInfo("the device is " + driver->info().description);
    queues.emplace_back(new ProcessDevice(std::move(driver), std::move(page), std::move(subscriber),
                                          options, queue, helper));
  }
  return queues;
}

absl::Status ProcessDevice::OpenQueues() {
  ASSIGN_OR_RETURN(DeviceOptions options, OptionsFromEnvironment());
  ASSIGN_OR_RETURN(auto queues, Open(std::move(options), Device::Helper::kThread));
  for (auto& queue : queues) registry.queues[registry.queue_count++] = queue.release();
  return absl::OkStatus();
}

absl::StatusOr<ProcessDevice::Handle> ProcessDevice::Acquire() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, AfterForkInChild);
  const std::lock_guard lock(registry.mutex);
  if (registry.open().empty()) RETURN_IF_ERROR(OpenQueues());
  ProcessDevice* queue = std::ranges::min(registry.open(), {}, &ProcessDevice::handles_);
  ++queue->handles_;
  return Handle(queue);
}

void ProcessDevice::Releaser::operator()(ProcessDevice* device) const {
  if (device->inherited_) return;
  // Held to the end, so that the next Acquire finds the host and the ports free.
  const std::lock_guard lock(registry.mutex);
  --device->handles_;
  const std::span<ProcessDevice*> queues = registry.open();
  if (std::ranges::any_of(queues, &ProcessDevice::handles_)) return;
  registry.queue_count = 0;
  for (const ProcessDevice* queue : queues) delete queue;
}

void ProcessDevice::AfterForkInChild() {
  for (ProcessDevice* queue : registry.open()) queue->inherited_ = true;
  // The mutex may belong to a thread that the child does not have.
  new (&registry) Registry;
}

// The device is left running, since other threads may be inside it.
void ProcessDevice::AtExit() {
  const std::unique_lock lock(registry.mutex, std::try_to_lock);
  if (lock) std::ranges::for_each(registry.open(), &ProcessDevice::Report);
}

void ProcessDevice::Report() {
  page_->Withdraw();
  if (stats_file_.empty()) return;
  const absl::Status status =
      AppendToFile(std::exchange(stats_file_, ""), ToJson(page_->Snapshot()) + '\n');
  if (!status.ok()) LogError(status.message());
}

}  // namespace spraynic
