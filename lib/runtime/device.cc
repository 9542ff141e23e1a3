#include "lib/runtime/device.h"

#include <immintrin.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/base/service_thread.h"
#include "lib/runtime/crowding.h"
#include "lib/runtime/waking.h"

namespace spraynic {
namespace {

// A program that has polled this recently is driving the NIC itself. The helper then looks in at
// growing intervals, since each look takes the processor from the program. Once they are at their
// longest, the program's polls put off the next look, which costs far less.
constexpr Nanos kStillPolling = 25 * kMicrosecond;
constexpr Nanos kShortestNap = 50 * kMicrosecond;
constexpr Nanos kLongestNap = 2 * kMillisecond;
// This much of a nap is left when it is put off. Doing so more often would show in the 99th
// percentile of a ping-pong.
constexpr Nanos kNapMargin = kLongestNap / 4;
// A program that waits for a completion on a crowded core will poll again at its next turn. To wake
// the helper for each frame meanwhile would only lengthen the line. So the helper waits for at
// least the first of these, and up to the second while the program keeps coming back.
constexpr Nanos kShortestWaitForCore = 4 * kMillisecond;
constexpr Nanos kLongestWaitForCore = 16 * kMillisecond;

// A program that has not called for this long is taken to be blocked, which leaves its core free
// for the helper to spin on between bursts. One that has handed over may yet be running, so the
// helper yields as it spins.
constexpr Nanos kProgramAway = 4 * kMillisecond;
constexpr Nanos kHelperSpin = 100 * kMicrosecond;
// It does not spin after a burst that came this long after the one before.
constexpr Nanos kSparse = 4 * kHelperSpin;

// To leave the lock waits for every frame just written. This many short polls send what one long
// does.
constexpr int kShortPollsPerCall = 4;

constexpr Nanos kReplyWait = 20 * kMicrosecond;

// After this long with nothing to do, a polling thread lets others run: the peer may need its core.
constexpr Nanos kYieldAfter = 50 * kMicrosecond;
// On a crowded core it does so after this many polls back to back. Fewer may be a look at each of
// several CQs, or those of a program that yields by itself, and are enough only in a long wait.
constexpr uint32_t kPollsBeforeYield = 4;
constexpr Nanos kLongWait = 200 * kMicrosecond;
constexpr Nanos kBackToBack = kMicrosecond;

// Long enough for a peer that sleeps between messages to answer.
constexpr Nanos kEventSpin = 100 * kMicrosecond;
constexpr uint32_t kEventsPerTry = 64;

constexpr auto kRelaxed = std::memory_order_relaxed;

// A thread that waits for a polling core lets others run now and then, in case they share one.
void Relax(int spins) {
  constexpr int kSpinsPerYield = 256;
  spins % kSpinsPerYield == 0 ? std::this_thread::yield() : _mm_pause();
}

bool IsSignaled(const ibv_send_wr& request) {
  return (request.send_flags & IBV_SEND_SIGNALED) != 0;
}

bool BindCallerTo(int core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  return sched_setaffinity(0, sizeof cores, &cores) == 0;
}

}  // namespace

Device::Device(std::unique_ptr<Driver> driver, NicConfig config, Counters& counters,
               std::optional<int> polling_core, Helper helper)
    : polling_core_(polling_core),
      driver_(std::move(driver)),
      nic_(*driver_, std::move(config), counters) {
  nic_.Poll(MonotonicNow());
  if (helper == Helper::kNone) return;
  helper_ = ServiceThread("spraynic",
                          [this] { polling_core_ ? RunOnOwnCore(*polling_core_) : RunHelper(); });
}

Device::~Device() {
  // Programs close the device under a thread that waits for an event.
  while (awaiting_events_ != 0) std::this_thread::yield();
  {
    const std::lock_guard lock(Enter(), std::adopt_lock);
    stopping_ = true;
    driver_->Interrupt();
  }
  alarm_.Ring();
  if (helper_.joinable()) helper_.join();
  nic_.TakeLeave(MonotonicNow());
}

absl::Status Device::CheckCore(int core) {
  bool usable = false;
  std::thread([&] { usable = BindCallerTo(core); }).join();
  if (usable) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("this process cannot run on core ", core,
                                                 "; give --poll-cores some that `lscpu` lists"));
}

