#include "apps/switch/telemetry.h"

#include <fcntl.h>
#include <rte_telemetry.h>
#include <rte_version.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <future>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "apps/switch/report.h"
#include "apps/switch/switch.h"
#include "lib/base/user_directory.h"

namespace spraynic::standalone {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kPatience{2};
// A reply holds 16 KiB.
constexpr size_t kMaxRecords = 48;

// It outlives the switch, as DPDK's threads do.
struct Mailbox {
  static Mailbox& Get() {
    static auto* const mailbox = new Mailbox;
    return *mailbox;
  }

  std::mutex mutex;
  const RunningSwitch* running = nullptr;
  std::vector<std::promise<Report>> questions;
};

std::optional<Report> Ask() {
  Mailbox& mailbox = Mailbox::Get();
  std::unique_lock lock(mailbox.mutex);
  if (mailbox.running == nullptr) return std::nullopt;
  std::future<Report> answer = mailbox.questions.emplace_back().get_future();
  mailbox.running->Wake();
  lock.unlock();
  if (answer.wait_for(kPatience) != std::future_status::ready) return std::nullopt;
  return answer.get();
}

void Fill(rte_tel_data* data, const Record& record) {
  rte_tel_data_start_dict(data);
  for (const auto& [name, value] : record) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      rte_tel_data_add_dict_string(data, name.c_str(), text->c_str());
      continue;
    }
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
    rte_tel_data_add_dict_uint(data, name.c_str(), std::get<uint64_t>(value));
#else
    rte_tel_data_add_dict_u64(data, name.c_str(), std::get<uint64_t>(value));
#endif
  }
}

// An array cannot hold records in every release, so they are numbered in a dictionary.
void Fill(rte_tel_data* data, const std::vector<Record>& records) {
  rte_tel_data_start_dict(data);
  for (size_t i = 0; i < std::min(records.size(), kMaxRecords); ++i) {
    rte_tel_data* member = rte_tel_data_alloc();
    if (member == nullptr) return;
    Fill(member, records[i]);
    rte_tel_data_add_dict_container(data, std::to_string(i).c_str(), member, /*keep=*/0);
  }
}

template <auto kPart>
int Reply(const char* /*command*/, const char* /*parameters*/, rte_tel_data* data) {
  const std::optional<Report> report = Ask();
  if (!report) return -EAGAIN;
  Fill(data, (*report).*kPart);
  return 0;
}

// DPDK numbers the sockets of processes that share a prefix, and does not say which is ours.
fs::path OwnSocket() {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd", ignored)) {
    int fd = -1;
    sockaddr_un address{};
    socklen_t size = sizeof address - 1;
    if (absl::SimpleAtoi(entry.path().filename().native(), &fd) &&
        getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
        address.sun_family == AF_UNIX && absl::StrContains(address.sun_path, "/dpdk_telemetry.")) {
      return address.sun_path;
    }
  }
  return {};
}

// Links that killed switches left to the same path would now lead to this one.
fs::path MakeLink(const fs::path& socket) {
  const absl::StatusOr<fs::path> user = UserDirectory();
  if (socket.empty() || !user.ok()) return {};
  const fs::path directory = *user / "switches";
  std::error_code ignored;
  fs::create_directory(directory, ignored);
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored)) {
    if (fs::read_symlink(entry, ignored) == socket) fs::remove(entry, ignored);
  }
  fs::path link = directory / std::to_string(getpid());
  fs::remove(link, ignored);
  fs::create_symlink(socket, link, ignored);
  return link;
}

}  // namespace

Telemetry::Telemetry(const RunningSwitch& running) : running_(running) {
  {
    const std::lock_guard lock(Mailbox::Get().mutex);
    Mailbox::Get().running = &running;
  }
  const fs::path socket = OwnSocket();
  // DPDK leaves its mode to the umask, and takes a directory that another user has made.
  fchmodat(AT_FDCWD, socket.c_str(), S_IRUSR | S_IWUSR, AT_SYMLINK_NOFOLLOW);
  rte_telemetry_register_cmd("/switch/info", Reply<&Report::info>, "What the switch is.");
  rte_telemetry_register_cmd("/switch/counters", Reply<&Report::counters>,
                             "Drops, marks and impairments.");
  rte_telemetry_register_cmd("/switch/ports", Reply<&Report::ports>, "Each port's traffic.");
  rte_telemetry_register_cmd("/switch/queues", Reply<&Report::queues>,
                             "The deepest queues, in bytes.");
  link_ = MakeLink(socket);
}

Telemetry::~Telemetry() {
  std::error_code ignored;
  fs::remove(link_, ignored);
  const std::lock_guard lock(Mailbox::Get().mutex);
  Mailbox::Get().running = nullptr;
}

void Telemetry::Answer() const {
  Mailbox& mailbox = Mailbox::Get();
  const std::lock_guard lock(mailbox.mutex);
  for (std::promise<Report>& question : mailbox.questions) question.set_value(Report::Of(running_));
  mailbox.questions.clear();
}

}  // namespace spraynic::standalone
