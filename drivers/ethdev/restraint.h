// Three system calls of the af_packet and af_xdp PMDs do harm, and no option turns them off:
// - Starting a port rewrites the flags and the MAC address of the host's interface, and fails
//   without CAP_NET_ADMIN.
// - Packet sockets join the fanout group whose number is the process id XOR the interface's index.
//   Two processes that start together often get the same number, and the second fails.
#pragma once

#include <functional>
#include <vector>

namespace spraynic::ethdev {

// Runs `step` on a thread of its own, on which seccomp makes those calls do nothing.
int RunRestrained(const std::function<int()>& step);

// Makes the sockets a fanout group with a number of its own. The first gets every frame, until a
// program is set with PACKET_FANOUT_DATA.
void JoinInFanout(const std::vector<int>& sockets);

}  // namespace spraynic::ethdev
