// The attributes of the device and its port, and the GID and partition tables.
#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstring>

#include "lib/verbs/context.h"
#include "lib/verbs/operations.h"

// A macro in verbs.h, in front of the exported function.
#undef ibv_query_port

namespace spraynic::verbs {
namespace {

constexpr uint8_t kWidth4x = 2;
constexpr uint8_t kPhysicalLinkUp = 5;
// Programs ask for Read resources on QPs that only write.
constexpr int kMaxReadsInFlight = 16;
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

// The vendor and part are left at 0, since programs switch on private features by them.
ibv_device_attr DeviceAttributes(ibv_device* device) {
  return {.fw_ver = SPRAYNIC_VERSION,
          .node_guid = ibv_get_device_guid(device),
          .sys_image_guid = ibv_get_device_guid(device),
          .max_mr_size = UINT64_MAX,
          .page_size_cap = ~static_cast<uint64_t>(getpagesize() - 1),
          .max_qp = (1 << 18),
          .max_qp_wr = QpSpec::kMaxDepth,
          .device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_SYS_IMAGE_GUID,
          .max_sge = QpSpec::kMaxSegments,
          .max_cq = INT_MAX,
          .max_cqe = CompletionQueue::kMaxCapacity,
          .max_mr = MemoryTable::kMaxRegions,
          .max_pd = INT_MAX,
          .max_qp_rd_atom = kMaxReadsInFlight,
          .max_res_rd_atom = kMaxReadsInFlight * (1 << 18),
          .max_qp_init_rd_atom = kMaxReadsInFlight,
          .atomic_cap = IBV_ATOMIC_NONE,
          .max_pkeys = 1,
          .phys_port_cnt = 1};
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
  ibv_device_attr_ex attributes{.orig_attr = DeviceAttributes(context->device),
                                .phys_port_cnt_ex = 1};
  attributes.device_cap_flags_ex = attributes.orig_attr.device_cap_flags;
  CopyOut(attributes, out, size);
  return 0;
}

int QueryPort(ibv_context* context, uint8_t port, ibv_port_attr* out, size_t size) {
  const Context& owner = Context::Of(context);
  if (const int error = ErrnoOf("ibv_query_port", owner.CheckOwned())) return error;
  if (port != kPort) return Fail(EINVAL);
  const Device::Access nic = owner.device().Lock();
  // Active whatever the planes' links do. Programs refuse a port that is down when they start, and
  // a memif link comes up only when the second of them has.
  CopyOut(ibv_port_attr{.state = IBV_PORT_ACTIVE,
                        .max_mtu = IBV_MTU_4096,
                        .active_mtu = nic->MaxPathMtu(),
                        .gid_tbl_len = static_cast<int>(nic->link().addresses.size()),
                        .port_cap_flags = IBV_PORT_IP_BASED_GIDS,
                        .max_msg_sz = kMaxMessageSize,
                        .pkey_tbl_len = 1,
                        .max_vl_num = 1,
                        .active_width = kWidth4x,
                        .active_speed = SpeedCode(nic->link().gbps),
                        .phys_state = kPhysicalLinkUp,
                        .link_layer = IBV_LINK_LAYER_ETHERNET,
                        .flags = IBV_QPF_GRH_REQUIRED},
          out, size);
  return 0;
}

extern "C" {

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  *device_attr = DeviceAttributes(context->device);
  return 0;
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
