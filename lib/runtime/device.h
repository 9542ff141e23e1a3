// Runs a NIC in real time inside a program.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "drivers/driver.h"
#include "lib/base/uncancellable.h"
#include "lib/nic/nic.h"
#include "lib/runtime/alarm.h"
#include "lib/runtime/early_catch.h"
#include "lib/runtime/light_mutex.h"
#include "lib/runtime/post_batcher.h"
#include "lib/runtime/reply_watch.h"

namespace spraynic {

// Posting and polling drive the NIC on the caller's thread, with no hand-off. A helper thread takes
// over when the program stops polling, and sleeps when there is no traffic. Given a core of its
// own, the helper does all the work and never sleeps. Thread-safe.
class Device {
 public:
  // Exclusive use of the NIC, and of its QPs and CQs, while it lives.
  class Hold {
   public:
    explicit Hold(Device& device) : device_(device), lock_(device.Enter(), std::adopt_lock) {}
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      if (device_.parked_until_ != 0) device_.AlertHelper();
    }

    Nic* operator->() const { return &device_.nic_; }
    Nic& operator*() const { return device_.nic_; }

   private:
    Device& device_;
    std::lock_guard<LightMutex> lock_;
  };

  // The same for work that may call the kernel. Only queuing requests and taking completions do
  // without, since being Uncancellable costs more than either.
  class Access : Uncancellable, public Hold {
   public:
    enum class HeldPosts : uint8_t { kSend, kKeep };

    Access(Device& device, HeldPosts posts) : Hold(device) {
      if (posts == HeldPosts::kSend && device.batcher_.holds()) device.SendAll(*this);
    }
  };

  // With no helper, the NIC acts only when its owner takes it and polls.
  enum class Helper : uint8_t { kThread, kNone };

  // `counters` outlives the device. `polling_core` has passed CheckCore.
  Device(std::unique_ptr<Driver> driver, NicConfig config, Counters& counters,
         std::optional<int> polling_core = std::nullopt, Helper helper = Helper::kThread);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  // Whether a thread of this process could be bound to `core`.
  static absl::Status CheckCore(int core);

  const DriverInfo& link() const { return nic_.link(); }
  // Requests that wait for a burst go first, since the caller may be about to destroy their QP.
  Access Lock(Access::HeldPosts posts = Access::HeldPosts::kSend) { return {*this, posts}; }

  // As Nic::PostSend, and sends.
  absl::Status PostSend(QueuePair& qp, const ibv_send_wr& requests, const ibv_send_wr** refused,
                        bool all_or_none = false) {
    if (requests.next == nullptr && SendQueue::IsPlain(requests) && PostPlain(qp, requests)) {
      return absl::OkStatus();
    }
    return PostList(qp, requests, refused, all_or_none);
  }

  // Sends, now or with the next burst, `posted` requests that were queued behind `unfinished` ones.
  // The last of them is `signaled` if it asks for a completion.
  void SendPosted(const Hold& nic, size_t unfinished, uint32_t posted, bool signaled = true);
  // Sends them now. A poll might send only some, if frames are waiting to be read.
  void SendAll(const Hold& nic);
  void OnReceivePosted(const Hold& /*nic*/) { replies_.OnReceivePosted(); }

  // Polls the NIC unless there are `enough` completions already, and then lets the program `take`
  // them, which says whether it got any. Both run under a Hold, and `take` may run again if it
  // got none.
  void Collect(absl::FunctionRef<bool()> enough, absl::FunctionRef<bool()> take);
  // Fills the start of `out` and returns how many.
  size_t PollCq(CompletionQueue& cq, std::span<ibv_wc> out);

  // The program is about to block, as for a completion event: the helper takes over at once.
  void HandOver();
  // The program has asked for an event, and may wait for it where this library cannot see.
  void OnArmed() {
    if (!catches_events_.load(std::memory_order_relaxed)) HandOver();
  }
  // The program is about to take an event, and `blocks` unless that has `arrived`. Another thread
  // may destroy the device meanwhile. One that `catches_early` needs no helper unless it blocks.
  void AwaitEvent(absl::FunctionRef<bool()> arrived, absl::FunctionRef<bool()> blocks,
                  bool catches_early);
  // Polls for a while, as Collect does, before the program blocks. False unless the event has then
  // `arrived`.
  bool CatchEvent(absl::FunctionRef<bool()> arrived);
  // The same before it seems about to wait on a descriptor, if `record` says that this pays.
  bool CatchEarly(EarlyCatch& record, absl::FunctionRef<bool()> arrived);

 private:
  // Returns the mutex, locked.
  LightMutex& Enter() {
    if (polling_core_) return EnterInTurn();
    mutex_.lock();
    return mutex_;
  }
  LightMutex& EnterInTurn();

  // False, with nothing queued, if the request needs PostList.
  bool PostPlain(QueuePair& qp, const ibv_send_wr& request);
  absl::Status PostList(QueuePair& qp, const ibv_send_wr& requests, const ibv_send_wr** refused,
                        bool all_or_none);
  void SendBurst();
  bool Poll(Nanos now, Nic::First first = Nic::First::kSending);
  bool PollAndTake(Nanos now, absl::FunctionRef<bool()> take);
  bool PollUntil(absl::FunctionRef<bool()> arrived, Nanos longest);
  void AlertHelper();
  void AwaitReply(Nanos now);

  void RunOnOwnCore(int core);
  void RunHelper();
  Nanos Nap(Nanos duration, Nanos least);
  void ProlongNap(Nanos now);
  void Park(std::unique_lock<LightMutex>& lock, Nanos now);

  const std::optional<int> polling_core_;
  std::unique_ptr<Driver> driver_;
  LightMutex mutex_;
  Nic nic_;

  // Guarded by `mutex_`.
  Nanos parked_until_ = 0;  // 0 unless the helper is asleep in the driver.
  PostBatcher batcher_;
  ReplyWatch replies_;
  bool collected_ = false;        // Completions were taken with no poll, since the last burst.
  Nanos last_receive_ = 0;        // When every frame that had come was read.
  Nanos last_frame_ = 0;          // When polling last found anything to do.
  uint32_t idle_polls_ = 0;       // Back to back.
  Nanos more_wait_for_core_ = 0;  // Beyond the shortest.

  std::atomic<Nanos> last_poll_{0};
  std::atomic<Nanos> wait_for_core_{0};  // 0 unless the last poll found nothing, on a crowded core.
  std::atomic<bool> catches_events_{false};  // See CatchEvent.
  std::atomic<uint32_t> events_missed_{0};   // In a row.
  std::atomic<int> awaiting_events_{0};      // Threads.
  std::atomic<Nanos> last_post_{0};
  std::atomic<bool> next_in_line_{false};  // Some thread is to have the mutex next.
  std::atomic<bool> stopping_{false};
  std::atomic<Nanos> prolong_nap_at_{kNever};
  Alarm alarm_;
  std::thread helper_;
};

}  // namespace spraynic
