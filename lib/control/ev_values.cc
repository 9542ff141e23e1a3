#include "lib/control/ev_values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "lib/base/bytes.h"
#include "lib/base/random.h"

namespace spraynic::control {
namespace {

constexpr uint32_t kEvBits = 8 * MRC_CTL_EV_MAX_BYTES;

constexpr uint64_t LowBits(uint32_t count) { return (uint64_t{1} << count) - 1; }

// Bits are numbered from the top of the first byte.
bool BitAt(const mrc_ctl_ev& ev, uint32_t bit) { return (ev.val[bit / 8] & 0x80 >> bit % 8) != 0; }

// Writes `value` as the `width` bits from `bit` on, which are clear, and moves past them.
void Append(mrc_ctl_ev& ev, uint32_t& bit, uint32_t value, uint32_t width) {
  for (; width != 0; --width, ++bit) {
    if (width <= 32 && (value >> (width - 1) & 1) != 0) ev.val[bit / 8] |= 0x80 >> bit % 8;
  }
}

bool ClearFrom(const mrc_ctl_ev& ev, uint32_t bit) {
  while (bit < kEvBits && !BitAt(ev, bit)) ++bit;
  return bit == kEvBits;
}

uint32_t WidthOf(const FormatRecord& format) {
  uint32_t width = 0;
  for (const mrc_ctl_ev_fmt_field& field : format.fields()) width += field.width;
  return width;
}

// 0 for an unknown mode.
uint32_t WidestFor(mrc_ctl_ev_fmt_mode mode) {
  if (mode == MRC_CTL_EV_FMT_MODE_SRV6) return kEvBits;
  if (mode == MRC_CTL_EV_FMT_MODE_STEV) return 32;
  return mode == MRC_CTL_EV_FMT_MODE_UDP ? 16 : 0;
}

// How many numbers a generated EV may put under the mask.
uint64_t RangeOf(const mrc_ctl_ev_field& field) {
  return field.max_val == 0 ? LowBits(std::popcount(field.mask)) + 1
                            : uint64_t{field.max_val} - field.min_val + 1;
}

const char* FaultIn(const mrc_ctl_ev_field& field) {
  if (field.width == 0 || field.width > 32) return "its width must be from 1 to 32";
  if (field.init_val > LowBits(field.width)) return "its initial value is wider than it is";
  if (field.mask > LowBits(field.width)) return "its mask is wider than it is";
  if (field.max_val > LowBits(std::popcount(field.mask)))
    return "its maximum does not fit its mask";
  return field.min_val > field.max_val ? "its minimum is more than its maximum" : nullptr;
}

mrc_ctl_ev Draw(const EvLayout& layout, Random& random) {
  mrc_ctl_ev ev{};
  uint32_t bit = 0;
  for (const mrc_ctl_ev_field& field : layout.fields()) {
    Append(ev, bit, field.min_val + random.Next() % RangeOf(field), std::popcount(field.mask));
  }
  return ev;
}

}  // namespace

uint32_t NumberIn(const mrc_ctl_ev& ev) { return LoadRaw<uint32_t>(ev.val); }

mrc_ctl_ev EvFromNumber(uint32_t number, uint8_t port) {
  mrc_ctl_ev ev{.port = port};
  StoreRaw(ev.val, number);
  return ev;
}

absl::Status CheckFormat(const FormatRecord& format) {
  const uint32_t widest = WidestFor(format.mode);
  if (widest == 0) return absl::InvalidArgumentError("the format must be UDP, STEV or SRV6");
  if (std::ranges::count(format.fields(), 0, &mrc_ctl_ev_fmt_field::width) != 0) {
    return absl::InvalidArgumentError("a format field must be at least one bit wide");
  }
  if (WidthOf(format) <= widest) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("the fields have ", WidthOf(format), " bits, and this format holds ", widest));
}

