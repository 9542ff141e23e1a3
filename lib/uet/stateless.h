// The target's end of RUDI and UUD, which keeps nothing from one packet to the next.
#pragma once

#include "lib/uet/link.h"

namespace spraynic::uet {

// Carries out a write or a read, and answers on `channel`.
void AnswerRudi(Context& context, Channel& channel, const Received& received);

void TakeDatagram(Context& context, const Received& received);

}  // namespace spraynic::uet
