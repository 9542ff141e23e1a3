#include "drivers/ethdev/mbuf_pool.h"

#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_mbuf.h>

#include <array>
#include <cerrno>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/eal.h"

namespace spraynic::ethdev {
namespace {

constexpr uint32_t kCacheSize = 256;  // A cache holds up to half as many again.

struct Stack {
  std::vector<void*> slots;
  unsigned size = 0;
};

Stack& StackOf(const rte_mempool* pool) { return *static_cast<Stack*>(pool->pool_data); }

int Create(rte_mempool* pool) {
  pool->pool_data = new Stack{.slots = std::vector<void*>(pool->size)};
  return 0;
}

void Destroy(rte_mempool* pool) { delete static_cast<Stack*>(pool->pool_data); }

int Push(rte_mempool* pool, void* const* objects, unsigned count) {
  Stack& stack = StackOf(pool);
  for (unsigned i = 0; i < count; ++i) stack.slots[stack.size++] = objects[i];
  return 0;
}

int Pop(rte_mempool* pool, void** objects, unsigned count) {
  Stack& stack = StackOf(pool);
  if (stack.size < count) return -ENOBUFS;
  for (unsigned i = 0; i < count; ++i) objects[i] = stack.slots[--stack.size];
  return 0;
}

unsigned Count(const rte_mempool* pool) { return StackOf(pool).size; }

constexpr rte_mempool_ops kStackOps{.name = "spraynic_stack",
                                    .alloc = Create,
                                    .free = Destroy,
                                    .enqueue = Push,
                                    .dequeue = Pop,
                                    .get_count = Count};

constexpr rte_mempool_ops kKeptOps{
    .name = "spraynic_kept",
    .alloc = [](rte_mempool*) { return 0; },
    .enqueue = [](rte_mempool*, void* const*, unsigned) { return 0; },
    .dequeue = [](rte_mempool*, void**, unsigned) { return -ENOBUFS; },
    .get_count = [](const rte_mempool*) { return 0U; }};

absl::StatusOr<MbufPool> MakePool(const rte_mempool_ops& ops, uint32_t count, uint16_t room,
                                  uint32_t cache_size, int socket) {
  [[maybe_unused]] static const std::array registered = {rte_mempool_register_ops(&kStackOps),
                                                         rte_mempool_register_ops(&kKeptOps)};
  static int serial = 0;
  const std::string name = absl::StrCat("spraynic", serial++);
  // Without NO_SPREAD, DPDK would pad a buffer of one page into two.
  MbufPool pool(rte_mempool_create_empty(
      name.c_str(), count + 2 * cache_size, sizeof(rte_mbuf) + room, cache_size,
      sizeof(rte_pktmbuf_pool_private), socket, RTE_MEMPOOL_F_NO_SPREAD));
  int result =
      pool == nullptr ? -rte_errno : rte_mempool_set_ops_byname(pool.get(), ops.name, nullptr);
  if (result >= 0) result = rte_mempool_populate_default(pool.get());
  if (result < 0) return DpdkError("allocate packet buffers", result);
  rte_pktmbuf_pool_init(pool.get(), nullptr);
  rte_mempool_obj_iter(pool.get(), rte_pktmbuf_init, nullptr);
  return pool;
}

}  // namespace

absl::StatusOr<MbufPool> MakeMbufPool(uint32_t count, uint16_t room, int socket) {
  return MakePool(kStackOps, count, room, rte_lcore_id() == LCORE_ID_ANY ? 0 : kCacheSize, socket);
}

absl::StatusOr<MbufPool> MakeKeptMbufs(uint32_t count, int socket) {
  return MakePool(kKeptOps, count, 0, 0, socket);
}

}  // namespace spraynic::ethdev
