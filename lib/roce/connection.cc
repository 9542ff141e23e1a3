#include "lib/roce/connection.h"
#include "lib/transport/verbs_rules.h"

#include "lib/base/status.h"
#include "lib/roce/datagram_connection.h"
#include "lib/roce/reliable_connection.h"
#include "lib/roce/unreliable_connection.h"

namespace spraynic::roce {

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(Node& node, WorkQueues& queues,
                                                             ibv_qp_type type) {
  if (type == IBV_QPT_UD) return std::make_unique<DatagramConnection>(node, queues);
  const ibv_qp_attr& attributes = queues.attributes;
  const Channel channel(node, {.remote = PeerOf(attributes),
                               .remote_qpn = attributes.dest_qp_num,
                               .own_qpn = queues.qpn,
                               .traffic_class = attributes.ah_attr.grh.traffic_class});
  RETURN_IF_ERROR(CheckPathMtu(attributes.path_mtu, channel.MaxPayload()));
  if (type == IBV_QPT_UC) return std::make_unique<UnreliableConnection>(channel, queues);
  return std::make_unique<ReliableConnection>(channel, queues,
                                              type == IBV_QPT_RC ? Service::kRc : Service::kXrc);
}

}  // namespace spraynic::roce
