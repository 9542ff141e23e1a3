#include "lib/runtime/process_device.h"

#include <pthread.h>
#include <sys/random.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <new>
#include <utility>

#include "drivers/capture/capture.h"
#include "drivers/local/local_driver.h"
#include "drivers/local/local_fabric.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"
#include "lib/control/subscriber.h"
#include "lib/fabric/addresses.h"
#include "lib/runtime/counter_json.h"

namespace spraynic {
namespace {

// Has no destructor to run, so other threads may go on using it while the process exits.
struct Registry {
  std::mutex mutex;
  ProcessDevice* open = nullptr;
  int handles = 0;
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

absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const DeviceOptions& options) {
  ASSIGN_OR_RETURN(
      std::unique_ptr<Driver> driver,
      options.uses_dpdk()
          ? OpenEthdev(options.ethdev)
          : AttachToLocalFabric(options.fabric.value_or(kDefaultFabric), options.host));
  if (options.pcap_file.empty()) return driver;
  return CaptureTo(options.pcap_file, std::move(driver));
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

}  // namespace

ProcessDevice::ProcessDevice(std::unique_ptr<Driver> driver, std::unique_ptr<CounterPage> page,
                             std::unique_ptr<control::Subscriber> subscriber,
                             const DeviceOptions& options)
    : subscriber_(std::move(subscriber)),
      options_(options),
      stats_file_(options.stats_file),
      page_(std::move(page)),
      device_(std::move(driver), options.nic, page_->counters()) {}

absl::StatusOr<ProcessDevice*> ProcessDevice::Open() {
  ASSIGN_OR_RETURN(DeviceOptions options, OptionsFromEnvironment());
  options.nic.seed = SecureRandom<uint64_t>();
  options.nic.key_source = SecureRandom<uint32_t>;
  if (!options.stats_file.empty()) {
    RETURN_IF_ERROR(AppendToFile(options.stats_file, ""));
    options.stats_file = std::filesystem::absolute(options.stats_file);
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Driver> driver, OpenDriver(options));
  ASSIGN_OR_RETURN(auto subscriber, Subscribe(options, driver->info()));
  ASSIGN_OR_RETURN(std::unique_ptr<CounterPage> page, CounterPage::Create(driver->info()));
  LogInfo("the device is " + driver->info().description);
  return new ProcessDevice(std::move(driver), std::move(page), std::move(subscriber), options);
}

absl::StatusOr<ProcessDevice::Handle> ProcessDevice::Acquire() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, AfterForkInChild);
  const std::lock_guard lock(registry.mutex);
  if (registry.open == nullptr) {
    ASSIGN_OR_RETURN(registry.open, Open());
  }
  ++registry.handles;
  return Handle(registry.open);
}

void ProcessDevice::Releaser::operator()(ProcessDevice* device) const {
  if (device->inherited_) return;
  // Held to the end, so that the next Acquire finds the host and the ports free.
  const std::lock_guard lock(registry.mutex);
  if (--registry.handles != 0) return;
  registry.open = nullptr;
  device->Report();
  delete device;
}

void ProcessDevice::AfterForkInChild() {
  if (registry.open != nullptr) {
    registry.open->inherited_ = true;
    // Otherwise the child's share in the lock would keep the page listed after the parent's death.
    registry.open->page_.reset();
  }
  // The mutex may belong to a thread that the child does not have.
  new (&registry) Registry;
}

// The device is left running, since other threads may be inside it.
void ProcessDevice::AtExit() {
  const std::unique_lock lock(registry.mutex, std::try_to_lock);
  if (lock && registry.open != nullptr) registry.open->Report();
}

void ProcessDevice::Report() {
  page_->Withdraw();
  if (stats_file_.empty()) return;
  const absl::Status status =
      AppendToFile(std::exchange(stats_file_, ""), ToJson(page_->Snapshot()) + '\n');
  if (!status.ok()) LogError(status.message());
}

}  // namespace spraynic
