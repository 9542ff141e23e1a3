// fi_send, fi_recv and their like, with and without tags.
#include "lib/provider/endpoint.h"

namespace spraynic::provider {
namespace {

// `kKind` is FI_MSG or FI_TAGGED.
template <uint64_t kKind>
ssize_t Send(fid_ep* ep, const fi_msg_tagged* message, uint64_t flags) {
  endpoint::Operation operation{
      .opcode = kKind == FI_TAGGED ? uet::Opcode::kTaggedSend : uet::Opcode::kSend,
      .tag_or_key = message->tag,
      .label = {message->context, kKind | FI_SEND}};
  if (!ToSegments(message->msg_iov, message->iov_count, operation.local)) return -FI_EINVAL;
  return FiEndpoint::Of(ep).Transmit(operation, message->addr, message->data, flags);
}

template <uint64_t kKind>
ssize_t Receive(fid_ep* ep, const fi_msg_tagged* message, uint64_t flags) {
  endpoint::Receive receive{.selector = {kKind == FI_TAGGED, message->tag, message->ignore},
                            .label = {message->context, kKind | FI_RECV}};
  if (!ToSegments(message->msg_iov, message->iov_count, receive.buffer)) return -FI_EINVAL;
  return FiEndpoint::Of(ep).Receive(receive, message->addr, flags);
}

template <auto kCall>
ssize_t Untagged(fid_ep* ep, const fi_msg* message, uint64_t flags) {
  const fi_msg_tagged tagged{.msg_iov = message->msg_iov,
                             .iov_count = message->iov_count,
                             .addr = message->addr,
                             .context = message->context,
                             .data = message->data};
  return kCall(ep, &tagged, flags);
}

// The other calls. Each tagged one is its untagged twin with `Tag` put in: a tag, or a tag and the
// bits to ignore.
template <typename... Tag>
struct Calls {
  static constexpr uint64_t kKind = sizeof...(Tag) != 0 ? FI_TAGGED : FI_MSG;

  static ssize_t ReceiveVector(fid_ep* ep, const iovec* pieces, void** /*keys*/, size_t count,
                               fi_addr_t peer, Tag... tag, void* context) {
    fi_msg_tagged message{pieces, nullptr, count, peer, tag...};
    message.context = context;
    // Programs that make FI_MULTI_RECV the default mean it for untagged messages.
    const uint64_t allowed = kKind == FI_TAGGED ? ~FI_MULTI_RECV : ~uint64_t{0};
    return Receive<kKind>(ep, &message, FiEndpoint::Of(ep).receive_flags() & allowed);
  }
  static ssize_t ReceiveOne(fid_ep* ep, void* start, size_t size, void* /*key*/, fi_addr_t peer,
                            Tag... tag, void* context) {
    const iovec piece{start, size};
    return ReceiveVector(ep, &piece, nullptr, 1, peer, tag..., context);
  }

  static ssize_t SendVector(fid_ep* ep, const iovec* pieces, void** /*keys*/, size_t count,
                            fi_addr_t peer, Tag... tag, void* context) {
    fi_msg_tagged message{pieces, nullptr, count, peer, tag...};
    message.context = context;
    return Send<kKind>(ep, &message, FiEndpoint::Of(ep).transmit_flags());
  }
  static ssize_t SendOne(fid_ep* ep, const void* start, size_t size, void* /*key*/, fi_addr_t peer,
                         Tag... tag, void* context) {
    return SendPiece(ep, start, size, 0, peer, tag..., context,
                     FiEndpoint::Of(ep).transmit_flags());
  }
  static ssize_t SendWithData(fid_ep* ep, const void* start, size_t size, void* /*key*/,
                              uint64_t data, fi_addr_t peer, Tag... tag, void* context) {
    return SendPiece(ep, start, size, data, peer, tag..., context,
                     FiEndpoint::Of(ep).transmit_flags() | FI_REMOTE_CQ_DATA);
  }
  static ssize_t Inject(fid_ep* ep, const void* start, size_t size, fi_addr_t peer, Tag... tag) {
    return SendPiece(ep, start, size, 0, peer, tag..., nullptr, FiEndpoint::kSilentInject);
  }
  static ssize_t InjectWithData(fid_ep* ep, const void* start, size_t size, uint64_t data,
                                fi_addr_t peer, Tag... tag) {
    return SendPiece(ep, start, size, data, peer, tag..., nullptr,
                     FiEndpoint::kSilentInject | FI_REMOTE_CQ_DATA);
  }

  static ssize_t SendPiece(fid_ep* ep, const void* start, size_t size, uint64_t data,
                           fi_addr_t peer, Tag... tag, void* context, uint64_t flags) {
    const iovec piece{const_cast<void*>(start), size};
    fi_msg_tagged message{&piece, nullptr, 1, peer, tag...};
    message.context = context;
    message.data = data;
    return Send<kKind>(ep, &message, flags);
  }
};

using Plain = Calls<>;
using WithTag = Calls<uint64_t>;
using WithMask = Calls<uint64_t, uint64_t>;

}  // namespace

fi_ops_msg message_operations = {.size = sizeof(fi_ops_msg),
                                 .recv = Plain::ReceiveOne,
                                 .recvv = Plain::ReceiveVector,
                                 .recvmsg = Untagged<Receive<FI_MSG>>,
                                 .send = Plain::SendOne,
                                 .sendv = Plain::SendVector,
                                 .sendmsg = Untagged<Send<FI_MSG>>,
                                 .inject = Plain::Inject,
                                 .senddata = Plain::SendWithData,
                                 .injectdata = Plain::InjectWithData};

fi_ops_tagged tagged_operations = {.size = sizeof(fi_ops_tagged),
                                   .recv = WithMask::ReceiveOne,
                                   .recvv = WithMask::ReceiveVector,
                                   .recvmsg = Receive<FI_TAGGED>,
                                   .send = WithTag::SendOne,
                                   .sendv = WithTag::SendVector,
                                   .sendmsg = Send<FI_TAGGED>,
                                   .inject = WithTag::Inject,
                                   .senddata = WithTag::SendWithData,
                                   .injectdata = WithTag::InjectWithData};

}  // namespace spraynic::provider
