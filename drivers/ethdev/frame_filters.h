// The BPF programs by which the kernel tells the NIC's frames from the host's. They are assembled
// for the NIC's addresses and ports, so they need no compiler and no table.
#pragma once

#include <vector>

#include "drivers/ethdev/bpf_assembler.h"
#include "drivers/ethdev/classic_bpf.h"
#include "drivers/ethdev/ethdev.h"

namespace spraynic::ethdev {

// For a packet socket, and needs no privilege. Of what the interface receives, it passes ARP, ICMP
// and whatever may be of a transport.
ClassicBpf PacketSocketFilter(const EthdevOptions& options);

// The start of a program for XDP or for traffic control. It picks the transports' packets to
// `addresses`, bare or under SRv6.
BpfAssembler TransportTest(bpf_prog_type type, const EthdevOptions& options,
                           const std::vector<IpAddress>& addresses);

}  // namespace spraynic::ethdev
