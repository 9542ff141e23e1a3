// A SPEC that is a TOML file. The parser is slow to compile, so it has this file to itself.
#include <toml++/toml.h>

#include <filesystem>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"

namespace spraynic {
namespace {

constexpr uintmax_t kMaxFileSize = 1 << 20;

absl::StatusOr<std::string> TextOf(const std::string& key, const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  if (const auto* whole = node.as_integer()) return absl::StrCat(whole->get());
  if (const auto* real = node.as_floating_point()) return absl::StrFormat("%.15g", real->get());
  return absl::InvalidArgumentError(absl::StrCat(key, " must be a number, a string or a boolean"));
}

absl::Status ApplyEntry(const std::string& key, const toml::node& node, FabricConfig& config) {
  ASSIGN_OR_RETURN(const std::string value, TextOf(key, node));
  if (absl::EqualsIgnoreCase(key, "version")) {
    if (value == "1") return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("version must be 1, not '", value, "'"));
  }
  if (absl::EqualsIgnoreCase(key, "topology")) {
    ASSIGN_OR_RETURN(config.topology, ParseTopologySpec(value));
    return absl::OkStatus();
  }
  return ApplySetting(key, value, config);
}

absl::Status ApplyFile(const std::string& path, FabricConfig& config) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return absl::NotFoundError(absl::StrCat("cannot read ", path, ": ", error.message()));
  if (size > kMaxFileSize) return absl::InvalidArgumentError(absl::StrCat(path, " is over 1 MiB"));
  const auto located = [&path](const toml::source_region& where, absl::string_view message) {
    return absl::InvalidArgumentError(absl::StrCat(path, ":", where.begin.line, ": ", message));
  };
  try {
    for (const auto& [key, node] : toml::parse_file(path)) {
      const absl::Status status = ApplyEntry(std::string(key.str()), node, config);
      if (!status.ok()) return located(node.source(), status.message());
    }
  } catch (const toml::parse_error& failure) {
    return located(failure.source(), failure.what());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<FabricConfig> ParseFabricSpec(absl::string_view spec, const FabricConfig& defaults) {
  spec = absl::StripAsciiWhitespace(spec);
  FabricConfig config = defaults;
  if (absl::EndsWithIgnoreCase(spec, ".toml") || absl::StrContains(spec, '/')) {
    RETURN_IF_ERROR(ApplyFile(std::string(spec), config));
  } else {
    ASSIGN_OR_RETURN(config.topology, ParseTopologySpec(spec));
  }
  RETURN_IF_ERROR(CheckConfig(config));
  return config;
}

}  // namespace spraynic
