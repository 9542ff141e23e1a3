// A controller's settings, as plain data that is stored byte for byte.
#pragma once

#include <mrc_ctl.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "lib/base/ports.h"
#include "lib/transport/ev_set.h"

namespace spraynic::control {

inline constexpr uint32_t kMaxProfiles = 256;  // Of each kind, in one scope.
inline constexpr uint32_t kMaxEvs = EvSet::kMaxCount;
inline constexpr uint32_t kMaxFields = 32;
inline constexpr char kNscc[] = "uet-1.0-nscc";

using VendorConfig = std::array<uint8_t, MRC_CTL_MAX_VENDOR_CFG_SIZE>;

inline bool SameEv(const mrc_ctl_ev& a, const mrc_ctl_ev& b) {
  return std::memcmp(&a, &b, sizeof a) == 0;
}

struct FormatRecord {
  static constexpr char kKind[] = "format";

  std::span<const mrc_ctl_ev_fmt_field> fields() const { return {field_array.data(), field_count}; }

  mrc_ctl_profile_state state = MRC_CTL_PROFILE_INIT;
  mrc_ctl_ev_fmt_mode mode{};
  uint32_t field_count = 0;
  std::array<mrc_ctl_ev_fmt_field, kMaxFields> field_array{};
  VendorConfig vendor{};
};

// All that decides which bits an EV puts on the wire.
struct EvLayout {
  std::span<const mrc_ctl_ev_field> fields() const { return {field_array.data(), field_count}; }

  FormatRecord format;  // A copy. In INIT if an automatic profile names none.
  uint32_t field_count = 0;
  std::array<mrc_ctl_ev_field, kMaxFields> field_array{};
  uint16_t port_step = 0;
};

struct EvRecord {
  static constexpr char kKind[] = "ev";

  struct Entry {
    mrc_ctl_ev ev{};  // Its port is 0 until it is populated.
    bool denied = false;
  };

  std::span<Entry> evs() { return {ev_array.data(), count}; }
  std::span<const Entry> evs() const { return {ev_array.data(), count}; }

  mrc_ctl_profile_state state = MRC_CTL_PROFILE_INIT;
  mrc_ctl_ev_mode mode{};
  bool has_format = false;
  uint64_t format_id = 0;
  EvLayout layout;
  uint32_t count = 0;
  uint32_t min_active = 0;
  int event_mask = 0;
  VendorConfig vendor{};
  std::array<Entry, kMaxEvs> ev_array{};
};

struct CcRecord {
  static constexpr char kKind[] = "cc";

  mrc_ctl_profile_state state = MRC_CTL_PROFILE_INIT;
  bool enabled = false;
  mrc_ctl_cc_nscc_cfg nscc{};
  VendorConfig vendor{};
};

// Each scope has one, with id 0.
struct PortRecord {
  static constexpr char kKind[] = "ports";

  PortMask disabled = 0;
};

}  // namespace spraynic::control
