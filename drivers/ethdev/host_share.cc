#include "drivers/ethdev/host_share.h"

#include <linux/pkt_cls.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/frame_filters.h"
#include "drivers/ethdev/interfaces.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/neighbor/messages.h"
#include "lib/wire/ip.h"

namespace spraynic::ethdev {
namespace {

// BPF_TCX_INGRESS, which came with Linux 6.6 and which older headers lack.
constexpr int kIngressHook = 46;
// Covers the whole send ring, or frames would wait in it until the next burst.
constexpr int kSendBufferBytes = 4 << 20;

template <typename Value>
bool SetOption(int socket, int level, int name, const Value& value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

void TunePacketSockets(const Port& port, const EthdevOptions& options) {
  for (const int socket : port.traits().descriptors) {
    SetOption(socket, SOL_SOCKET, SO_ATTACH_FILTER, PacketSocketFilter(options).program());
    if (!SetOption(socket, SOL_SOCKET, SO_SNDBUFFORCE, kSendBufferBytes)) {
      SetOption(socket, SOL_SOCKET, SO_SNDBUF, kSendBufferBytes);
    }
  }
}

// A socket that takes no packet, but whose presence keeps the kernel from sending ICMP errors.
FileDescriptor OpenSink(const IpAddress& address, int type, int protocol) {
  FileDescriptor sink(socket(address.is_v4() ? AF_INET : AF_INET6, type | SOCK_CLOEXEC, protocol));
  ClassicBpf take_nothing;
  take_nothing.Return(0);
  SetOption(sink.get(), SOL_SOCKET, SO_ATTACH_FILTER, take_nothing.program());
  return sink;
}

bool Bind(int socket, const IpAddress& address, uint16_t port, unsigned interface) {
  SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(socket, SOL_IP, IP_FREEBIND, 1);
  const sockaddr_in v4{AF_INET, htobe16(port), {htobe32(address.low32())}};
  const sockaddr_in6 v6{AF_INET6, htobe16(port), 0, LoadRaw<in6_addr>(address.bytes.data()),
                        interface};
  return (address.is_v4() ? bind(socket, reinterpret_cast<const sockaddr*>(&v4), sizeof v4)
                          : bind(socket, reinterpret_cast<const sockaddr*>(&v6), sizeof v6)) == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<HostShare>> HostShare::For(const Port& port,
                                                          const EthdevOptions& options,
                                                          const std::vector<IpAddress>& addresses) {
  if (port.traits().pmd != Pmd::kAfPacket && !port.xdp_hook()) return nullptr;
  std::unique_ptr<HostShare> share(new HostShare(port, options, addresses));
  if (const absl::Status status = share->Start(); !status.ok()) {
    return PortError(port.traits().name, status);
  }
  return share;
}

absl::Status HostShare::Start() {
  if (const std::optional<XdpHook>& hook = port_.xdp_hook()) {
    const std::string name =
        Interface::Numbered(port_.traits().interface).value_or(Interface()).name;
    ASSIGN_OR_RETURN(auto ports, Port::OpenAll({"af_packet:" + name}, {}));
    companion_ = std::move(ports.front());
    RETURN_IF_ERROR(hook->Narrow(TransportTest(BPF_PROG_TYPE_XDP, options_, addresses_)));
  }
  TunePacketSockets(companion_ ? *companion_ : port_, options_);
  const absl::Status dropping = DropBeforeStack();
  if (!dropping.ok()) LogDebug(absl::StrCat(dropping.message(), ", so sockets drop its packets"));
  for (const IpAddress& address : addresses_) {
    if (!dropping.ok()) OpenSinks(address);
    if (!address.is_v4()) JoinSolicitedNodeGroup(address);
  }
  return absl::OkStatus();
}

// Packet sockets have had a frame by then. It saves the stack's time, and keeps a host that
// forwards from sending the packet on.
absl::Status HostShare::DropBeforeStack() {
  BpfAssembler test = TransportTest(BPF_PROG_TYPE_SCHED_CLS, options_, addresses_);
  test.Compute(BPF_MOV, BpfAssembler::kR0, TC_ACT_SHOT);
  ASSIGN_OR_RETURN(const FileDescriptor program,
                   test.Finish(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_UNSPEC));
  ASSIGN_OR_RETURN(held_.emplace_back(),
                   AttachBpf(program, port_.traits().interface, kIngressHook));
  return absl::OkStatus();
}

void HostShare::OpenSinks(const IpAddress& address) {
  held_.push_back(OpenSink(address, SOCK_RAW, protocol::kUet));
  for (const uint16_t udp_port : {options_.roce_port, options_.uet_port}) {
    const int sink = held_.emplace_back(OpenSink(address, SOCK_DGRAM, 0)).get();
    if (!Bind(sink, address, udp_port, port_.traits().interface) && errno == EADDRINUSE) {
      LogWarning(absl::StrCat("something on this host, such as Soft-RoCE, listens on UDP port ",
                              udp_port, " and may answer packets to ", address.ToString()));
    }
  }
}

// The kernel then opens the interface's filter to it, and tells switches by MLD.
void HostShare::JoinSolicitedNodeGroup(const IpAddress& address) {
  const ipv6_mreq group{LoadRaw<in6_addr>(neighbor::SolicitedNodeGroup(address).bytes.data()),
                        port_.traits().interface};
  SetOption(held_.emplace_back(OpenSink(address, SOCK_DGRAM, 0)).get(), SOL_IPV6, IPV6_JOIN_GROUP,
            group);
}

}  // namespace spraynic::ethdev
