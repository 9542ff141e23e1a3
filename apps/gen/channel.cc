#include "apps/gen/channel.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <memory>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "apps/common/json_text.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace spraynic::gen {
namespace {

constexpr Nanos kConnectTimeout = 3 * kSecond;
constexpr size_t kMaxLineBytes = 1 << 20;

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

absl::StatusOr<Addresses> Resolve(absl::string_view where) {
  where = absl::StripAsciiWhitespace(where);
  const size_t colon = where.rfind(':');
  const bool has_host = colon != absl::string_view::npos;
  int port = 0;
  if (!absl::SimpleAtoi(has_host ? where.substr(colon + 1) : where, &port) || port < 1 ||
      port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("bad address '", where, "': expected [HOST:]PORT with a port of 1 to 65535"));
  }
  const std::string host(
      has_host && colon > 0 ? absl::StripPrefix(absl::StripSuffix(where.substr(0, colon), "]"), "[")
                            : "127.0.0.1");
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &found)) {
    return absl::NotFoundError(absl::StrCat("cannot resolve '", host, "': ", gai_strerror(error)));
  }
  return Addresses(found, freeaddrinfo);
}

// An accepted socket inherits these options from its listener.
Channel TcpSocket(int family) {
  Channel channel(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto set = [&](int level, int option, auto value) {
    setsockopt(channel.fd(), level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = kConnectTimeout / kSecond});
  // The receiver never speaks first, so only these tell it that the sender's machine has gone.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 5);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  return channel;
}

absl::Status PeerGone() { return absl::UnavailableError("the peer has gone"); }

absl::Status NotAGenerator() {
  return absl::InvalidArgumentError("the peer is not `spraynic gen`; check the address and port");
}

}  // namespace

absl::StatusOr<Channel> Channel::Accept(const std::string& where) {
  ASSIGN_OR_RETURN(const Channel listener, Listen(where, 1));
  return listener.NextPeer();
}

absl::StatusOr<Channel> Channel::Listen(const std::string& where, int peers) {
  ASSIGN_OR_RETURN(const Addresses address, Resolve(where));
  Channel listener = TcpSocket(address->ai_family);
  if (bind(listener.fd(), address->ai_addr, address->ai_addrlen) == 0 &&
      listen(listener.fd(), peers) == 0) {
    return listener;
  }
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot listen on ", where));
}

absl::StatusOr<Channel> Channel::NextPeer() const {
  const int fd = accept4(fd_, nullptr, nullptr, SOCK_CLOEXEC);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot accept a peer");
  return Channel(fd);
}

absl::StatusOr<Channel> Channel::Connect(const std::string& where) {
  ASSIGN_OR_RETURN(const Addresses addresses, Resolve(where));
  const Nanos deadline = MonotonicNow() + kConnectTimeout;
  int error = 0;
  while (MonotonicNow() < deadline) {
    for (const addrinfo* to = addresses.get(); to != nullptr; to = to->ai_next) {
      Channel channel = TcpSocket(to->ai_family);
      if (connect(channel.fd(), to->ai_addr, to->ai_addrlen) == 0) return channel;
      error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return absl::ErrnoToStatus(
      error, absl::StrCat("cannot reach ", where, "; start `spraynic gen --listen` there first"));
}

absl::StatusOr<std::pair<Channel, Channel>> Channel::Pair() {
  std::array<int, 2> ends;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a socket pair");
  }
  return std::pair(Channel(ends[0]), Channel(ends[1]));
}

Channel::~Channel() {
  if (fd_ >= 0) close(fd_);
}

absl::Status Channel::Send(const Json& message) const {
  const std::string line = JsonText(message) + '\n';
  for (absl::string_view rest = line; !rest.empty();) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(fd_, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) return PeerGone();
    rest.remove_prefix(sent);
  }
  return absl::OkStatus();
}

absl::StatusOr<Json> Channel::Receive(Nanos timeout) {
  const Nanos deadline = MonotonicNow() + timeout;
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    if (unread_.size() > kMaxLineBytes) return NotAGenerator();
    const Nanos left = deadline - MonotonicNow();
    if (left <= 0) {
      return absl::DeadlineExceededError(
          absl::StrCat("the peer has not answered for ", timeout / kSecond, " s"));
    }
    if (!WaitForInput(fd_, left)) continue;
    std::array<char, 4096> block;
    const ssize_t length = recv(fd_, block.data(), block.size(), 0);
    if (length <= 0) return PeerGone();
    unread_.append(block.data(), length);
  }
  Json message = Json::parse(unread_.substr(0, end), nullptr, /*allow_exceptions=*/false);
  unread_.erase(0, end + 1);
  if (!message.is_object()) return NotAGenerator();
  return message;
}

}  // namespace spraynic::gen
