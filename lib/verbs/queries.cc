// The attributes of the device and its port, and the GID and partition tables.
#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstring>

#include "lib/base/clock.h"
#include "lib/roce/responder.h"
#include "lib/verbs/addresses.h"
#include "lib/verbs/context.h"
#include "lib/verbs/operations.h"

// A macro in verbs.h, in front of the exported function.
#undef ibv_query_port

namespace spraynic::verbs {
namespace {

constexpr uint8_t kWidth4x = 2;
constexpr uint8_t kPhysicalLinkUp = 5;
constexpr unsigned kCapabilities =
    IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD |
    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_XRC |
    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
// RoCE v2 in the numbering of ibv_query_gid_type, which is not that of ibv_gid_type.
constexpr int kSysfsRoceV2 = 1;

// The code of the fastest four-lane link that is no faster than `gbps`.
uint8_t SpeedCode(double gbps) {
  constexpr std::array<std::pair<double, uint8_t>, 6> kSpeeds = {
      {{400, 128}, {200, 64}, {100, 32}, {56, 16}, {40, 4}, {20, 2}}};
  for (const auto& [link_gbps, code] : kSpeeds) {
    if (gbps >= link_gbps) return code;
  }
  return 1;
}

template <typename Attributes>
void CopyOut(const Attributes& attributes, void* out, size_t size) {
  std::memset(out, 0, size);
  std::memcpy(out, &attributes, std::min(size, sizeof attributes));
}

ibv_device_attr DeviceAttributes(ibv_device* device, const Nic& nic) {
  const __be64 guid = ibv_get_device_guid(device);
  const int max_qps = nic.max_qps();
  return {.fw_ver = SPRAYNIC_VERSION,
          .node_guid = guid,
          .sys_image_guid = guid,
          .max_mr_size = UINT64_MAX,
          .page_size_cap = ~static_cast<uint64_t>(getpagesize() - 1),
          // The GUID's own prefix, which is no vendor's: programs switch on private features by it.
          .vendor_id = static_cast<uint32_t>(be64toh(guid) >> 40),
          .max_qp = max_qps,
          .max_qp_wr = QpSpec::kMaxDepth,
          .device_cap_flags = kCapabilities,
          .max_sge = QpSpec::kMaxSegments,
          .max_sge_rd = QpSpec::kMaxSegments,
          .max_cq = INT_MAX,
          .max_cqe = CompletionQueue::kMaxCapacity,
          .max_mr = MemoryTable::kMaxRegions,
          .max_pd = INT_MAX,
          // Also under MRC, since programs ask for Read resources on QPs that only write.
          .max_qp_rd_atom = roce::kMaxResponses,
          .max_res_rd_atom = static_cast<int>(roce::kMaxResponses) * max_qps,
          .max_qp_init_rd_atom = roce::kMaxResponses,
          // IBV_ATOMIC_GLOB would be true too, but UCX takes it for no atomics at all.
          .atomic_cap = OpcodeSupport(IBV_QPT_RC, nic.transport()).Has(IBV_WR_ATOMIC_FETCH_AND_ADD)
                            ? IBV_ATOMIC_HCA
                            : IBV_ATOMIC_NONE,
          .max_mw = MemoryTable::kMaxRegions,
          .max_mcast_grp = Nic::kMaxGroups,
          .max_mcast_qp_attach = Nic::kMaxQpsPerGroup,
          .max_total_mcast_qp_attach = Nic::kMaxGroups * Nic::kMaxQpsPerGroup,
          .max_ah = INT_MAX,
          .max_srq = Nic::kMaxSharedQueues,
          .max_srq_wr = QpSpec::kMaxDepth,
          .max_srq_sge = QpSpec::kMaxSegments,
          .max_pkeys = 1,
          .phys_port_cnt = 1};
}

// Whatever a QP can do, it can do with on-demand regions.
uint32_t OnDemandOperations(ibv_qp_type type, Transport transport) {
  const OpcodeSupport opcodes(type, transport);
  const auto if_has = [&](ibv_wr_opcode opcode, uint32_t bits) {
    return opcodes.Has(opcode) ? bits : 0;
  };
  return if_has(IBV_WR_SEND,
                IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV) |
         if_has(IBV_WR_RDMA_WRITE, IBV_ODP_SUPPORT_WRITE) |
         if_has(IBV_WR_RDMA_READ, IBV_ODP_SUPPORT_READ) |
         if_has(IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ODP_SUPPORT_ATOMIC);
}

ibv_device_attr_ex ExtendedAttributes(ibv_device* device, const Nic& nic) {
  const auto on_demand = [&](ibv_qp_type type) {
    return OnDemandOperations(type, nic.transport());
  };
  return {.orig_attr = DeviceAttributes(device, nic),
          .odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
                       {on_demand(IBV_QPT_RC), on_demand(IBV_QPT_UC), on_demand(IBV_QPT_UD)}},
          .device_cap_flags_ex = kCapabilities,
          .xrc_odp_caps = on_demand(IBV_QPT_XRC_SEND),
          .phys_port_cnt_ex = 1};
}

// Active whatever the planes' links do. Programs refuse a port that is down when they start, and a
// memif link comes up only when the second of them has. Only a controller takes it down.
ibv_port_attr PortAttributes(Nic& nic) {
  return {.state = nic.Disabled(MonotonicNow()) ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
          .max_mtu = IBV_MTU_4096,
          .active_mtu = nic.MaxPathMtu(),
          .gid_tbl_len = static_cast<int>(nic.link().addresses.size()),
          .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
          .max_msg_sz = kMaxMessageSize,
          .bad_pkey_cntr = static_cast<uint32_t>(nic.counters()[Counter::kDropBadPkey]),
          .qkey_viol_cntr = static_cast<uint32_t>(nic.counters()[Counter::kDropBadQkey]),
          .pkey_tbl_len = 1,
          .lid = LidOf(nic.link()),
          .max_vl_num = 1,
          .active_width = kWidth4x,
          .active_speed = SpeedCode(nic.link().gbps),
          .phys_state = kPhysicalLinkUp,
          .link_layer = IBV_LINK_LAYER_ETHERNET,
          .flags = IBV_QPF_GRH_REQUIRED};
}

const std::vector<IpAddress>& Gids(ibv_context* context) {
  return Context::Of(context).device().link().addresses;
}

int QueryGid(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry& out) {
  if (port != kPort || index >= Gids(context).size()) return Fail(EINVAL);
  out = {.gid_index = index, .port_num = port, .gid_type = IBV_GID_TYPE_ROCE_V2};
  std::ranges::copy(Gids(context)[index].bytes, out.gid.raw);
  return 0;
}

int MinusOne(int error) {
  errno = error;
  return -1;
}

}  // namespace

