// The CQ that brings EV events to a controller.
#include <mrc_ctl.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <mutex>
#include <thread>

#include "lib/base/clock.h"
#include "lib/base/service_thread.h"
#include "lib/control/subscriber.h"
#include "lib/libmrc/cq.h"

namespace spraynic::libmrc {
namespace {

// A writer that was killed rings no bell, and may be holding up the events of others.
constexpr Nanos kLongestWait = kSecond;

class EvEventCq final : public mrc_cq {
 public:
  EvEventCq(mrc_context& parent, int size, void* user_context, mrc_comp_channel* channel)
      : mrc_cq(parent, size, user_context, channel),
        log_(parent.verbs.process_device().subscriber().store()->events()),
        reader_(log_, parent.verbs.process_device().options().control_scope()) {
    if (channel != nullptr) watcher_ = ServiceThread("spraynic-events", [this] { Watch(); });
  }

  ~EvEventCq() override {
    if (!watcher_.joinable()) return;
    stopping_ = true;
    log_.doorbell().Ring();
    watcher_.join();
  }

  bool takes_completions() const override { return false; }

  // Unlike a completion, an event that is already waiting brings a notice too.
  int RequestNotice(bool /*solicited_only*/) override {
    const std::lock_guard lock(mutex_);
    armed_ = plain.channel != nullptr;
    NotifyIfDue();
    return 0;
  }

  int Poll(int capacity, mrc_ctl_ev_event* out) {
    const uint32_t version = membership.context().api_version;
    const size_t size =
        version == 0 || version >= MRC_API_VER(1, 0, 1) ? sizeof *out : kOldEventSize;
    const std::lock_guard lock(mutex_);
    int count = 0;
    for (; count < capacity; ++count) {
      const std::optional<mrc_ctl_ev_event> event = reader_.Take(MonotonicNow());
      if (!event) break;
      std::memcpy(reinterpret_cast<char*>(out) + count * size, &*event, size);
    }
    return count;
  }

 private:
  // Before version 1.0.1 an event had no state.
  static constexpr size_t kOldEventSize = offsetof(mrc_ctl_ev_event, state);
  static_assert(kOldEventSize % alignof(mrc_ctl_ev_event) == 0);

  void NotifyIfDue() {
    if (!armed_ || !reader_.Ready(MonotonicNow())) return;
    armed_ = false;
    verbs::CompletionChannel::Of(plain.channel)
        .events()
        .Push({.element = {.cq = &plain}}, completion_events());
  }

  void Watch() {
    for (log_.doorbell().Arm(); !stopping_; log_.doorbell().Arm()) {
      {
        const std::lock_guard lock(mutex_);
        NotifyIfDue();
      }
      log_.doorbell().Wait(MonotonicNow() + kLongestWait);
    }
  }

  control::EventLog& log_;
  std::mutex mutex_;
  control::EventLog::Reader reader_;
  bool armed_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread watcher_;
};

}  // namespace

extern "C" {

mrc_cq* mrc_ctl_create_ev_event_cq(mrc_context* mrc_ctx, int cqe, void* cq_context,
                                   mrc_comp_channel* channel, int comp_vector) {
  return mrc_cq::Create<EvEventCq>(__func__, *mrc_ctx, cqe, cq_context, channel, comp_vector);
}

int mrc_ctl_poll_ev_event(mrc_cq* ev_cq, int num_entries, mrc_ctl_ev_event* ev_event) {
  if (ev_cq->takes_completions()) return -verbs::Refuse(__func__, EINVAL, "that is no EV event CQ");
  if (Report(__func__, ev_cq->membership.context().verbs.CheckOwned()) != 0) return -errno;
  return static_cast<EvEventCq*>(ev_cq)->Poll(num_entries, ev_event);
}

}  // extern "C"

}  // namespace spraynic::libmrc
