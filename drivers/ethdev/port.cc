// A port while it runs. port_setup.cc makes and unmakes one.
#include "drivers/ethdev/port.h"

#include "drivers/ethdev/interfaces.h"

namespace spraynic::ethdev {
namespace {

constexpr Nanos kLinkCheckInterval = 10 * kMillisecond;
constexpr Nanos kDialInterval = 100 * kMillisecond;

// Intel's devices round a buffer down, to 4 KiB here, and put the rest of a frame in a second one.
// A frame that is too long for one buffer stays in pieces, and is then counted as cut short.
size_t JoinSegments(std::span<rte_mbuf*> mbufs) {
  for (rte_mbuf* mbuf : mbufs) rte_pktmbuf_linearize(mbuf);
  return mbufs.size();
}

}  // namespace

size_t Port::Receive(std::span<rte_mbuf*> mbufs, int queue) {
  if (tap_trigger_ != nullptr) tap_trigger_(0);
  const auto burst = [&] { return rte_eth_rx_burst(id_, queue, mbufs.data(), mbufs.size()); };
  if (traits_.pmd == Pmd::kOther) return JoinSegments(mbufs.first(burst()));
  if (traits_.pmd != Pmd::kMemif) {
    const size_t count = burst();
    if (count != 0) heard_.store(true, std::memory_order_relaxed);
    return count;
  }
  const BurstLock lock(id_, queue);
  if (!lock || !started_) return 0;
  const size_t count = burst();
  if (count == 0 && shared_.unread_queues.load(std::memory_order_relaxed) != 0) {
    shared_.unread_queues &= ~(1U << queue);
  }
  return count;
}

size_t Port::Send(std::span<rte_mbuf*> mbufs, int queue) const {
  const auto burst = [&] { return rte_eth_tx_burst(id_, queue, mbufs.data(), mbufs.size()); };
  if (traits_.pmd != Pmd::kMemif) return burst();
  const BurstLock lock(id_, queue);
  return lock && started_ ? burst() : 0;
}

void Port::CheckLink(Nanos now) {
  const std::unique_lock lock(checking_link_, std::try_to_lock);
  if (!lock) return;
  next_link_check_ = now + kLinkCheckInterval;
  if (traits_.interface != 0) {
    // af_packet and af_xdp report a link for as long as they are started.
    const std::optional<Interface> interface = Interface::Numbered(traits_.interface);
    // Asking the driver may block, so a port that has just had frames is taken at its flags.
    const bool heard = heard_.exchange(false, std::memory_order_relaxed);
    shared_.linked = interface && ((heard && interface->carrier) || interface->AskForCarrier());
    return;
  }
  rte_eth_link link{};
  shared_.linked = rte_eth_link_get_nowait(id_, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
  if (shared_.linked || traits_.pmd != Pmd::kMemif) return;
  // A new peer sends at once and must get its answer, and here asking is only a load.
  next_link_check_ = now;
  if (dials_ && now >= next_dial_) Redial(now);
}

// The PMD connects only when it is started.
void Port::Redial(Nanos now) {
  next_dial_ = now + kDialInterval;
  const ControlLock lock(&shared_);
  if (lock.OwnerHasSockets()) return;
  started_ = rte_eth_dev_stop(id_) == 0 && rte_eth_dev_start(id_) == 0;
}

}  // namespace spraynic::ethdev
