#include "lib/provider/event_queue.h"

#include <cstdio>

#include "lib/base/clock.h"
#include "lib/wire/uet_ses.h"

namespace spraynic::provider {
namespace {

fi_ops_eq event_queue_operations = {
    .size = sizeof(fi_ops_eq),
    .read = [](fid_eq* eq, uint32_t* type, void* entry, size_t room,
               uint64_t flags) { return FiEventQueue::Of(eq).Read(type, entry, room, flags, 0); },
    .readerr = [](fid_eq* eq, fi_eq_err_entry* entry,
                  uint64_t flags) { return FiEventQueue::Of(eq).ReadError(*entry, flags); },
    .write =
        [](fid_eq* eq, uint32_t type, const void* entry, size_t size, uint64_t /*flags*/) {
          return Guarded([&]() -> ssize_t {
            FiEventQueue::Of(eq).Push(type, entry, size);
            return size;
          });
        },
    .sread =
        [](fid_eq* eq, uint32_t* type, void* entry, size_t room, int timeout, uint64_t flags) {
          return FiEventQueue::Of(eq).Read(type, entry, room, flags, timeout);
        },
    .strerror = [](fid_eq* /*eq*/, int code, const void* /*data*/, char* text,
                   size_t room) { return DescribeReturnCode(code, text, room); }};

}  // namespace

const char* DescribeReturnCode(int code, char* text, size_t room) {
  const bool possible = code > 0 && code <= UINT8_MAX;
  const char* name = possible ? NameOf(static_cast<uet::ReturnCode>(code)) : nullptr;
  if (name == nullptr) name = "no UET return code";
  if (text == nullptr || room == 0) return name;
  std::snprintf(text, room, "%s", name);
  return text;
}

FiEventQueue::FiEventQueue(FiFabric& fabric, const fi_eq_attr& attributes)
    : fabric_(fabric.Hold()), wakeup_(attributes.wait_obj) {
  ops = &event_queue_operations;
}

void FiEventQueue::Push(uint32_t type, const void* entry, size_t size) {
  const std::lock_guard lock(mutex_);
  events_.push_back({type, std::string(static_cast<const char*>(entry), size)});
  wakeup_.Notify();
}

void FiEventQueue::PushError(const fi_eq_err_entry& entry) {
  const std::lock_guard lock(mutex_);
  errors_.push_back(entry);
  wakeup_.Notify();
}

ssize_t FiEventQueue::Read(uint32_t* type, void* entry, size_t room, uint64_t flags, int timeout) {
  const Nanos deadline = DeadlineAfter(timeout);
  std::unique_lock lock(mutex_);
  while (events_.empty() && errors_.empty()) {
    if (MonotonicNow() >= deadline) return -FI_EAGAIN;
    const uint64_t ticket = wakeup_.Arm();
    lock.unlock();
    wakeup_.Wait(ticket, deadline);
    lock.lock();
  }
  if (!errors_.empty()) return -FI_EAVAIL;
  const Event& event = events_.front();
  if (room < event.entry.size()) return -FI_ETOOSMALL;
  *type = event.type;
  const size_t size = event.entry.copy(static_cast<char*>(entry), room);
  if ((flags & FI_PEEK) == 0) events_.pop_front();
  return size;
}

ssize_t FiEventQueue::ReadError(fi_eq_err_entry& entry, uint64_t flags) {
  const std::lock_guard lock(mutex_);
  if (errors_.empty()) return -FI_EAGAIN;
  CopyErrorEntry(errors_.front(), *fabric_, entry);
  if ((flags & FI_PEEK) == 0) errors_.pop_front();
  return sizeof entry;
}

bool FiEventQueue::PrepareToBlock() {
  const std::lock_guard lock(mutex_);
  wakeup_.ArmDescriptor();
  return events_.empty() && errors_.empty();
}

}  // namespace spraynic::provider
