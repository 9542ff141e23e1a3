// The fields of a UET packet.
#pragma once

#include "apps/spraynic/fields.h"
#include "lib/tss/crypto.h"
#include "lib/wire/envelope.h"

namespace spraynic::uet {

// Without an `observer`, an encrypted packet shows only its TSS header.
ParseResult AddFields(const Envelope& envelope, tss::Observer* observer, Fields& fields);

}  // namespace spraynic::uet
