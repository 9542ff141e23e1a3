// The TOML parser is slow to compile, so it has this file to itself.
#include "lib/fabric/settings_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"

namespace spraynic {
namespace {

constexpr uintmax_t kMaxFileSize = 1 << 20;

using Member = std::pair<std::string, const toml::node*>;

std::string Where(const std::string& path, const toml::source_region& region) {
  return absl::StrCat(path, ":", region.begin.line);
}

std::vector<Member> MembersOf(const toml::table& table) {
  std::vector<Member> members;
  for (const auto& [key, node] : table) {
    members.emplace_back(SettingName(std::string(key.str())), &node);
  }
  std::ranges::sort(members, {},
                    [](const Member& each) { return each.second->source().begin.line; });
  return members;
}

absl::StatusOr<std::string> ScalarText(const std::string& key, const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  if (const auto* whole = node.as_integer()) return absl::StrCat(whole->get());
  if (const auto* real = node.as_floating_point()) return absl::StrFormat("%.15g", real->get());
  return absl::InvalidArgumentError(
      absl::StrCat(key, " must be a number, a string or a boolean",
                   node.is_table() ? absl::StrCat("; a section starts with [[", key, "]]") : ""));
}

absl::StatusOr<std::string> TextOf(const std::string& key, const toml::node& node) {
  if (!node.is_array()) return ScalarText(key, node);
  std::string list;
  for (const toml::node& each : *node.as_array()) {
    ASSIGN_OR_RETURN(const std::string text, ScalarText(key, each));
    absl::StrAppend(&list, list.empty() ? "" : ",", text);
  }
  return list;
}

absl::Status Append(const std::string& path, const Member& member,
                    std::vector<SettingsEntry>& entries) {
  const auto& [key, node] = member;
  std::string where = Where(path, node->source());
  absl::StatusOr<std::string> value = TextOf(key, *node);
  if (!value.ok()) return Located(where, value.status());
  entries.push_back({key, *std::move(value), std::move(where), node->is_array()});
  return absl::OkStatus();
}

// Done first, since a later version may have keys that this one cannot read.
absl::Status CheckVersion(const std::string& path, const std::vector<Member>& members) {
  const auto version = std::ranges::find(members, "version", &Member::first);
  if (version == members.end()) return absl::OkStatus();
  const std::string text = TextOf(version->first, *version->second).value_or("");
  if (text == "1") return absl::OkStatus();
  return Located(Where(path, version->second->source()),
                 absl::InvalidArgumentError(absl::StrCat("version must be 1, not '", text,
                                                         "'; a later one needs a later spraynic")));
}

absl::StatusOr<SettingsFile> Convert(const std::string& path, const toml::table& root) {
  const std::vector<Member> members = MembersOf(root);
  RETURN_IF_ERROR(CheckVersion(path, members));
  SettingsFile file;
  for (const Member& member : members) {
    const auto& [key, node] = member;
    if (!node->is_array_of_tables()) {
      if (key != "version") RETURN_IF_ERROR(Append(path, member, file.entries));
      continue;
    }
    for (const toml::node& each : *node->as_array()) {
      file.tables.push_back({.name = key, .where = Where(path, each.source())});
      for (const Member& inner : MembersOf(*each.as_table())) {
        RETURN_IF_ERROR(Append(path, inner, file.tables.back().entries));
      }
    }
  }
  return file;
}

}  // namespace

absl::StatusOr<SettingsFile> SettingsFile::Read(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return absl::NotFoundError(absl::StrCat("cannot read ", path, ": ", error.message()));
  if (size > kMaxFileSize) return absl::InvalidArgumentError(absl::StrCat(path, " is over 1 MiB"));
  try {
    return Convert(path, toml::parse_file(path));
  } catch (const toml::parse_error& failure) {
    return Located(Where(path, failure.source()), absl::InvalidArgumentError(failure.what()));
  }
}

absl::Status Located(absl::string_view where, const absl::Status& status) {
  if (status.ok() || where.empty()) return status;
  return {status.code(), absl::StrCat(where, ": ", status.message())};
}

}  // namespace spraynic