[[gnu::flatten]] bool Device::PostPlain(QueuePair& qp, const ibv_send_wr& request) {
  const Hold nic(*this);
  const uint32_t unfinished = qp.unfinished_sends();
  if (!nic_.PostPlainSend(qp, request)) return false;
  SendPosted(nic, unfinished, 1, IsSignaled(request));
  return true;
}

[[gnu::flatten]] absl::Status Device::PostList(QueuePair& qp, const ibv_send_wr& requests,
                                               const ibv_send_wr** refused, bool all_or_none) {
  const Hold nic(*this);
  const uint32_t unfinished = qp.unfinished_sends();
  absl::Status status = nic->PostSend(qp, requests, refused, all_or_none);
  const ibv_send_wr* last = &requests;
  for (; last->next != nullptr; last = last->next) batcher_.OnListed(IsSignaled(*last));
  SendPosted(nic, unfinished, std::max(qp.unfinished_sends(), unfinished) - unfinished,
             IsSignaled(*last));
  return status;
}

void Device::SendPosted(const Hold& nic, size_t unfinished, uint32_t posted, bool signaled) {
  if (polling_core_) return;
  replies_.OnPosted(unfinished == 0, nic->counters()[Counter::kRxMessages]);
  if (batcher_.OnPosted(unfinished, posted, signaled)) SendBurst();
}

void Device::SendAll(const Hold& nic) {
  batcher_.OnSent();
  nic->Transmit(MonotonicNow());
}

[[gnu::noinline]] void Device::SendBurst() {
  const Uncancellable uncancellable;
  const Nanos now = MonotonicNow();
  last_post_.store(now, kRelaxed);
  // A program that replaces batches of completions which were already there is polling too.
  if (std::exchange(collected_, false) && batcher_.holds_several()) {
    last_poll_.store(now, kRelaxed);
    if (now >= prolong_nap_at_.load(kRelaxed)) ProlongNap(now);
  }
  batcher_.OnSent();
  // A thread that only posts keeps the helper out, so it must read the answers itself.
  if (now - last_receive_ > kStillPolling) {
    Poll(now);
  } else {
    nic_.Transmit(now);
  }
}

void Device::Collect(absl::FunctionRef<bool()> enough, absl::FunctionRef<bool()> take) {
  bool starved = false;
  {
    const Hold nic(*this);
    // Completions that are already there cost no clock read, unless requests are waiting to go.
    if (polling_core_ || (!batcher_.holds() && enough())) {
      collected_ = true;
      wait_for_core_.store(0, kRelaxed);
      return static_cast<void>(take());
    }
    const Uncancellable uncancellable;
    Nanos now = MonotonicNow();
    const bool back_to_back = now - last_poll_.load(kRelaxed) < kBackToBack;
    collected_ = false;
    bool took = PollAndTake(now, take);
    for (int polls = 1; !took && nic_.paused_for_answers() && polls < kShortPollsPerCall; ++polls) {
      now = MonotonicNow();
      took = PollAndTake(now, take);
    }
    // On a crowded core, the peer may be waiting for this one.
    if (took && replies_.OnCompletions() && !IsCoreCrowded(now)) AwaitReply(now);
    const bool idle = !took && last_frame_ != now;
    idle_polls_ = idle && back_to_back ? idle_polls_ + 1 : 0;
    const bool waits_for_core = idle && IsCoreCrowded(now);
    wait_for_core_.store(waits_for_core ? kShortestWaitForCore + more_wait_for_core_ : 0, kRelaxed);
    if (now >= prolong_nap_at_.load(kRelaxed)) ProlongNap(now);
    const Nanos waited = now - last_frame_;
    starved = waits_for_core ? idle_polls_ >= (waited > kLongWait ? 1 : kPollsBeforeYield)
                             : idle && waited > kYieldAfter;
  }
  if (starved) std::this_thread::yield();
}

