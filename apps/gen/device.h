// The open RDMA device.
#pragma once

#include <infiniband/verbs.h>
#include <spraynic/spraynic.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace spraynic::gen {

struct VerbsDeleter {
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
  void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
  void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
};

template <typename T>
using Owned = std::unique_ptr<T, VerbsDeleter>;

// The whole list from one of the spraynic_query functions; empty if it fails.
template <typename Object, typename Entry>
std::vector<Entry> QueryAll(int (*query)(Object*, Entry*, size_t, size_t*), Object* object) {
  size_t count = 0;
  if (query(object, nullptr, 0, &count) != 0) return {};
  std::vector<Entry> entries(count);
  if (query(object, entries.data(), entries.size(), &count) != 0) return {};
  return entries;
}

// Gives the transport's name, and makes it MRC unless SPRAYNIC_TRANSPORT names another.
std::string SettleTransport();

struct Device {
  static constexpr uint8_t kPort = 1;

  static absl::StatusOr<Device> Open(int gid_index);

  uint64_t Counter(absl::string_view name) const;

  Owned<ibv_context> context;
  Owned<ibv_pd> pd;
  int gid_index = 0;
  ibv_gid gid{};
  uint8_t ack_timeout = 0;  // For its QPs.
  ibv_mtu mtu = IBV_MTU_256;
  uint8_t max_fetches = 1;  // Reads and atomics outstanding on a QP.
  std::string transport;    // uet, mrc or roce.
};

}  // namespace spraynic::gen
