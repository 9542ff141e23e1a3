#include "lib/sim/working_set.h"

#include "lib/roce/reliable_connection.h"
#include "lib/uet/connection.h"
#include "lib/uet/engine.h"

namespace spraynic::sim {
namespace {

// With more, there is no telling which are about to be used.
constexpr size_t kMostQps = 2;

}  // namespace

void WorkingSet::Survey(Nic& nic) {
  count_ = 0;
  if (nic.transport() == Transport::kUet) Add(&nic.uet());
  const std::vector<uint32_t> numbers = nic.QpNumbers();
  if (numbers.size() > kMostQps) return;
  for (const uint32_t number : numbers) {
    const QueuePair* qp = nic.FindQp(number);
    Add(qp);
    Add(qp->mrc());
    Add(qp->uet());
    Add(static_cast<const roce::ReliableConnection*>(qp->roce()));
  }
  nic.uet().pdcs().ForEach([this](uet::Pdc& pdc) {
    Add(&pdc);
    Add(&pdc.link().peer);
    if (pdc.sender() != nullptr) Add(&pdc.sender()->ccc());
  });
}

}  // namespace spraynic::sim
