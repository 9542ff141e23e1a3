// The list of devices, which costs nothing, and the calls that concern the whole process.
#include <endian.h>
#include <infiniband/verbs.h>

#include <array>
#include <cstdint>

namespace {

// Locally administered, followed by "spray0". The address that tells devices apart is the GID.
constexpr uint64_t kGuid = 0x0200'7370'7261'7930;

struct ListedDevice {
  ibv_device device;
  // libmlx5 and libefa look here for a pointer that marks a device as theirs.
  std::array<uint8_t, 128> provider_fields;
};

ListedDevice listed = {.device = {.node_type = IBV_NODE_CA,
                                  .transport_type = IBV_TRANSPORT_IB,
                                  .name = "spray0",
                                  .dev_name = "uverbs0",
                                  .dev_path = "/sys/class/infiniband_verbs/uverbs0",
                                  .ibdev_path = "/sys/class/infiniband/spray0"}};

}  // namespace

ibv_device** ibv_get_device_list(int* num_devices) {
  if (num_devices != nullptr) *num_devices = 1;
  return new ibv_device* [] { &listed.device, nullptr };
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }
__be64 ibv_get_device_guid(ibv_device* /*device*/) { return htobe64(kGuid); }
// There is no kernel device to have an index.
int ibv_get_device_index(ibv_device* /*device*/) { return -1; }

// The device reaches memory by virtual address, so copy-on-write cannot mislead it.
int ibv_fork_init() { return 0; }
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

extern "C" const char* ibv_get_sysfs_path() { return "/sys"; }
