#include "lib/endpoint/message_endpoint.h"

#include "lib/base/status.h"
#include "lib/nic/nic.h"

namespace spraynic::endpoint {

absl::StatusOr<std::unique_ptr<MessageEndpoint>> MessageEndpoint::Open(Nic& nic,
                                                                       EndpointConfig config,
                                                                       Observer& observer) {
  config.job = config.job.value_or(nic.uet().config().job);
  ASSIGN_OR_RETURN(const uint32_t number, nic.FreeNumber());
  std::unique_ptr<MessageEndpoint> endpoint(new MessageEndpoint(nic, config, number, observer));
  RETURN_IF_ERROR(nic.uet().directory().Add(endpoint->target_));
  return endpoint;
}

MessageEndpoint::MessageEndpoint(Nic& nic, const EndpointConfig& config, uint32_t number,
                                 Observer& observer)
    : engine_(nic.uet()),
      config_(config),
      address_{nic.link().addresses.front(), number, config.relative},
      initiator_(engine_, config_, number, observer,
                 [this](void* context, ReturnCode code) { target_.OnNoRestart(context, code); }),
      target_(config_, number, nic.memory(), engine_.node().counters, initiator_, observer) {}

MessageEndpoint::~MessageEndpoint() {
  engine_.directory().Remove(target_);
  // The process may be about to end, and a peer that lost its last ACK could not ask again.
  engine_.pdcs().ForEach([](uet::Pdc& pdc) { pdc.RepeatLastAck(); });
}

}  // namespace spraynic::endpoint
