// The RoCEv2 transport of one QP.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "lib/rdma/work_queues.h"
#include "lib/transport/connection.h"
#include "lib/transport/node.h"
#include "lib/wire/roce_packet.h"

namespace spraynic::roce {

class Connection : public spraynic::Connection {
 public:
  // For a QP of any type, with the attributes that it has on becoming ready to receive.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(Node& node, WorkQueues& queues,
                                                          ibv_qp_type type);

  virtual void Receive(const Envelope& envelope, const Packet& packet, Nanos now) = 0;
};

}  // namespace spraynic::roce
