// Reads captures with `spraynic decode`, and with tshark and our dissector.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/support/process.h"

namespace spraynic::testing {

using nlohmann::json;

inline std::vector<json> Decode(const std::string& path, std::vector<std::string> options = {}) {
  options.insert(options.begin(), {"decode", path, "--json"});
  const ProcessResult result = Finish(Spraynic(options));
  EXPECT_EQ(result.exit_code, 0) << result;
  std::vector<json> frames;
  std::istringstream lines(result.out);
  for (std::string line; std::getline(lines, line);) frames.push_back(json::parse(line));
  return frames;
}

// A field that must be absent is expected to be "missing".
inline void ExpectFields(const json& frame, const json& expected) {
  for (const auto& [name, value] : expected.items()) {
    EXPECT_EQ(frame.value(name, json("missing")), value) << name << " in " << frame;
  }
}

inline bool HasTshark() {
  return Finish(Command{.argv = {"sh", "-c", "command -v tshark"}}).exit_code == 0;
}

// A frame's PDML elements by field name.
using Dissection = std::map<std::string, std::string>;

// Whether the element shows that value, as a number or by name.
inline bool Shows(const std::string& element, const json& value) {
  const size_t at = element.find(" show=\"") + 7;
  const std::string shown = element.substr(at, element.find('"', at) - at);
  const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  // Wireshark 4.2 changed how it shows a flag.
  if (value.is_boolean()) return value == (shown == "1" || shown == "True");
  if (value.is_number() || text.starts_with("0x")) {
    return std::strtoull(shown.c_str(), nullptr, 0) == std::strtoull(text.c_str(), nullptr, 0);
  }
  return shown == text || absl::StrContains(element, ": " + text + " (");
}

inline std::vector<Dissection> Dissect(const std::string& path) {
  // tshark may refuse Lua to root, so it runs as another user, who must be able to read both.
  const TemporaryDirectory home(OrdinaryUser());
  const std::string script = home.path() / "spraynic.lua", capture = home.path() / "pcap";
  std::ofstream(script) << std::ifstream(SPRAYNIC_DISSECTOR).rdbuf();
  std::ofstream(capture) << std::ifstream(path).rdbuf();
  for (const std::string& file : {script, capture}) {
    std::filesystem::permissions(file, std::filesystem::perms{0644});
  }
  const ProcessResult result =
      Finish({.argv = {"tshark", "-n", "-X", "lua_script:" + script, "-r", capture, "-T", "pdml",
                       "-J", "mrc uet infiniband _ws.lua"},
              .environment = {{"HOME", home.path()}},
              .uid = OrdinaryUser()});
  EXPECT_EQ(result.exit_code, 0) << result.err;
  EXPECT_FALSE(absl::StrContains(result.out + result.err, "Lua Error")) << result.err;
  std::vector<Dissection> frames;
  for (const absl::string_view line : absl::StrSplit(result.out, '\n')) {
    if (line == "<packet>") frames.emplace_back();
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits('"', 2));
    if (!frames.empty() && parts.size() == 3) frames.back()[parts[1]] = parts[2];
  }
  return frames;
}

// Returns the kinds of frame that there were.
inline std::set<std::string> ExpectDissectorToAgree(const std::string& path) {
  static const std::set<std::string> kNotOurs = absl::StrSplit(
      "frame time length protocol src_mac dst_mac ethertype src dst dscp ecn entropy src_port "
      "dst_port udp_length srv6_src srv6_dst srh_segments srh_segments_left opcode_value "
      "syndrome_value",
      ' ');
  const std::vector<json> decoded = Decode(path);
  std::vector<Dissection> dissected = Dissect(path);
  EXPECT_EQ(dissected.size(), decoded.size());
  std::set<std::string> kinds;
  for (size_t i = 0;
       i < std::min(decoded.size(), dissected.size()) && !::testing::Test::HasFailure(); ++i) {
    const json& frame = decoded[i];
    const std::string protocol = frame["protocol"];
    kinds.insert({protocol, frame["opcode"].is_null() ? "" : frame["opcode"]});
    if (frame.value("trimmed", false)) kinds.insert("trimmed");
    EXPECT_EQ(dissected[i].contains("infiniband"), protocol == "roce") << frame;
    if (protocol != "mrc" && protocol != "uet") continue;
    for (const auto& [name, value] : frame.items()) {
      if (kNotOurs.contains(name)) continue;
      const std::string& element = dissected[i][absl::StrCat(protocol, ".", name)];
      EXPECT_TRUE(value.is_null() ? element.empty() : !element.empty() && Shows(element, value))
          << name << " is " << element << " in " << frame;
    }
  }
  return kinds;
}

}  // namespace spraynic::testing
