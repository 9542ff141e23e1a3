#include "drivers/ethdev/frame_chains.h"

#include "lib/base/status.h"

namespace spraynic::ethdev {

absl::StatusOr<FrameChains> FrameChains::Make(int socket) {
  FrameChains made;
  ASSIGN_OR_RETURN(made.pool_, MakeKeptMbufs(kCount * kParts, socket));
  const auto link = [](rte_mempool* /*pool*/, void* chains, void* mbuf, unsigned index) {
    static_cast<Chain*>(chains)[index / kParts].mbufs[index % kParts] =
        static_cast<rte_mbuf*>(mbuf);
  };
  rte_mempool_obj_iter(made.pool_.get(), link, made.chains_.data());
  return made;
}

}  // namespace spraynic::ethdev