bool Device::PollAndTake(Nanos now, absl::FunctionRef<bool()> take) {
  const auto first = batcher_.holds() ? Nic::First::kSending : Nic::First::kCompletions;
  batcher_.OnSent();
  last_poll_.store(now, kRelaxed);
  if (Poll(now, first)) last_frame_ = now;
  return take();
}

size_t Device::PollCq(CompletionQueue& cq, std::span<ibv_wc> out) {
  size_t count = 0;
  Collect([&] { return cq.size() >= out.size(); },
          [&] {
            count = cq.Pop(out);
            batcher_.OnCompletions(count, last_receive_);
            return count != 0;
          });
  return count;
}

void Device::AwaitReply(Nanos now) {
  for (const Nanos until = now + kReplyWait;
       !replies_.HasReply(nic_.counters()[Counter::kRxMessages]); now = MonotonicNow()) {
    if (now >= until) return replies_.OnStayedInVain();
    last_poll_.store(now, kRelaxed);
    Poll(now);
  }
  replies_.OnReplyPlaced();
}

bool Device::Poll(Nanos now, Nic::First first) {
  const bool busy = nic_.Poll(now, first);
  if (!nic_.has_backlog()) last_receive_ = now;
  return busy;
}

void Device::HandOver() {
  last_poll_.store(0, kRelaxed);
  alarm_.Ring();
}

void Device::AwaitEvent(absl::FunctionRef<bool()> arrived, absl::FunctionRef<bool()> blocks,
                        bool catches_early) {
  ++awaiting_events_;
  if (arrived() || !blocks()) {
    if (!catches_early) OnArmed();
  } else if (!CatchEvent(arrived)) {
    HandOver();
  }
  --awaiting_events_;
}

// Waking the helper, which then wakes the program, costs dozens of round trips. So the program
// polls for a while first, for as long as that catches its events, and otherwise tries only now and
// then.
bool Device::CatchEvent(absl::FunctionRef<bool()> arrived) {
  const uint32_t missed = events_missed_.load(kRelaxed);
  const bool caught = !polling_core_ && (missed < 2 || missed % kEventsPerTry == 0) &&
                      PollUntil(arrived, kEventSpin);
  events_missed_.store(caught ? 0 : missed + 1, kRelaxed);
  catches_events_.store(caught, kRelaxed);
  return caught;
}

bool Device::CatchEarly(EarlyCatch& record, absl::FunctionRef<bool()> arrived) {
  const Nanos now = MonotonicNow();
  if (!record.IsWorthTrying(now) || polling_core_ || catches_events_.load(kRelaxed)) return false;
  const bool caught = !IsCoreCrowded(now) && PollUntil(arrived, EarlyCatch::kSpin);
  record.OnTried(caught);
  return caught;
}

bool Device::PollUntil(absl::FunctionRef<bool()> arrived, Nanos longest) {
  bool caught = false;
  for (const Nanos until = MonotonicNow() + longest; !caught && MonotonicNow() < until;) {
    Collect([] { return false; }, [&] { return caught = arrived(); });
  }
  return caught;
}

[[gnu::noinline]] void Device::AlertHelper() {
  if (nic_.deadline() >= parked_until_) return;
  const Uncancellable uncancellable;
  parked_until_ = 0;
  driver_->Interrupt();
}

// The polling core wants the mutex always, and so may a program that spins on a CQ. Left to the
// mutex, whichever held it last would keep it, so they take turns.
[[gnu::noinline]] LightMutex& Device::EnterInTurn() {
  for (int spins = 1; next_in_line_.exchange(true, std::memory_order_acquire); ++spins)
    Relax(spins);
  for (int spins = 1; !mutex_.try_lock(); ++spins) Relax(spins);
  next_in_line_.store(false, std::memory_order_release);
  return mutex_;
}

