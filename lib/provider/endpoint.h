// A reliable or datagram endpoint, which is a MessageEndpoint under the device's lock.
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include <cstdint>
#include <memory>

#include "lib/endpoint/work.h"
#include "lib/provider/reporter.h"

namespace spraynic::endpoint {
class MessageEndpoint;
}

namespace spraynic::provider {

class FiEndpoint : public Object<FiEndpoint, fid_ep, FI_CLASS_EP> {
 public:
  // In place of FI_INJECT for fi_inject and its like, which have an entry only if they fail.
  static constexpr uint64_t kSilentInject = FI_INJECT | uint64_t{1} << 63;

  FiEndpoint(FiDomain& domain, const fi_info& info);
  ~FiEndpoint();
  int Start();
  int Bind(fid_t other, uint64_t flags);
  int Control(int command, void* argument);

  // For the calls that take no flags.
  uint64_t transmit_flags() const { return transmit_flags_; }
  uint64_t receive_flags() const { return receive_flags_; }

  // In both, the label has the context and the flags of the completion entry.
  ssize_t Transmit(endpoint::Operation& operation, fi_addr_t peer, uint64_t data, uint64_t flags);
  ssize_t Receive(endpoint::Receive& receive, fi_addr_t peer, uint64_t flags);
  ssize_t Cancel(const void* context);

  int GetName(void* name, size_t* size) const;
  size_t& least_multi_receive() { return least_multi_receive_; }

 private:
  int Enable();
  int CheckState(uint64_t kind, uint64_t direction) const;
  int Probe(endpoint::Receive& receive, uint64_t flags);
  void Linger() const;

  const std::shared_ptr<FiDomain> domain_;
  const uint64_t caps_;
  const std::optional<EndpointAddress> asked_name_;
  endpoint::EndpointConfig config_;
  uint64_t transmit_flags_ = 0;
  uint64_t receive_flags_ = 0;
  size_t least_multi_receive_ = 64;
  Reporter reporter_;
  std::unique_ptr<endpoint::MessageEndpoint> core_;
};

// The pieces of a call's list, in units of `unit` bytes. False if there are too many.
template <typename Piece>
bool ToSegments(const Piece* pieces, size_t count, endpoint::Segments& segments, size_t unit = 1) {
  if (count > endpoint::Segments::kMost) return false;
  for (const auto& [start, size] : std::span(pieces, count)) {
    segments.Add(start, std::min(size, SIZE_MAX / endpoint::Segments::kMost / unit) * unit);
  }
  return true;
}

extern fi_ops_msg message_operations;
extern fi_ops_tagged tagged_operations;
extern fi_ops_rma rma_operations;
extern fi_ops_atomic atomic_operations;

// `flags` may have FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC.
int QueryAtomic(fi_datatype type, fi_op op, uint64_t flags, fi_atomic_attr& attributes);

}  // namespace spraynic::provider
