// The controller's values as people type and read them. Letter case makes no difference.
#pragma once

#include <array>
#include <span>
#include <string>
#include <utility>
#include <variant>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "apps/ctl/controller.h"

namespace spraynic::ctl {

struct Named {
  const char* name;
  int value;
};

inline constexpr auto kKinds = std::to_array<Named>({{"format", SPRAYNIC_PROFILE_EV_FORMAT},
                                                     {"ev", SPRAYNIC_PROFILE_EV},
                                                     {"cc", SPRAYNIC_PROFILE_CC}});
inline constexpr auto kProfileStates = std::to_array<Named>(
    {{"offline", MRC_CTL_PROFILE_OFFLINE}, {"online", MRC_CTL_PROFILE_ONLINE}});
inline constexpr auto kFormats = std::to_array<Named>({{"udp", MRC_CTL_EV_FMT_MODE_UDP},
                                                       {"structured", MRC_CTL_EV_FMT_MODE_STEV},
                                                       {"srv6", MRC_CTL_EV_FMT_MODE_SRV6}});
inline constexpr auto kEvModes = std::to_array<Named>({{"auto", MRC_CTL_EV_MODE_AUTO},
                                                       {"explicit", MRC_CTL_EV_MODE_EXP},
                                                       {"generated", MRC_CTL_EV_MODE_GEN}});
inline constexpr auto kEvStates = std::to_array<Named>({{"good", MRC_CTL_EV_GOOD},
                                                        {"assumed-bad", MRC_CTL_EV_ASSUMED_BAD},
                                                        {"denied", MRC_CTL_EV_DENIED}});

const char* NameOf(std::span<const Named> names, int value);
absl::StatusOr<int> ValueOf(std::span<const Named> names, absl::string_view text);

// PORT/VALUE, as it goes on the wire: a number, or under SRv6 ADDRESS or ADDRESS+SEGMENT.
absl::StatusOr<mrc_ctl_ev> ParseEv(absl::string_view text, mrc_ctl_ev_fmt_mode mode);
std::string EvText(const mrc_ctl_ev& ev, mrc_ctl_ev_fmt_mode mode);

// WIDTH[,init=N][,mask=N][,min=N][,max=N]
absl::StatusOr<mrc_ctl_ev_field> ParseField(absl::string_view text);

struct NsccParameter {
  using Config = mrc_ctl_cc_nscc_cfg;

  const char* name;
  std::variant<uint8_t Config::*, uint32_t Config::*, float Config::*> member;
};
std::span<const NsccParameter> NsccParameters();
// NAME=VALUE
absl::Status ParseNsccSetting(absl::string_view text, mrc_ctl_cc_nscc_cfg& nscc);

}  // namespace spraynic::ctl
