#include "lib/tss/key_watcher.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/tss/key_file.h"

namespace spraynic::tss {
namespace {

constexpr std::chrono::milliseconds kInterval(100);

class KeyWatcher final : public Keyring {
 public:
  KeyWatcher(std::string path, const KeyFile& file)
      : Keyring(file.InForce(std::time(nullptr))), path_(std::move(path)), file_(file) {
    // The program's signals are for its own threads.
    sigset_t all, former;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
    pthread_sigmask(SIG_SETMASK, &former, nullptr);
  }

 private:
  void Run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "spraynic-keys");
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
      Reread();
      Set(file_.InForce(std::time(nullptr)));
    }
  }

  void Reread() {
    const absl::StatusOr<KeyFile> file = KeyFile::Read(path_);
    if (file.ok()) file_ = *file;
    failures_ = file.ok() ? 0 : failures_ + 1;
    // A single failure may be a copy that was still being written.
    if (failures_ == 2) {
      LogWarning(absl::StrCat(file.status().message(), "; going on with the keys read before"));
    }
  }

  const std::string path_;
  KeyFile file_;
  uint64_t failures_ = 0;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Keyring>> WatchKeyFile(const std::string& path) {
  ASSIGN_OR_RETURN(const KeyFile file, KeyFile::Read(path));
  return std::make_shared<KeyWatcher>(std::filesystem::absolute(path), file);
}

}  // namespace spraynic::tss
