// fi_read, fi_write and their like.
#include <rdma/fi_rma.h>

#include "lib/provider/endpoint.h"

namespace spraynic::provider {
namespace {

// `kDirection` is FI_READ or FI_WRITE.
template <uint64_t kDirection>
ssize_t Access(fid_ep* ep, const fi_msg_rma* message, uint64_t flags) {
  constexpr bool kReads = kDirection == FI_READ;
  endpoint::Operation operation{.opcode = kReads ? uet::Opcode::kRead : uet::Opcode::kWrite,
                                .label = {message->context, FI_RMA | kDirection}};
  if (!ToSegments(message->msg_iov, message->iov_count, operation.local) ||
      message->rma_iov_count != 1 || message->rma_iov->len < operation.local.size()) {
    return -FI_EINVAL;
  }
  operation.tag_or_key = message->rma_iov->key;
  operation.remote_address = message->rma_iov->addr;
  if (kReads) flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
  return FiEndpoint::Of(ep).Transmit(operation, message->addr, message->data, flags);
}

template <uint64_t kDirection>
ssize_t AccessVector(fid_ep* ep, const iovec* pieces, void** /*keys*/, size_t count, fi_addr_t peer,
                     uint64_t address, uint64_t key, void* context) {
  const fi_rma_iov remote{address, SIZE_MAX, key};
  const fi_msg_rma message{pieces, nullptr, count, peer, &remote, 1, context};
  return Access<kDirection>(ep, &message, FiEndpoint::Of(ep).transmit_flags());
}

template <uint64_t kDirection, typename Memory>
ssize_t AccessOne(fid_ep* ep, Memory* start, size_t size, void* /*local_key*/, fi_addr_t peer,
                  uint64_t address, uint64_t key, void* context) {
  const iovec piece{const_cast<void*>(start), size};
  return AccessVector<kDirection>(ep, &piece, nullptr, 1, peer, address, key, context);
}

ssize_t WritePiece(fid_ep* ep, const void* start, fi_addr_t peer, const fi_rma_iov& remote,
                   uint64_t data, void* context, uint64_t flags) {
  const iovec piece{const_cast<void*>(start), remote.len};
  const fi_msg_rma message{&piece, nullptr, 1, peer, &remote, 1, context, data};
  return Access<FI_WRITE>(ep, &message, flags);
}

ssize_t Inject(fid_ep* ep, const void* start, size_t size, fi_addr_t peer, uint64_t address,
               uint64_t key) {
  return WritePiece(ep, start, peer, {address, size, key}, 0, nullptr, FiEndpoint::kSilentInject);
}

ssize_t WriteWithData(fid_ep* ep, const void* start, size_t size, void* /*local_key*/,
                      uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key,
                      void* context) {
  return WritePiece(ep, start, peer, {address, size, key}, data, context,
                    FiEndpoint::Of(ep).transmit_flags() | FI_REMOTE_CQ_DATA);
}

ssize_t InjectWithData(fid_ep* ep, const void* start, size_t size, uint64_t data, fi_addr_t peer,
                       uint64_t address, uint64_t key) {
  return WritePiece(ep, start, peer, {address, size, key}, data, nullptr,
                    FiEndpoint::kSilentInject | FI_REMOTE_CQ_DATA);
}

}  // namespace

fi_ops_rma rma_operations = {.size = sizeof(fi_ops_rma),
                             .read = AccessOne<FI_READ, void>,
                             .readv = AccessVector<FI_READ>,
                             .readmsg = Access<FI_READ>,
                             .write = AccessOne<FI_WRITE, const void>,
                             .writev = AccessVector<FI_WRITE>,
                             .writemsg = Access<FI_WRITE>,
                             .inject = Inject,
                             .writedata = WriteWithData,
                             .injectdata = InjectWithData};

}  // namespace spraynic::provider
