#include "drivers/ethdev/bpf_assembler.h"

#include <bpf/bpf.h>

#include <cerrno>

namespace spraynic::ethdev {

absl::StatusOr<FileDescriptor> BpfAssembler::Finish(bpf_prog_type type, int32_t other_verdict) {
  Exit();
  // The kernel refuses code that nothing leads to.
  if (!other_.jumps.empty()) {
    Place(other_);
    Compute(BPF_MOV, kR0, other_verdict);
    Exit();
  }
  FileDescriptor program(
      bpf_prog_load(type, "spraynic", "Dual BSD/GPL", code_.data(), code_.size(), nullptr));
  if (program.get() < 0) return absl::ErrnoToStatus(errno, "cannot load a BPF program");
  return program;
}

absl::StatusOr<FileDescriptor> AttachBpf(const FileDescriptor& program, unsigned interface,
                                         int hook) {
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): newer kernels have more hooks.
  const auto type = static_cast<bpf_attach_type>(hook);
  FileDescriptor link(bpf_link_create(program.get(), interface, type, nullptr));
  if (link.get() < 0) return absl::ErrnoToStatus(errno, "cannot attach a BPF program");
  return link;
}

}  // namespace spraynic::ethdev
