// Divides a kernel interface between the NIC and the host, for af_packet and af_xdp. The NIC gets
// the transports' packets, the host gets the rest, and both see ARP and ICMP. All of it hangs on
// descriptors, so nothing is left on the interface however the process ends.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/ethdev/port.h"
#include "lib/base/file_descriptor.h"

namespace spraynic::ethdev {

class HostShare {
 public:
  // Null for a port of another kind. It must be destroyed before `port`.
  static absl::StatusOr<std::unique_ptr<HostShare>> For(const Port& port,
                                                        const EthdevOptions& options,
                                                        const std::vector<IpAddress>& addresses);

  // XDP gives a frame to one taker, and only from the queues that have a socket. So an af_xdp port
  // has an af_packet port beside it, with one queue, for what its program leaves to the kernel.
  Port* companion() const { return companion_.get(); }

 private:
  HostShare(const Port& port, const EthdevOptions& options, std::vector<IpAddress> addresses)
      : port_(port), options_(options), addresses_(std::move(addresses)) {}

  absl::Status Start();
  absl::Status DropBeforeStack();
  void OpenSinks(const IpAddress& address);
  void JoinSolicitedNodeGroup(const IpAddress& address);

  const Port& port_;
  const EthdevOptions options_;
  const std::vector<IpAddress> addresses_;
  std::unique_ptr<Port> companion_;
  std::vector<FileDescriptor> held_;
};

}  // namespace spraynic::ethdev
