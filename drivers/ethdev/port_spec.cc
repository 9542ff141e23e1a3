#include "drivers/ethdev/port_spec.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "drivers/ethdev/interfaces.h"
#include "lib/base/ports.h"
#include "lib/base/status.h"

namespace spraynic::ethdev {
namespace {

using Kind = PortSpec::Kind;

constexpr std::pair<const char*, Kind> kPrefixes[] = {{"af_packet:", Kind::kAfPacket},
                                                      {"af_xdp:", Kind::kAfXdp},
                                                      {"tap:", Kind::kTap},
                                                      {"memif:", Kind::kMemif}};

absl::Status UnknownForm(absl::string_view text) {
  return PortError(
      text, absl::InvalidArgumentError(absl::StrCat(
                "write af_packet:IFACE, af_xdp:IFACE, tap:NAME, memif:SOCKET, a PCI address, or "
                "DPDK devargs such as net_null0; ",
                UsableInterfaces())));
}

// [DOMAIN:]BUS:DEVICE.FUNCTION, as sysfs spells it.
std::optional<std::string> PciAddress(absl::string_view text) {
  std::vector<absl::string_view> fields = absl::StrSplit(text, absl::ByAnyChar(":."));
  if (fields.size() == 3) fields.insert(fields.begin(), "0");
  std::array<uint32_t, 4> numbers{};
  if (fields.size() != numbers.size() || std::ranges::count(text, '.') != 1) return std::nullopt;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!absl::SimpleHexAtoi(fields[i], &numbers[i])) return std::nullopt;
  }
  return absl::StrFormat("%04x:%02x:%02x.%x", numbers[0], numbers[1], numbers[2], numbers[3]);
}

}  // namespace

absl::StatusOr<PortSpec> PortSpec::Parse(absl::string_view text) {
  PortSpec spec{.text = std::string(absl::StripAsciiWhitespace(text))};
  for (const absl::string_view part : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    spec.options.emplace_back(absl::StripAsciiWhitespace(part));
  }
  if (spec.options.empty()) return UnknownForm(spec.text);
  const std::string head = std::move(spec.options.front());
  spec.options.erase(spec.options.begin());

  for (const auto& [prefix, kind] : kPrefixes) {
    if (!absl::StartsWithIgnoreCase(head, prefix)) continue;
    spec.kind = kind;
    spec.target = std::string(absl::StripAsciiWhitespace(head.substr(head.find(':') + 1)));
    if (spec.target.empty()) return UnknownForm(spec.text);
    return spec;
  }
  if (std::optional<std::string> address = PciAddress(head)) {
    spec.kind = Kind::kPci;
    spec.target = *std::move(address);
    return spec;
  }
  if (!absl::StartsWith(head, "net_") && !absl::StrContains(head, "virtio_user")) {
    return UnknownForm(spec.text);
  }
  spec.target = head;
  return spec;
}

absl::StatusOr<std::vector<PortSpec>> ParsePortSpecs(const std::vector<std::string>& texts) {
  if (texts.size() > kMaxPorts) {
    return absl::InvalidArgumentError(
        absl::StrCat(texts.size(), " ports were named, and a NIC has at most ", kMaxPorts));
  }
  std::vector<PortSpec> specs;
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(PortSpec spec, PortSpec::Parse(text));
    for (const PortSpec& earlier : specs) {
      if (earlier.target != spec.target) continue;
      return PortError(spec.text,
                       absl::InvalidArgumentError("it is named twice; each plane needs its own"));
    }
    specs.push_back(std::move(spec));
  }
  return specs;
}

absl::Status PortError(absl::string_view name, const absl::Status& cause) {
  return {cause.code(), absl::StrCat("port '", name, "': ", cause.message())};
}

}  // namespace spraynic::ethdev
