// From a controller's description of EVs to the bits on the wire.
#pragma once

#include <mrc_ctl.h>

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "lib/control/records.h"
#include "lib/wire/envelope_writer.h"

namespace spraynic::control {

inline constexpr uint32_t kAddressBits = 128;

// A value under the UDP and structured formats.
uint32_t NumberIn(const mrc_ctl_ev& ev);
mrc_ctl_ev EvFromNumber(uint32_t number, uint8_t port);

// These give OutOfRange for what is too wide.
absl::Status CheckFormat(const FormatRecord& format);
absl::Status CheckFields(const EvLayout& layout);
// Refuses a port that does not exist, and bits that would not reach the wire.
absl::Status CheckEv(const EvLayout& layout, const mrc_ctl_ev& ev, int port_count);

// The format that a value without a profile implies: the widest, but an SRH only if it has one.
FormatRecord FormatFor(mrc_ctl_ev_fmt_mode mode, const mrc_ctl_ev& ev);
EvMode ModeOf(const FormatRecord& format);

// The EV with its fields filled in, as it would be given to a profile that has none.
mrc_ctl_ev Expand(const EvLayout& layout, const mrc_ctl_ev& ev);
// `number` is its place in its profile.
Path PathOf(const FormatRecord& format, const mrc_ctl_ev& expanded, uint16_t number);

// Ports take turns, and a port repeats a value only when it has had them all.
void Generate(const EvLayout& layout, int port_count, uint64_t seed,
              std::span<EvRecord::Entry> out);

}  // namespace spraynic::control
