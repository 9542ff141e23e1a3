#include "lib/verbs/event_queue.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "lib/base/uncancellable.h"
#include "lib/runtime/waking.h"

namespace spraynic::verbs {

void EventSource::OnTaken() {
  const std::lock_guard lock(mutex_);
  ++outstanding_;
}

void EventSource::Acknowledge(unsigned count) {
  const std::lock_guard lock(mutex_);
  outstanding_ -= count;
  acknowledged_.notify_all();
}

void EventSource::AwaitAcknowledgements() {
  std::unique_lock lock(mutex_);
  acknowledged_.wait(lock, [this] { return outstanding_ <= 0; });
}

absl::StatusOr<std::shared_ptr<EventQueue>> EventQueue::Create() {
  const int fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot make an event descriptor");
  return std::shared_ptr<EventQueue>(new EventQueue(fd));
}

EventQueue::~EventQueue() { close(fd_); }

bool EventQueue::empty() {
  const std::lock_guard lock(mutex_);
  return entries_.empty();
}

bool EventQueue::blocks() const { return (fcntl(fd_, F_GETFL) & O_NONBLOCK) == 0; }

void EventQueue::Push(const ibv_async_event& event, EventSource& source, Timing timing) {
  if (EventQueue& other = source.QueueInsteadOf(*this); &other != this)
    return other.Push(event, source, timing);
  {
    const std::lock_guard lock(mutex_);
    entries_.push_back({event, &source});
    ++tokens_;
    ++carriers_;
  }
  if (timing == Timing::kAtOnce) return GiveToken();
  Waking::Run([self = shared_from_this()] { self->GiveToken(); });
}

void EventQueue::GiveToken() {
  const Uncancellable uncancellable;
  eventfd_write(fd_, 1);
  const std::lock_guard lock(mutex_);
  --carriers_;
  DropSpareTokens();
}

std::optional<ibv_async_event> EventQueue::Take() {
  // Programs close the device under a thread that waits here, and then cancel that thread.
  const std::shared_ptr<EventQueue> keep_alive = shared_from_this();
  std::unique_lock lock(mutex_);
  ++carriers_;
  const absl::Cleanup leave = [&] {
    if (!lock) lock.lock();
    --carriers_;
    DropSpareTokens();
  };
  do {
    lock.unlock();
    eventfd_t token = 0;
    if (eventfd_read(fd_, &token) != 0) return std::nullopt;
    lock.lock();
    --tokens_;
  } while (entries_.empty());
  const Entry entry = entries_.front();
  entries_.pop_front();
  entry.source->OnTaken();
  return entry.event;
}

void EventQueue::Discard(const EventSource& source) {
  if (EventQueue& other = source.QueueInsteadOf(*this); &other != this)
    return other.Discard(source);
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.source == &source; });
  DropSpareTokens();
}

// With a carrier about, the token might not be there and this read would block.
void EventQueue::DropSpareTokens() {
  const Uncancellable uncancellable;
  for (eventfd_t token = 0; carriers_ == 0 && tokens_ > entries_.size(); --tokens_) {
    eventfd_read(fd_, &token);
  }
}

}  // namespace spraynic::verbs
