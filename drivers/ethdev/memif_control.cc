#include "drivers/ethdev/memif_control.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <rte_config.h>
#include <rte_interrupts.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "drivers/ethdev/ethdev.h"
#include "lib/base/clock.h"
#include "lib/base/service_thread.h"

namespace spraynic::ethdev {
namespace {

constexpr Nanos kLongestDrain = 250 * kMillisecond;
constexpr std::chrono::microseconds kDrainCheckInterval{200};
constexpr std::chrono::microseconds kBurstCheckInterval{10};

// Each side raises its flag and then looks at the other's. That needs a fence, at which a burst
// would wait for all that it had written to the peer's ring. So where the kernel allows it, the
// rare ControlLock fences every thread with membarrier(2), and bursts do not.
struct alignas(RTE_CACHE_LINE_SIZE) QueueFlag {
  std::atomic<bool> in_burst = false;
};
std::array<QueueFlag, size_t{RTE_MAX_ETHPORTS} * kMaxQueues> queue_flags;
std::atomic<bool> controlling = false;
std::atomic<bool> kernel_fences = false;

std::mutex control_mutex;
SocketOwner* current_owner = nullptr;

bool Membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// Used only under a ControlLock.
class Sockets {
 public:
  static Sockets& Get() {
    static auto* const sockets = new Sockets;
    return *sockets;
  }

  int Add(int fd, std::function<void()> handler) {
    epoll_event event{.events = EPOLLIN | EPOLLRDHUP, .data = {.fd = fd}};
    if (epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event) != 0) return -errno;
    // A program that inherited the socket would hide this process's death from the peer.
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    sockets_[fd] = {.handler = std::move(handler), .owner = current_owner};
    return 0;
  }

  // As EAL does, returns how many were removed, or -EAGAIN from inside the socket's own handler.
  int Remove(int fd) {
    if (fd == running_) return -EAGAIN;
    epoll_ctl(epoll_, EPOLL_CTL_DEL, fd, nullptr);
    return sockets_.erase(fd);
  }

  void RemoveAfterHandler(std::function<void()> then) { after_removal_ = std::move(then); }

  bool AnyOf(SocketOwner* owner) const {
    return std::ranges::any_of(sockets_, [&](auto& entry) { return entry.second.owner == owner; });
  }

  void CloseAllOf(SocketOwner* owner) {
    std::erase_if(sockets_, [&](const auto& entry) {
      if (entry.second.owner != owner) return false;
      epoll_ctl(epoll_, EPOLL_CTL_DEL, entry.first, nullptr);
      close(entry.first);
      return true;
    });
  }

 private:
  struct Socket {
    std::function<void()> handler;
    SocketOwner* owner = nullptr;
    Nanos put_off_until = 0;  // While its owner reads the last frames.
  };

  Sockets() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
    ServiceThread("spraynic-memif", [this] { Serve(); }).detach();
    // This takes some milliseconds, so it has a thread of its own.
    ServiceThread("spraynic-fence", [] {
      if (!Membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) return;
      const std::lock_guard lock(control_mutex);
      kernel_fences = true;
    }).detach();
  }

  void Serve() {
    epoll_event event{};
    while (epoll_wait(epoll_, &event, 1, -1) >= 0 || errno == EINTR) {
      if (!TryNextEvent()) std::this_thread::sleep_for(kDrainCheckInterval);
    }
  }

  // False if it was put off.
  bool TryNextEvent() {
    const ControlLock lock;
    // The socket may have been closed before the lock was free, so ask again.
    epoll_event event{};
    if (epoll_wait(epoll_, &event, 1, 0) != 1) return true;
    if (AwaitsReaders(sockets_.at(event.data.fd))) return false;
    Handle(event.data.fd);
    return true;
  }

  static bool AwaitsReaders(Socket& socket) {
    if (socket.owner == nullptr || !socket.owner->linked) return false;
    const Nanos now = MonotonicNow();
    if (socket.put_off_until == 0) {
      socket.put_off_until = now + kLongestDrain;
      socket.owner->unread_queues = (1U << socket.owner->queue_count) - 1;
    }
    if (socket.owner->unread_queues != 0 && now < socket.put_off_until) return true;
    socket.put_off_until = 0;
    return false;
  }

