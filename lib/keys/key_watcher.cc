#include "lib/keys/key_watcher.h"

#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <stop_token>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"
#include "lib/base/service_thread.h"
#include "lib/base/status.h"
#include "lib/keys/key_file.h"

namespace spraynic::tss {
namespace {

constexpr std::chrono::milliseconds kInterval(100);

class KeyWatcher final : public Keyring {
 public:
  KeyWatcher(std::string path, const KeyFile& file)
      : Keyring(file.InForce(std::time(nullptr))),
        path_(std::move(path)),
        file_(file),
        thread_(ServiceThread("spraynic-keys", [this] { Run(); })) {}
  ~KeyWatcher() {
    stop_.request_stop();
    thread_.join();
  }

 private:
  void Run() {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop_.get_token(), kInterval,
                             [&] { return stop_.stop_requested(); })) {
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
  std::stop_source stop_;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Keyring>> WatchKeyFile(const std::string& path) {
  ASSIGN_OR_RETURN(const KeyFile file, KeyFile::Read(path));
  return std::make_shared<KeyWatcher>(std::filesystem::absolute(path), file);
}

}  // namespace spraynic::tss
