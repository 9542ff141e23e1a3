// The BPF programs by which the kernel tells the NIC's frames from the host's. They are assembled
// for the NIC's addresses and ports, so they need no compiler and no table.
#pragma once

#include <linux/filter.h>

#include <vector>

#include "absl/status/statusor.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/ethdev/file_descriptor.h"

namespace spraynic::ethdev {

// For a packet socket, and needs no privilege. Of what the interface receives, it passes ARP, ICMP
// and whatever may be of a transport.
std::vector<sock_filter> PacketSocketFilter(const EthdevOptions& options);

// Both pick the transports' packets to `addresses`, bare or under SRv6, and leave the rest alone.
// This one, for traffic control's ingress hook, drops them. Packet sockets have had them by then.
absl::StatusOr<FileDescriptor> LoadDropProgram(const EthdevOptions& options,
                                               const std::vector<IpAddress>& addresses);
// This one, for XDP, sends them to the socket that `socket_map` has for their queue, if any.
absl::StatusOr<FileDescriptor> LoadRedirectProgram(const EthdevOptions& options,
                                                   const std::vector<IpAddress>& addresses,
                                                   int socket_map);

}  // namespace spraynic::ethdev