  void Handle(int fd) {
    const Socket socket = sockets_.at(fd);
    current_owner = socket.owner;
    running_ = fd;
    socket.handler();
    running_ = -1;
    if (const auto then = std::exchange(after_removal_, nullptr)) {
      Remove(fd);
      then();
    }
    // Forget any socket that the handler closed without saying so.
    std::erase_if(sockets_, [this](const auto& entry) {
      epoll_event event{.events = EPOLLIN | EPOLLRDHUP, .data = {.fd = entry.first}};
      return epoll_ctl(epoll_, EPOLL_CTL_MOD, entry.first, &event) != 0;
    });
  }

  const int epoll_;
  std::map<int, Socket> sockets_;
  int running_ = -1;
  std::function<void()> after_removal_;
};

bool IsMemif(rte_intr_callback_fn callback) {
  Dl_info info;
  return dladdr(reinterpret_cast<void*>(callback), &info) != 0 &&
         absl::StrContains(info.dli_fname, "librte_net_memif");
}

template <typename Function>
Function* InEal(Function&, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

ControlLock::ControlLock(SocketOwner* owner) : owner_(owner) {
  control_mutex.lock();
  current_owner = owner;
  controlling = true;
  if (kernel_fences) Membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
  for (const QueueFlag& flag : queue_flags) {
    // It sleeps, since the burst may be of a thread that needs this core.
    while (flag.in_burst) std::this_thread::sleep_for(kBurstCheckInterval);
  }
}

ControlLock::~ControlLock() {
  controlling = false;
  control_mutex.unlock();
}

bool ControlLock::OwnerHasSockets() const { return Sockets::Get().AnyOf(owner_); }

void ControlLock::CloseOwnersSockets() const { Sockets::Get().CloseAllOf(owner_); }

BurstLock::BurstLock(uint16_t port, int queue)
    : in_burst_(queue_flags[port * kMaxQueues + queue].in_burst) {
  // Looking first lets a waiting ControlLock see the flag down.
  held_ = !controlling.load(std::memory_order_relaxed);
  if (!held_) return;
  if (kernel_fences.load(std::memory_order_relaxed)) {
    in_burst_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  } else {
    in_burst_ = true;
  }
  held_ = !controlling;
}

BurstLock::~BurstLock() { in_burst_.store(false, std::memory_order_release); }

// The PMD finds these before EAL's own because it is loaded as a dependency of this module.
extern "C" {

[[gnu::visibility("default")]] int rte_intr_callback_register(const rte_intr_handle* intr_handle,
                                                              rte_intr_callback_fn cb,
                                                              void* cb_arg) {
  if (!IsMemif(cb)) return InEal(rte_intr_callback_register, __func__)(intr_handle, cb, cb_arg);
  return Sockets::Get().Add(rte_intr_fd_get(intr_handle), [=] { cb(cb_arg); });
}

[[gnu::visibility("default")]] int rte_intr_callback_unregister(const rte_intr_handle* intr_handle,
                                                                rte_intr_callback_fn cb,
                                                                void* cb_arg) {
  if (!IsMemif(cb)) return InEal(rte_intr_callback_unregister, __func__)(intr_handle, cb, cb_arg);
  return Sockets::Get().Remove(rte_intr_fd_get(intr_handle));
}

[[gnu::visibility("default")]] int rte_intr_callback_unregister_pending(
    const rte_intr_handle* intr_handle, rte_intr_callback_fn cb_fn, void* cb_arg,
    rte_intr_unregister_callback_fn ucb_fn) {
  if (!IsMemif(cb_fn)) {
    return InEal(rte_intr_callback_unregister_pending, __func__)(intr_handle, cb_fn, cb_arg,
                                                                 ucb_fn);
  }
  Sockets::Get().RemoveAfterHandler(
      [=] { ucb_fn(const_cast<rte_intr_handle*>(intr_handle), cb_arg); });
  return 1;
}

}  // extern "C"

}  // namespace spraynic::ethdev
