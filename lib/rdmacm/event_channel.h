// CM events, on a descriptor that a program can poll.
#pragma once

#include <rdma/rdma_cma.h>

#include <list>
#include <memory>

#include "absl/functional/function_ref.h"
#include "lib/wire/cm_message.h"

namespace spraynic::rdmacm {

class Id;
class Service;

struct Event : rdma_cm_event {
  // Keeps a copy, for `param` to point to.
  void SetPrivateData(Bytes data);

  Id* debtor = nullptr;  // Once taken: the ID that cannot be destroyed until the acknowledgement.
  decltype(CmMessage::private_data) private_data{};
};

using Events = std::list<std::unique_ptr<Event>>;

// The descriptor is readable exactly while there is an event. Used under the service's lock, except
// for Wait.
class Channel : public rdma_event_channel, public std::enable_shared_from_this<Channel> {
 public:
  // Null, with errno set, on failure.
  static std::shared_ptr<Channel> Create(Service& service);
  static Channel& Of(rdma_event_channel* channel) { return *static_cast<Channel*>(channel); }

  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  Service& service() const { return service_; }
  bool empty() const { return events_.empty(); }
  bool blocks() const;

  void Push(std::unique_ptr<Event> event);
  std::unique_ptr<Event> Pop();  // Null if there is none.
  Events Extract(absl::FunctionRef<bool(const Event&)> wanted);

  // Blocks as read(2) does, which respects O_NONBLOCK, SA_RESTART and cancellation, until there has
  // been an event. Gives 0 or an errno value.
  int Wait() const;

 private:
  Channel(Service& service, int reader, int writer)
      : rdma_event_channel{reader}, service_(service), writer_(writer) {}
  void DropToken() const;

  Service& service_;
  const int writer_;
  Events events_;
};

}  // namespace spraynic::rdmacm
