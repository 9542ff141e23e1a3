// Two parties, and a network between them that a script rules: it may lose, hold, repeat, trim and
// rewrite their frames.
#pragma once

#include <functional>
#include <vector>

#include "tests/fuzz/target.h"

namespace spraynic::testing {

// Checks that no byte changes unless it is granted, and that no frame carries a secret. Then cuts
// the network, and checks that every request ends and both NICs come to rest.
void RunExchange(Bytes script, const std::function<void(const Data& frame)>& on_sent = nullptr);

// Every operation on every kind of QP and endpoint, with and without the faults of a real network.
std::vector<Data> HonestScripts();
// Requests for what was not granted: one byte too far, a withdrawn key, and every other region.
std::vector<Data> TrespassingScripts();
// One frame of each kind that the honest scripts give.
std::vector<Data> SampleFrames();

}  // namespace spraynic::testing
