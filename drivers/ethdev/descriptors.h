// The file descriptors behind kernel-backed ports. Their PMDs do not offer them, and without them
// an idle NIC could only poll.
#pragma once

#include <functional>
#include <set>
#include <vector>

namespace spraynic::ethdev {

// The packet sockets, XDP sockets and tap queues that this process has open.
std::set<int> PacketDescriptors();
// Those that are not among `earlier`, in order.
std::vector<int> DescriptorsSince(const std::set<int>& earlier);

// The tap PMD has the kernel raise a signal for each frame, and reads only once its handler has
// run. Calling that handler before each burst does the same, and no thread is interrupted.
using TapTrigger = void (*)(int);

// Keeps a PMD's descriptor from the program: its children do not inherit it, and it raises no
// signal. Returns the handler of the signal that it did raise, if any.
TapTrigger HideFromProgram(int fd);

// Runs `step`, which ought to close the sockets, and closes those that it leaves open.
void CloseIfLeftOpen(const std::vector<int>& sockets, const std::function<void()>& step);

}  // namespace spraynic::ethdev
