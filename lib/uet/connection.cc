#include "lib/uet/connection.h"

#include "lib/base/status.h"

namespace spraynic::uet {

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(Engine& engine, WorkQueues& queues) {
  auto connection = std::make_unique<Connection>(engine, queues);
  RETURN_IF_ERROR(
      CheckPathMtu(queues.attributes.path_mtu, engine.MaxPayloadTo(connection->peer())));
  RETURN_IF_ERROR(engine.directory().Add(connection->resource_));
  return connection;
}

Connection::Connection(Engine& engine, WorkQueues& queues)
    : engine_(engine),
      queues_(queues),
      resource_(queues, engine.config().job, engine.node().scheduler, *this) {}

void Connection::StartSending() {
  const ibv_qp_attr& attributes = queues_.attributes;
  flow_.emplace(engine_,
                Flow::Spec{.address = peer(),
                           .number = attributes.dest_qp_num,
                           .job = engine_.config().job,
                           .initiator = queues_.qpn,
                           .delivery = engine_.config().ordered_delivery,
                           .mtu = BytesOf(attributes.path_mtu),
                           .retry = engine_.node().RetryFor(attributes)},
                queues_, *this);
}

void Connection::Stop() {
  // Reads that came before a bad request are still owed their data.
  if (!resource_.failed()) engine_.directory().Remove(resource_);
  flow_.reset();
  control_.reset();
}

// The peer's packets come on PDCs of its own, which no QP here has to itself.
ConnectionStatus Connection::Status() const {
  ConnectionStatus status{.retransmits = flow_ ? flow_->retransmit_count : 0,
                          .state_bytes = sizeof *this};
  if (pdc() == nullptr) return status;
  const Sender& sender = *pdc()->sender();
  sender.recovery().Describe(sender.ccc().nscc(), status);
  if (!engine_.config().uses_nscc()) status.congestion_window = 0;
  status.state_bytes += sender.state_bytes();
  return status;
}

std::optional<SprayedPaths> Connection::Paths() const {
  if (pdc() == nullptr)
    return control_ != nullptr ? std::optional(control_->paths()) : std::nullopt;
  return SprayedPaths{pdc()->sender()->ccc().paths().evs(), pdc()->link().channel().paths()};
}

void Connection::KeepPaths() {
  if (flow_ && control_ == nullptr)
    control_ = std::make_unique<PathControl>(engine_, flow_->spec());
}

void Connection::TakeLeave() {
  if (queues_.contacted) engine_.TakeLeaveOf(peer(), queues_.attributes.dest_qp_num);
}

}  // namespace spraynic::uet
