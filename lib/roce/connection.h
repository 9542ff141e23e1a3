// The RoCEv2 transport of one QP.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "lib/rdma/work_queues.h"
#include "lib/transport/connection.h"
#include "lib/transport/node.h"
#include "lib/transport/rx_burst.h"
#include "lib/wire/roce_packet.h"

namespace spraynic::roce {

class Connection : public spraynic::Connection {
 public:
  // For a QP of any type, with the attributes that it has on becoming ready to receive.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(Node& node, WorkQueues& queues,
                                                          ibv_qp_type type);

  // `packet` is the frame in hand. This may take more like it, unless that is for a group.
  virtual void Receive(Packet& packet, RxBurst& burst, Nanos now) = 0;
};

}  // namespace spraynic::roce
