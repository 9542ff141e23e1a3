#include "apps/gen/device.h"

#include <cerrno>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace spraynic::gen {

// Opening the device refuses a name that it does not know.
std::string SettleTransport() {
  constexpr char kVariable[] = "SPRAYNIC_TRANSPORT";
  const absl::string_view given =
      absl::StripAsciiWhitespace(absl::NullSafeStringView(std::getenv(kVariable)));
  if (!given.empty()) return absl::AsciiStrToLower(given);
  setenv(kVariable, "mrc", 1);
  return "mrc";
}

absl::StatusOr<Device> Device::Open(int gid_index) {
  const std::string transport = SettleTransport();
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(
      ibv_get_device_list(nullptr), ibv_free_device_list);
  if (list == nullptr || *list == nullptr) return absl::NotFoundError("there is no RDMA device");
  Device device{.context = Owned<ibv_context>(ibv_open_device(*list)),
                .gid_index = gid_index,
                .transport = transport};
  ibv_context* const context = device.context.get();
  if (context == nullptr) return absl::ErrnoToStatus(errno, "cannot open the device");
  device.pd.reset(ibv_alloc_pd(context));
  if (device.pd == nullptr) return absl::ErrnoToStatus(errno, "cannot make a protection domain");

  ibv_device_attr limits{};
  if (const int error = ibv_query_device(context, &limits)) {
    return absl::ErrnoToStatus(error, "cannot query the device");
  }
  device.max_fetches = limits.max_qp_rd_atom;
  ibv_port_attr port{};
  if (const int error = ibv_query_port(context, kPort, &port)) {
    return absl::ErrnoToStatus(error, "cannot query the port");
  }
  device.mtu = port.active_mtu;
  if (ibv_query_gid(context, kPort, gid_index, &device.gid) != 0 ||
      (device.gid.global.subnet_prefix == 0 && device.gid.global.interface_id == 0)) {
    return absl::InvalidArgumentError(absl::StrCat("the device has no GID at index ", gid_index,
                                                   "; `ibv_devinfo -v` lists those it has"));
  }
  return device;
}

uint64_t Device::Counter(absl::string_view name) const {
  for (const spraynic_counter& counter : QueryAll(spraynic_query_counters, context.get())) {
    if (name == counter.name) return counter.value;
  }
  return 0;
}

}  // namespace spraynic::gen
