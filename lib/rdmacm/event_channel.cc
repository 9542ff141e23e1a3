#include "lib/rdmacm/event_channel.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace spraynic::rdmacm {

// Both members of `param` begin with these two fields.
void Event::SetPrivateData(Bytes data) {
  std::ranges::copy(data, private_data.begin());
  param.conn.private_data = private_data.data();
  param.conn.private_data_len = data.size();
}

// A socket, unlike an eventfd, can be waited on without taking what it holds.
std::shared_ptr<Channel> Channel::Create(Service& service) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return nullptr;
  return std::shared_ptr<Channel>(new Channel(service, ends[0], ends[1]));
}

Channel::~Channel() {
  close(fd);
  close(writer_);
}

bool Channel::blocks() const { return (fcntl(fd, F_GETFL) & O_NONBLOCK) == 0; }

// The socket holds one byte, which each event renews for the sake of edge-triggered epoll.
void Channel::Push(std::unique_ptr<Event> event) {
  events_.push_back(std::move(event));
  send(writer_, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (events_.size() > 1) DropToken();
}

std::unique_ptr<Event> Channel::Pop() {
  if (events_.empty()) return nullptr;
  std::unique_ptr<Event> event = std::move(events_.front());
  events_.pop_front();
  if (events_.empty()) DropToken();
  return event;
}

Events Channel::Extract(absl::FunctionRef<bool(const Event&)> wanted) {
  Events taken;
  for (auto next = events_.begin(); next != events_.end();) {
    if (const auto event = next++; wanted(**event)) taken.splice(taken.end(), events_, event);
  }
  if (events_.empty() && !taken.empty()) DropToken();
  return taken;
}

int Channel::Wait() const {
  char token = 0;
  return recv(fd, &token, 1, MSG_PEEK) < 0 ? errno : 0;
}

void Channel::DropToken() const {
  char token = 0;
  recv(fd, &token, 1, MSG_DONTWAIT);
}

}  // namespace spraynic::rdmacm