absl::Status CheckFields(const EvLayout& layout) {
  if (layout.field_count > layout.format.field_count) {
    return absl::OutOfRangeError(absl::StrCat("the profile has ", layout.field_count,
                                              " fields, and its format ",
                                              layout.format.field_count));
  }
  for (uint32_t index = 0; index < layout.field_count; ++index) {
    const mrc_ctl_ev_field& field = layout.field_array[index];
    if (const char* fault = FaultIn(field)) {
      return absl::InvalidArgumentError(absl::StrCat("field ", index + 1, ": ", fault));
    }
    if (field.width > layout.format.field_array[index].width) {
      return absl::OutOfRangeError(
          absl::StrCat("field ", index + 1, " is wider than its format's"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckEv(const EvLayout& layout, const mrc_ctl_ev& ev, int port_count) {
  if (ev.port < 1 || ev.port > port_count) {
    return absl::InvalidArgumentError(
        absl::StrCat("an EV has port ", ev.port, ", and the ports are 1 to ", port_count));
  }
  uint32_t bits = layout.field_count == 0 ? WidthOf(layout.format) : 0;
  for (const mrc_ctl_ev_field& field : layout.fields()) bits += std::popcount(field.mask);
  const bool is_number = layout.field_count == 0 && layout.format.mode != MRC_CTL_EV_FMT_MODE_SRV6;
  if (is_number ? NumberIn(ev) <= LowBits(bits) && ClearFrom(ev, 32) : ClearFrom(ev, bits)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("an EV is wider than the ", bits, " bits that there is room for"));
}

FormatRecord FormatFor(mrc_ctl_ev_fmt_mode mode, const mrc_ctl_ev& ev) {
  const auto width = static_cast<uint8_t>(std::min(WidestFor(mode), kAddressBits));
  const bool has_segment = mode == MRC_CTL_EV_FMT_MODE_SRV6 && !ClearFrom(ev, kAddressBits);
  return {.mode = mode, .field_count = has_segment ? 2U : 1U, .field_array = {{{width}, {width}}}};
}

EvMode ModeOf(const FormatRecord& format) {
  if (format.mode == MRC_CTL_EV_FMT_MODE_UDP) return EvMode::kUdpPort;
  if (format.mode == MRC_CTL_EV_FMT_MODE_STEV) return EvMode::kStructured;
  return WidthOf(format) > kAddressBits ? EvMode::kSrv6Srh : EvMode::kSrv6;
}

mrc_ctl_ev Expand(const EvLayout& layout, const mrc_ctl_ev& ev) {
  if (layout.field_count == 0) return ev;
  mrc_ctl_ev expanded{.port = ev.port};
  uint32_t taken = 0, written = 0;
  for (uint32_t index = 0; index < layout.field_count; ++index) {
    const mrc_ctl_ev_field& field = layout.field_array[index];
    uint32_t value = field.init_val & ~field.mask;
    for (uint32_t left = field.mask; left != 0; left ^= std::bit_floor(left)) {
      if (BitAt(ev, taken++)) value |= std::bit_floor(left);
    }
    const uint32_t width = layout.format.field_array[index].width;
    if (width == 16) value += (ev.port - 1) * layout.port_step;
    Append(expanded, written, value, width);
  }
  if (layout.format.mode == MRC_CTL_EV_FMT_MODE_SRV6) return expanded;
  // A short structured EV goes in the source port, which IPv4 has too.
  return EvFromNumber(Load32(expanded.val) >> (32 - WidthOf(layout.format)), ev.port);
}

Path PathOf(const FormatRecord& format, const mrc_ctl_ev& expanded, uint16_t number) {
  Path path{.entropy = NumberIn(expanded), .port = static_cast<uint8_t>(expanded.port - 1)};
  if (format.mode != MRC_CTL_EV_FMT_MODE_SRV6) return path;
  const uint8_t* bytes = expanded.val;
  path.usids = {Load64(bytes), Load64(bytes + 8)};
  path.segment = {Load64(bytes + 16), Load64(bytes + 24)};
  // The second uSID chooses the spine. With it as the slot, the answer comes back the same way.
  constexpr int kSecondUsid = 6;
  path.entropy = PackEntropy(number, ev_layout::SourcePort(Load16(bytes + kSecondUsid), path.port));
  return path;
}

void Generate(const EvLayout& layout, int port_count, uint64_t seed,
              std::span<EvRecord::Entry> out) {
  uint64_t values = 1;
  for (const mrc_ctl_ev_field& field : layout.fields()) {
    values = std::min<uint64_t>(values * RangeOf(field), kMaxEvs);
  }
  Random random(seed);
  std::array<absl::flat_hash_set<std::string>, kMaxPorts> drawn;
  for (size_t index = 0; index < out.size(); ++index) {
    auto& on_port = drawn[index % port_count];
    if (on_port.size() == values) on_port.clear();
    mrc_ctl_ev ev;
    do {
      ev = Draw(layout, random);
    } while (!on_port.emplace(std::begin(ev.val), std::end(ev.val)).second);
    ev.port = index % port_count + 1;
    out[index] = {.ev = ev};
  }
}

}  // namespace spraynic::control