void Device::RunOnOwnCore(int core) {
  BindCallerTo(core);
  while (!stopping_) {
    const std::lock_guard lock(EnterInTurn(), std::adopt_lock);
    nic_.Poll(MonotonicNow());
  }
}

void Device::RunHelper() {
  prctl(PR_SET_TIMERSLACK, kMicrosecond);
  Nanos nap = kShortestNap;
  Nanos last_work = 0, spin_until = 0;
  Waking waking;
  while (!stopping_) {
    const Nanos last_poll = last_poll_.load(kRelaxed);
    const Nanos patience = std::max(wait_for_core_.load(kRelaxed), kStillPolling);
    const Nanos too_early = last_poll + patience - MonotonicNow();
    std::unique_lock lock(mutex_, std::defer_lock);
    if (too_early > 0 || !lock.try_lock()) {
      nap = Nap(nap, too_early);
      continue;
    }
    // Read under the lock: packets that seemed older than the program's would be taken for lost.
    const Nanos now = MonotonicNow();
    parked_until_ = more_wait_for_core_ = 0;
    const Nanos absence = now - std::max(last_poll, last_post_.load(kRelaxed));
    const bool program_away = absence > kProgramAway;
    batcher_.OnSentByHelper(absence, now);
    const uint64_t messages = nic_.counters()[Counter::kRxMessages];
    // A timer can raise an event though no frame moves.
    if (Poll(now) || waking.pending()) {
      if (!program_away && nic_.counters()[Counter::kRxMessages] != messages) {
        replies_.OnReplyPlaced();
      }
      catches_events_.store(false, kRelaxed);
      spin_until = now - std::exchange(last_work, now) < kSparse ? now + kHelperSpin : 0;
      nap = kShortestNap;
      lock.unlock();
      if (waking.Finish()) std::this_thread::yield();
    } else if ((program_away || last_poll == 0) && now < spin_until && !IsCoreCrowded(now)) {
      lock.unlock();
      std::this_thread::yield();
    } else {
      Park(lock, now);
    }
  }
}

// Returns how long the next nap should be.
Nanos Device::Nap(Nanos duration, Nanos least) {
  const Nanos now = MonotonicNow();
  if (duration == kLongestNap) prolong_nap_at_.store(now + duration - kNapMargin, kRelaxed);
  const bool handed_over = alarm_.SleepUntil(now + std::max(duration, least));
  prolong_nap_at_.store(kNever, kRelaxed);
  return handed_over ? kShortestNap : std::min(2 * duration, kLongestNap);
}

void Device::ProlongNap(Nanos now) {
  const Nanos wait_for_core = wait_for_core_.load(kRelaxed);
  if (wait_for_core != 0) {
    more_wait_for_core_ = std::min(2 * wait_for_core, kLongestWaitForCore) - kShortestWaitForCore;
  }
  const Nanos until = now + std::max(wait_for_core, kLongestNap);
  // The helper may have woken since.
  Nanos due = prolong_nap_at_.load(kRelaxed);
  if (due != kNever && prolong_nap_at_.compare_exchange_strong(due, until - kNapMargin, kRelaxed)) {
    alarm_.MoveTo(until);
    if (prolong_nap_at_ == kNever) alarm_.Ring();  // That may have lengthened its next nap.
  }
}

void Device::Park(std::unique_lock<LightMutex>& lock, Nanos now) {
  const Nanos deadline = nic_.deadline();
  if (stopping_ || deadline <= now) return;
  const Nanos until = std::min(deadline, driver_->PrepareToWait(now));
  if (until <= now) return;
  parked_until_ = until;
  lock.unlock();
  driver_->Wait(until);
}

}  // namespace spraynic
