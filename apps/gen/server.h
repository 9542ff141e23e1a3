// The receiving end, which does what the sending end asks. Each request gets one reply, and any
// reply may be {"error": TEXT} instead.
//
//   hello                                   {}
//   connect, with traffic, seed, endpoint   {endpoint}; the receive loop starts
//   tally                                   the ReceiveTotals since the last tally
//   stop, with messages                     {}, once that many are consumed; the loop stops
//   quit                                    {}
#pragma once

#include <memory>
#include <optional>

#include "apps/gen/channel.h"
#include "apps/gen/receiver.h"

namespace spraynic::gen {

class Server {
 public:
  Server(const Device& device, Channel& channel) : device_(device), channel_(channel) {}

  // Returns when the sender quits or goes away, with the first error of the session.
  absl::Status Run();

  ReceiveTotals Totals() const;

 private:
  void PollUntilRequest();
  absl::StatusOr<Json> Answer(const Json& request);
  absl::StatusOr<Json> Greet(const std::string& transport);
  absl::StatusOr<Json> Connect(const Json& request);
  absl::StatusOr<Json> Stop(uint64_t messages);

  const Device& device_;
  Channel& channel_;
  std::unique_ptr<Endpoint> endpoint_;
  std::optional<Receiver> receiver_;
  absl::Status run_status_;
  ReceiveTotals tallied_;
  ReceiveTotals untallied_;
  bool quit_ = false;
};

}  // namespace spraynic::gen
