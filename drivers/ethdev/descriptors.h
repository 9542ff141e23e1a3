// The file descriptors behind kernel-backed ports. Their PMDs do not offer them, and without them
// an idle NIC could only poll.
#pragma once

#include <set>

namespace spraynic::ethdev {

// The packet sockets, XDP sockets and tap queues that this process has open.
std::set<int> PacketDescriptors();

// Keeps a PMD's descriptor from the program: its children do not inherit it, and the signal that a
// tap raises for each frame goes to a thread that exists to take it.
void HideFromProgram(int fd);

}  // namespace spraynic::ethdev
