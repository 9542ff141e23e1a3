// A fabric's event queue, and the error entries that it shares with completion queues.
#pragma once

#include <rdma/fi_eq.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "lib/provider/fabric.h"
#include "lib/provider/wakeup.h"

namespace spraynic::provider {

// The body of fi_cq_strerror and fi_eq_strerror.
const char* DescribeReturnCode(int code, char* text, size_t room);

// For the last two fields of an error entry, which programs for versions before 1.5 lack. No error
// has any data.
template <typename Entry>
void CopyErrorEntry(const Entry& entry, const FiFabric& fabric, Entry& out) {
  const bool has_size = fabric.api_version >= FI_VERSION(1, 5);
  const bool lent_buffer = has_size && out.err_data_size != 0;
  std::memcpy(&out, &entry, offsetof(Entry, err_data));
  if (!lent_buffer) out.err_data = nullptr;
  if (has_size) out.err_data_size = 0;
}

class FiEventQueue : public Object<FiEventQueue, fid_eq, FI_CLASS_EQ> {
 public:
  FiEventQueue(FiFabric& fabric, const fi_eq_attr& attributes);
  int Start() { return wakeup_.Open("fi_eq_open"); }
  int Control(int command, void* argument) const { return wakeup_.Control(command, argument); }

  void Push(uint32_t type, const void* entry, size_t size);
  void Push(uint32_t type, const fi_eq_entry& entry) { Push(type, &entry, sizeof entry); }
  void PushError(const fi_eq_err_entry& entry);

  ssize_t Read(uint32_t* type, void* entry, size_t room, uint64_t flags, int timeout);
  ssize_t ReadError(fi_eq_err_entry& entry, uint64_t flags);
  // Whether it is empty, and so the program may block on its descriptor.
  bool PrepareToBlock();

 private:
  struct Event {
    uint32_t type;
    std::string entry;
  };

  const std::shared_ptr<FiFabric> fabric_;
  std::mutex mutex_;
  std::deque<Event> events_;
  std::deque<fi_eq_err_entry> errors_;
  Wakeup wakeup_;
};

}  // namespace spraynic::provider
