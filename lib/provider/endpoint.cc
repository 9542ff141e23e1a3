#include "lib/provider/endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/endpoint/message_endpoint.h"
#include "lib/provider/offer.h"

namespace spraynic::provider {
namespace {

using endpoint::Refusal;

// How long fi_close waits for what the program takes to be done: sends that it injected, and those
// that it discarded.
constexpr Nanos kLingerTime = kSecond;

int ErrorOf(Refusal refusal) {
  switch (refusal) {
    case Refusal::kNone:
      return 0;
    case Refusal::kFull:
      return -FI_EAGAIN;
    case Refusal::kTooLong:
      return -FI_EMSGSIZE;
    case Refusal::kUnreachable:
      return -FI_ENETUNREACH;
    default:
      return -FI_EINVAL;
  }
}

endpoint::EndpointConfig ConfigOf(const fi_info& info, uint64_t caps, const FiDomain& domain) {
  const fi_tx_attr tx = info.tx_attr != nullptr ? *info.tx_attr : fi_tx_attr();
  const fi_rx_attr rx = info.rx_attr != nullptr ? *info.rx_attr : fi_rx_attr();
  const uint64_t order = tx.msg_order | rx.msg_order;
  const std::optional<uint32_t> job = JobOf(info.ep_attr->auth_key);
  endpoint::EndpointConfig config{.datagram = info.ep_attr->type == FI_EP_DGRAM,
                                  .ordered_sends = (order & FI_ORDER_SAS) != 0,
                                  .ordered_access = (order & ~FI_ORDER_SAS) != 0,
                                  .job = job ? job : domain.job(),
                                  .domain = domain.number()};
  if ((caps & FI_REMOTE_READ) != 0) config.rights |= IBV_ACCESS_REMOTE_READ;
  if ((caps & FI_REMOTE_WRITE) != 0) config.rights |= IBV_ACCESS_REMOTE_WRITE;
  if ((caps & FI_REMOTE_WRITE) != 0 && (caps & FI_ATOMIC) != 0) {
    config.rights |= IBV_ACCESS_REMOTE_ATOMIC;
  }
  if (tx.size != 0) config.depth = tx.size;
  if (rx.total_buffered_recv != 0) config.unexpected_memory = rx.total_buffered_recv;
  return config;
}

// Null unless it is the one option that there is.
size_t* OptionOf(fid_t ep, int level, int name) {
  const bool known = level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV;
  return known ? &FiEndpoint::Of(ep).least_multi_receive() : nullptr;
}

int GetOption(fid_t ep, int level, int name, void* value, size_t* size) {
  const size_t* option = OptionOf(ep, level, name);
  if (option == nullptr) return -FI_ENOPROTOOPT;
  if (std::exchange(*size, sizeof *option) < sizeof *option) return -FI_ETOOSMALL;
  std::memcpy(value, option, sizeof *option);
  return 0;
}

int SetOption(fid_t ep, int level, int name, const void* value, size_t size) {
  size_t* option = OptionOf(ep, level, name);
  if (option == nullptr) return -FI_ENOPROTOOPT;
  if (size != sizeof *option) return -FI_EINVAL;
  std::memcpy(option, value, size);
  return 0;
}

fi_ops_ep endpoint_operations = {
    .size = sizeof(fi_ops_ep),
    .cancel = [](fid_t ep, void* context) { return FiEndpoint::Of(ep).Cancel(context); },
    .getopt = GetOption,
    .setopt = SetOption,
    .tx_ctx = kUnsupported,
    .rx_ctx = kUnsupported,
    .rx_size_left = kUnsupported,
    .tx_size_left = kUnsupported};

fi_ops_cm naming_operations = {
    .size = sizeof(fi_ops_cm),
    .setname = kUnsupported,
    .getname = [](fid_t ep, void* name,
                  size_t* size) { return FiEndpoint::Of(ep).GetName(name, size); },
    .getpeer = kUnsupported,
    .connect = kUnsupported,
    .listen = kUnsupported,
    .accept = kUnsupported,
    .reject = kUnsupported,
    .shutdown = kUnsupported,
    .join = kUnsupported};

fi_ops_collective no_collectives = {.size = sizeof(fi_ops_collective),
                                    .barrier = kUnsupported,
                                    .broadcast = kUnsupported,
                                    .alltoall = kUnsupported,
                                    .allreduce = kUnsupported,
                                    .allgather = kUnsupported,
                                    .reduce_scatter = kUnsupported,
                                    .reduce = kUnsupported,
                                    .scatter = kUnsupported,
                                    .gather = kUnsupported,
                                    .msg = kUnsupported};

}  // namespace

FiEndpoint::FiEndpoint(FiDomain& domain, const fi_info& info)
    : domain_(domain.Hold()),
      caps_(WithDirections(info.caps)),
      asked_name_(DecodeName(info.src_addr, info.src_addrlen)),
      config_(ConfigOf(info, caps_, domain)),
      reporter_(domain, caps_) {
  ops = &endpoint_operations;
  cm = &naming_operations;
  msg = &message_operations;
  rma = &rma_operations;
  tagged = &tagged_operations;
  atomic = &atomic_operations;
  collective = &no_collectives;
  if (asked_name_) config_.relative = asked_name_->relative;
  if (info.tx_attr != nullptr) transmit_flags_ = info.tx_attr->op_flags;
  if (info.rx_attr != nullptr) receive_flags_ = info.rx_attr->op_flags;
}

int FiEndpoint::Start() {
  return domain_->Locked([&](const Device::Access& nic) {
    const IpAddress& own = nic->link().addresses.front();
    if (asked_name_ && asked_name_->ip != IpAddress() && asked_name_->ip != own) {
      return Refuse("fi_endpoint", FI_EADDRNOTAVAIL,
                    absl::StrCat("the source address is ", asked_name_->ip.ToString(),
                                 ", and the device's is ", own.ToString()));
    }
    auto core = endpoint::MessageEndpoint::Open(*nic, config_, reporter_);
    if (!core.ok()) {
      return Refuse("fi_endpoint", absl::IsAlreadyExists(core.status()) ? FI_EADDRINUSE : FI_ENOMEM,
                    core.status().message());
    }
    core_ = *std::move(core);
    return 0;
  });
}

FiEndpoint::~FiEndpoint() {
  if (domain_->inherited()) {
    // The copy of the parent's NIC may be half changed.
    [[maybe_unused]] const auto* abandoned = core_.release();
    return;
  }
  Linger();
  const Device::Access nic = domain_->device().Lock();
  core_.reset();
  domain_->device().SendAll(nic);  // Its last words.
}

void FiEndpoint::Linger() const {
  const auto settled = [&] {
    return !reporter_.has_injected() && (core_ == nullptr || !core_->owes_answers());
  };
  const Nanos until = MonotonicNow() + kLingerTime;
  while (domain_->Poll(settled, [&] { return settled() ? 0 : -FI_EAGAIN; }) == -FI_EAGAIN &&
         MonotonicNow() < until) {
  }
}

int FiEndpoint::Bind(fid_t other, uint64_t flags) {
  return domain_->Locked([&](const Device::Access& /*nic*/) {
    return core_->target().enabled() ? -FI_EOPBADSTATE : reporter_.Bind(other, flags);
  });
}

int FiEndpoint::Enable() {
  return domain_->Locked([&](const Device::Access& /*nic*/) {
    if (reporter_.addresses() == nullptr) {
      return Refuse("fi_enable", FI_ENOAV, "bind an address vector to the endpoint first");
    }
    core_->target().Enable();
    return 0;
  });
}

int FiEndpoint::Control(int command, void* argument) {
  if (command == FI_ENABLE) return Enable();
  if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return -FI_ENOSYS;
  uint64_t& flags = *static_cast<uint64_t*>(argument);
  const uint64_t direction = flags & (FI_TRANSMIT | FI_RECV);
  if (direction != FI_TRANSMIT && direction != FI_RECV) return -FI_EINVAL;
  uint64_t& defaults = direction == FI_RECV ? receive_flags_ : transmit_flags_;
  if (command == FI_GETOPSFLAG) {
    flags = defaults;
    return 0;
  }
  const uint64_t allowed = direction == FI_RECV ? kReceiveFlags : kTransmitFlags;
  if ((flags & ~(direction | allowed)) != 0) return -FI_EBADFLAGS;
  defaults = flags & allowed;
  return 0;
}

int FiEndpoint::GetName(void* name, size_t* size) const {
  return CopyName(core_->address(), name, size) ? 0 : -FI_ETOOSMALL;
}

int FiEndpoint::CheckState(uint64_t kind, uint64_t direction) const {
  if (!core_->target().enabled()) return -FI_EOPBADSTATE;
  if (config_.datagram && (kind & FI_MSG) == 0) return -FI_EOPNOTSUPP;
  return reporter_.HasRoomFor(direction) ? 0 : -FI_EAGAIN;
}

ssize_t FiEndpoint::Transmit(endpoint::Operation& operation, fi_addr_t peer, uint64_t data,
                             uint64_t flags) {
  if ((flags & ~(kTransmitFlags | kSilentInject | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE)) != 0) {
    return -FI_EBADFLAGS;
  }
  if ((flags & FI_REMOTE_CQ_DATA) != 0) operation.data = data;
  operation.copy = (flags & FI_INJECT) != 0;
  operation.fence = (flags & FI_FENCE) != 0;
  operation.delivery_complete = (flags & FI_DELIVERY_COMPLETE) != 0;
  operation.until_matched = (flags & FI_MATCH_COMPLETE) != 0;
  return domain_->Locked([&](const Device::Access& nic) {
    if (const int error = CheckState(operation.label.flags, FI_TRANSMIT); error != 0) return error;
    const EndpointAddress* address = reporter_.addresses()->Find(peer);
    if (address == nullptr) return -FI_EINVAL;
    const bool silent = (flags & kSilentInject) == kSilentInject;
    operation.label.flags |=
        (flags & FI_INJECT) | (silent ? 0 : reporter_.CompletionFlag(FI_TRANSMIT, flags));

    endpoint::Initiator& initiator = core_->initiator();
    const size_t unfinished = initiator.unfinished();
    const Refusal refusal = initiator.Post(*address, operation);
    if (refusal != Refusal::kNone) return ErrorOf(refusal);
    if (operation.copy) reporter_.OnInjected();
    // Nothing answers a datagram, so no frame would wake the helper for one that was held back.
    domain_->device().SendPosted(nic, config_.datagram ? 0 : unfinished, 1);
    return 0;
  });
}

int FiEndpoint::Probe(endpoint::Receive& receive, uint64_t flags) {
  endpoint::Target& target = core_->target();
  const bool discards = (flags & FI_DISCARD) != 0;
  if (discards) receive.buffer = {};
  if ((flags & FI_PEEK) != 0) {
    const endpoint::Header* header = target.Peek(receive.selector);
    const bool claims = header != nullptr && (flags & (FI_CLAIM | FI_DISCARD)) != 0;
    if (claims && target.Claim(receive.selector, receive.label.context) == nullptr)
      return -FI_EINVAL;
    if (header == nullptr || !discards) {
      reporter_.OnPeeked(receive.label, header);
      return 0;
    }
  }
  return target.TakeClaimed(receive) ? 0 : -FI_EINVAL;
}

ssize_t FiEndpoint::Receive(endpoint::Receive& receive, fi_addr_t peer, uint64_t flags) {
  constexpr uint64_t kProbes = FI_PEEK | FI_CLAIM | FI_DISCARD;
  // Programs pass the same flags in both directions.
  constexpr uint64_t kHarmless = FI_MORE | FI_REMOTE_CQ_DATA | kTransmitFlags;
  if ((flags & ~(kReceiveFlags | kProbes | kHarmless)) != 0 || (flags & kProbes) == FI_DISCARD) {
    return -FI_EBADFLAGS;
  }
  if ((flags & FI_MULTI_RECV) != 0) {
    if (receive.buffer.count() != 1) return -FI_EINVAL;
    receive.least_room = least_multi_receive_;
  }
  return domain_->Locked([&](const Device::Access& nic) {
    if (const int error = CheckState(receive.label.flags, FI_RECV); error != 0) return error;
    const bool claimed = (flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
    if ((caps_ & FI_DIRECTED_RECV) != 0 && peer != FI_ADDR_UNSPEC && !claimed) {
      const EndpointAddress* address = reporter_.addresses()->Find(peer);
      if (address == nullptr) return -FI_EINVAL;
      if (address->number == 0) {
        return Refuse("fi_recv", FI_EINVAL,
                      "a directed receive needs the peer's name from fi_getname, not its service");
      }
      receive.selector.source = address->identity();
    }
    receive.label.flags |=
        (flags & (FI_DISCARD | FI_MULTI_RECV)) | reporter_.CompletionFlag(FI_RECV, flags);

    domain_->device().OnReceivePosted(nic);
    const size_t unfinished = core_->initiator().unfinished();
    const int result =
        (flags & kProbes) != 0 ? Probe(receive, flags) : ErrorOf(core_->target().Post(receive));
    // It has matched a deferred send, which must be asked for.
    if (core_->initiator().unfinished() != unfinished) domain_->device().SendPosted(nic, 0, 1);
    return result;
  });
}

ssize_t FiEndpoint::Cancel(const void* context) {
  return domain_->Locked([&](const Device::Access& /*nic*/) {
    return core_->target().Cancel(context) ? 0 : -FI_ENOENT;
  });
}

}  // namespace spraynic::provider
