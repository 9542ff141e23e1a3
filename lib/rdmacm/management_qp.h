// QP 1, on which the CM's datagrams come and go.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <deque>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/wire/cm_message.h"
#include "lib/wire/ip.h"

namespace spraynic::rdmacm {

// Has a context of its own, so that nothing the program does to its context disturbs it.
class ManagementQp {
 public:
  using Handler = absl::FunctionRef<void(const IpAddress& source, Bytes mad)>;

  static absl::StatusOr<std::unique_ptr<ManagementQp>> Open(ibv_device* device);
  ~ManagementQp();

  // A datagram that cannot go is lost, as on any network.
  void Send(ibv_ah_attr address, Mad mad);

  // Handles all that has arrived. After that, fd() is readable when there is more.
  void Receive(Handler handler);
  int fd() const { return channel_->fd; }

 private:
  static constexpr uint32_t kDepth = 1024;

  struct Slot {
    ibv_grh route_header;
    Mad mad;
  };

  ManagementQp() = default;
  bool Create(ibv_device* device);
  bool Start();
  bool PostReceive(uint64_t slot);
  void ReapSends();
  void HandOn(ibv_wc completion, Handler handler);

  ibv_context* context_ = nullptr;
  ibv_pd* pd_ = nullptr;
  ibv_comp_channel* channel_ = nullptr;
  ibv_cq* send_cq_ = nullptr;
  ibv_cq* receive_cq_ = nullptr;
  ibv_mr* region_ = nullptr;
  ibv_qp* qp_ = nullptr;
  std::deque<ibv_ah*> sending_;  // One for each unfinished send, oldest first.
  std::array<Slot, kDepth> slots_;
};

}  // namespace spraynic::rdmacm
