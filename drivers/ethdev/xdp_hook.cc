#include "drivers/ethdev/xdp_hook.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <net/if.h>
#include <xdp/libxdp.h>

#include <cerrno>
#include <cstddef>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace spraynic::ethdev {
namespace {

void DetachAll(unsigned interface) {
  xdp_multiprog* attached = xdp_multiprog__get_from_ifindex(interface);
  if (libxdp_get_error(attached) != 0) return;
  xdp_multiprog__detach(attached);
  xdp_multiprog__close(attached);
}

}  // namespace

absl::Status XdpHook::CheckVacant(const std::string& interface) {
  uint32_t program = 0;
  if (bpf_xdp_query_id(if_nametoindex(interface.c_str()), 0, &program) != 0 || program == 0) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat(interface, " is busy with XDP program ", program,
                   "; end the process that uses it, run `ip link set ", interface,
                   " xdp off` if none does, or use af_packet:", interface));
}

absl::StatusOr<XdpHook> XdpHook::Take(unsigned interface, uint32_t first_queue,
                                      const std::vector<int>& sockets) {
  XdpHook hook;
  hook.sockets_ =
      FileDescriptor(bpf_map_create(BPF_MAP_TYPE_XSKMAP, "spraynic", sizeof first_queue,
                                    sizeof(int), first_queue + sockets.size(), nullptr));
  for (uint32_t queue = first_queue; const int socket : sockets) {
    if (hook.sockets_.get() < 0 ||
        bpf_map_update_elem(hook.sockets_.get(), &queue, &socket, BPF_ANY) != 0) {
      return absl::ErrnoToStatus(errno, "cannot make a map of XDP sockets");
    }
    ++queue;
  }
  ASSIGN_OR_RETURN(const FileDescriptor program, hook.LoadRedirect(BpfAssembler()));
  DetachAll(interface);
  ASSIGN_OR_RETURN(hook.link_, AttachBpf(program, interface, BPF_XDP));
  return hook;
}

absl::Status XdpHook::Narrow(BpfAssembler test) const {
  ASSIGN_OR_RETURN(const FileDescriptor program, LoadRedirect(std::move(test)));
  if (bpf_link_update(link_.get(), program.get(), nullptr) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot change its XDP program");
}

absl::StatusOr<FileDescriptor> XdpHook::LoadRedirect(BpfAssembler test) const {
  test.LoadMap(BpfAssembler::kR1, sockets_.get());
  test.Load(BPF_W, BpfAssembler::kR2, BpfAssembler::kContext, offsetof(xdp_md, rx_queue_index));
  test.Compute(BPF_MOV, BpfAssembler::kR3, XDP_PASS);  // For a queue that has no socket.
  test.Call(BPF_FUNC_redirect_map);
  return test.Finish(BPF_PROG_TYPE_XDP, XDP_PASS);
}

}  // namespace spraynic::ethdev
