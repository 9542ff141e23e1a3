// The XDP program that feeds an af_xdp port. The PMD's own would stay on the interface if the
// process were killed. This one hangs on a descriptor, and can be changed while it runs.
#pragma once

#include <linux/bpf.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/ethdev/bpf_assembler.h"
#include "lib/base/file_descriptor.h"

namespace spraynic::ethdev {

class XdpHook {
 public:
  // The PMD would remove a program that it found there, even as it failed.
  static absl::Status CheckVacant(const std::string& interface);

  // Takes the place of the PMD's program, and like it gives the sockets every frame of their
  // queues.
  static absl::StatusOr<XdpHook> Take(unsigned interface, uint32_t first_queue,
                                      const std::vector<int>& sockets);

  // Gives them only the frames for which `test` runs to its end. The kernel gets the rest.
  absl::Status Narrow(BpfAssembler test) const;

 private:
  XdpHook() = default;

  absl::StatusOr<FileDescriptor> LoadRedirect(BpfAssembler test) const;

  FileDescriptor sockets_;
  FileDescriptor link_;
};

}  // namespace spraynic::ethdev
