// An endpoint with no connections: messages, tags, RMA and atomics, to and from any peer.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "lib/endpoint/initiator.h"
#include "lib/endpoint/target.h"

namespace spraynic {
class Nic;
}

namespace spraynic::endpoint {

// Like its NIC it has no thread, lock or clock. What is posted goes at the NIC's next Transmit.
// Destroying it gives up all work with no report.
class MessageEndpoint {
 public:
  // The NIC and the observer outlive it. AlreadyExists if its relative address is taken.
  static absl::StatusOr<std::unique_ptr<MessageEndpoint>> Open(Nic& nic, EndpointConfig config,
                                                               Observer& observer);
  ~MessageEndpoint();

  const EndpointAddress& address() const { return address_; }
  Initiator& initiator() { return initiator_; }
  Target& target() { return target_; }
  // Whether a sender has yet to hear the last of a message that was discarded.
  bool owes_answers() const { return initiator_.owes_answers() || target_.owes_answers(); }

 private:
  MessageEndpoint(Nic& nic, const EndpointConfig& config, uint32_t number, Observer& observer);

  uet::Engine& engine_;
  const EndpointConfig config_;
  const EndpointAddress address_;
  Initiator initiator_;
  Target target_;
};

}  // namespace spraynic::endpoint