int QueryDevice(ibv_context* context, const ibv_query_device_ex_input* input,
                ibv_device_attr_ex* out, size_t size) {
  if (input != nullptr && input->comp_mask != 0) return Fail(EINVAL);
  return Context::Of(context).WithNic("ibv_query_device", [&](const Nic& nic) {
    CopyOut(ExtendedAttributes(context->device, nic), out, size);
    return absl::OkStatus();
  });
}

int QueryPort(ibv_context* context, uint8_t port, ibv_port_attr* out, size_t size) {
  if (port != kPort) return Fail(EINVAL);
  return Context::Of(context).WithNic("ibv_query_port", [&](Nic& nic) {
    CopyOut(PortAttributes(nic), out, size);
    return absl::OkStatus();
  });
}

extern "C" {

// The extended structure begins with the plain one.
int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  return QueryDevice(context, nullptr, reinterpret_cast<ibv_device_attr_ex*>(device_attr),
                     sizeof *device_attr);
}

// Callers of this symbol may have the structure as it was before it gained `flags`.
int ibv_query_port(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  return QueryPort(context, port_num, reinterpret_cast<ibv_port_attr*>(port_attr),
                   offsetof(ibv_port_attr, flags));
}

int ibv_query_gid(ibv_context* context, uint8_t port_num, int index, ibv_gid* gid) {
  ibv_gid_entry entry{};
  if (QueryGid(context, port_num, index, entry) != 0) return -1;
  *gid = entry.gid;
  return 0;
}

int ibv_query_gid_type(ibv_context* context, uint8_t port_num, unsigned index, int* type) {
  ibv_gid_entry entry{};
  if (QueryGid(context, port_num, index, entry) != 0) return -1;
  *type = kSysfsRoceV2;
  return 0;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port_num, uint32_t gid_index,
                      ibv_gid_entry* entry, uint32_t flags, size_t entry_size) {
  if (flags != 0 || entry_size < sizeof *entry) return Fail(EINVAL);
  std::memset(entry, 0, entry_size);
  return QueryGid(context, port_num, gid_index, *entry);
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t max_entries,
                             uint32_t flags, size_t entry_size) {
  const size_t count = Gids(context).size();
  if (max_entries < count) return -Fail(EINVAL);
  for (size_t index = 0; index < count; ++index) {
    auto* entry =
        reinterpret_cast<ibv_gid_entry*>(reinterpret_cast<char*>(entries) + index * entry_size);
    if (const int error = _ibv_query_gid_ex(context, kPort, index, entry, flags, entry_size)) {
      return -error;
    }
  }
  return count;
}

int ibv_query_pkey(ibv_context* /*context*/, uint8_t port_num, int index, __be16* pkey) {
  if (port_num != kPort || index != 0) return MinusOne(EINVAL);
  *pkey = htobe16(kDefaultPkey);
  return 0;
}

int ibv_get_pkey_index(ibv_context* /*context*/, uint8_t port_num, __be16 pkey) {
  if (port_num != kPort) return MinusOne(EINVAL);
  return be16toh(pkey) == kDefaultPkey ? 0 : MinusOne(ENOENT);
}

}  // extern "C"

}  // namespace spraynic::verbs
