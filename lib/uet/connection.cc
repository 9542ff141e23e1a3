#include "lib/uet/connection.h"

#include "lib/base/status.h"

namespace spraynic::uet {

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(Engine& engine, WorkQueues& queues) {
  auto connection = std::make_unique<Connection>(engine, queues);
  if (connection->peer().is_multicast()) {
    return absl::InvalidArgumentError("an RC QP cannot have a multicast group as its peer");
  }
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
                           .retry = RetryPolicy::ForRc(attributes.timeout, attributes.retry_cnt,
                                                       engine_.node().ShortestTimeout())},
                queues_, *this);
}

void Connection::Stop() {
  // Reads that came before a bad request are still owed their data.
  if (!resource_.failed()) engine_.directory().Remove(resource_);
  flow_.reset();
}

void Connection::TakeLeave() {
  if (queues_.contacted) engine_.TakeLeaveOf(peer(), queues_.attributes.dest_qp_num);
}

}  // namespace spraynic::uet
