#include "apps/switch/profile.h"

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace spraynic::standalone {
namespace {

// The buffers are those that FBOSS gives for Tomahawk 6 and Tomahawk 5.
constexpr Profile Large(const char* ports, uint32_t count) {
  return {"102.4T", ports, count, 102'400 / count, 420, 629'986};
}
constexpr Profile Small(const char* ports, uint32_t count) {
  return {"51.2T", ports, count, 51'200 / count, 254, 682'160};
}

// A chip's first entry is its default.
constexpr std::array kProfiles = {
    Large("128x800G", 128), Large("64x1.6T", 64),   Large("256x400G", 256), Large("512x200G", 512),
    Small("64x800G", 64),   Small("128x400G", 128), Small("256x200G", 256)};

}  // namespace

std::string Profile::name() const { return absl::StrCat(chip, ":", ports); }

absl::StatusOr<Profile> Profile::Parse(absl::string_view text) {
  const std::string wanted = absl::StrReplaceAll(text, {{" ", ""}});
  const auto is = [&](absl::string_view name) { return absl::EqualsIgnoreCase(wanted, name); };
  for (const Profile& profile : kProfiles) {
    if (is(profile.name()) || is(profile.chip) || is(profile.ports)) return profile;
  }
  const auto add_name = [](std::string* out, const Profile& each) { *out += each.name(); };
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no profile '", text, "'; there are: ", absl::StrJoin(kProfiles, ", ", add_name)));
}

}  // namespace spraynic::standalone
