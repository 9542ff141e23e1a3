// The stream on which the two ends agree what to do: one JSON object on each line.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "apps/common/wait_for_input.h"
#include "lib/base/nanos.h"

namespace spraynic::gen {

using Json = nlohmann::ordered_json;

// How long a peer may take to answer before it is taken for dead.
inline constexpr Nanos kAnswerTimeout = 15 * kSecond;

class Channel {
 public:
  // Waits for one peer on [ADDRESS:]PORT. The default address is 127.0.0.1.
  static absl::StatusOr<Channel> Accept(const std::string& where);
  // The same in two steps, for several peers. What Listen gives is good only for NextPeer.
  static absl::StatusOr<Channel> Listen(const std::string& where, int peers);
  absl::StatusOr<Channel> NextPeer() const;
  // Tries HOST:PORT for a few seconds, so that both ends can be started together.
  static absl::StatusOr<Channel> Connect(const std::string& where);
  static absl::StatusOr<std::pair<Channel, Channel>> Pair();

  // Takes over a socket.
  explicit Channel(int fd) : fd_(fd) {}
  Channel(Channel&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), unread_(std::move(other.unread_)) {}
  ~Channel();

  int fd() const { return fd_; }

  absl::Status Send(const Json& message) const;
  absl::StatusOr<Json> Receive(Nanos timeout = kAnswerTimeout);

 private:
  int fd_;
  std::string unread_;
};

}  // namespace spraynic::gen
