// The files that users write.
#include <sys/mman.h>

#include <algorithm>
#include <fstream>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "apps/switch/layout.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/topologies/graph_file.h"
#include "lib/keys/key_file.h"
#include "lib/workload/traffic_spec.h"
#include "tests/fuzz/text_parser.h"
#include "tests/fuzz/usable.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using Text = const std::string&;

// It is in memory, since writing to a disk would cost more than parsing.
std::string Saved(const std::string& path, Text text) {
  static const std::string memory = absl::StrCat("/proc/self/fd/", memfd_create("input", 0));
  if (!std::filesystem::exists(path)) std::filesystem::create_symlink(memory, path);
  std::ofstream(path) << text;
  return path;
}

void CheckMatrix(Text text) {
  const std::string path = Saved("matrix.cm", text);
  const auto workload = workload::ParseTraffic(
      text.size() % 2 == 0 ? path : "matrix:unit=ps,file=" + path, {.count = 16}, 1);
  if (Accepted(workload)) ExpectUsable(*workload, 16);
}

void CheckFaultFile(Text text) {
  const auto faults = sim::ReadFaults({}, std::array{Saved("faults", text)}, 1);
  if (Accepted(faults)) ExpectUsable(*faults);
}

// Graphs are kept by path, and those of one path are searched in turn.
void CheckGraph(Text text) {
  const auto graph = GraphFile::Parse(absl::StrCat(absl::Hash<std::string>()(text)), text);
  if (!Accepted(graph)) return;
  const FabricConfig config{.topology = {.kind = TopologySpec::kGraph, .graph = *graph}};
  if (Accepted(CheckConfig(config))) ExpectUsable(config);
}

// Nothing if it is refused, or if its topology may be a file outside the scratch directory.
std::optional<SettingsFile> SettingsIn(const std::string& path) {
  absl::StatusOr<SettingsFile> file = SettingsFile::Read(path);
  const auto names_a_path = [](const SettingsEntry& entry) {
    return entry.key == "topology" && absl::StrContains(entry.value, '/');
  };
  if (!Accepted(file) || std::ranges::any_of(file->entries, names_a_path)) return std::nullopt;
  return *std::move(file);
}

void CheckFabricFile(Text text) {
  const std::string path = Saved("fabric.toml", text);
  if (!SettingsIn(path)) return;
  const auto config = ParseFabricSpec(path, {.topology = {.planes = 1, .radix = 2}});
  if (Accepted(config)) ExpectUsable(*config);
}

struct NoOutput final : PipelineOutput {
  void Send(uint16_t, const Transit&) override {}
  bool Accept(uint16_t, const FrameView&) override { return false; }
};

void CheckSwitchFile(Text text) {
  const std::optional<SettingsFile> file = SettingsIn(Saved("switch.toml", text));
  if (!file) return;
  auto config = standalone::SwitchConfig::Make(*file, {}, {});
  if (!Accepted(config) || !IsSmall(config->fabric.topology)) return;
  const auto layout = standalone::Layout::Make(*std::move(config));
  if (!Accepted(layout)) return;
  for (size_t number = 0; number < layout->ports.size(); ++number) {
    EXPECT_EQ(Must(layout->FindPort(layout->ports[number].config.name)), number);
  }
  NoOutput output;
  const SwitchPipeline pipeline(layout->config.fabric, layout->config.buffer, *layout->topology,
                                *layout->routes, layout->links, output, 1);
  EXPECT_EQ(pipeline.NextDeadline(), kNever);
}

std::string Formatted(const tss::KeyFile& file) {
  tss::KeyText text;
  return std::string(tss::FormatKeyFile(file, text));
}

void CheckKeyFile(Text text) {
  const absl::StatusOr<tss::KeyFile> file = tss::ParseKeyFile(text, "keys");
  if (!Accepted(file)) return;
  EXPECT_EQ(Formatted(Must(tss::ParseKeyFile(Formatted(*file), "keys"))), Formatted(*file));
  for (const std::time_t now : {std::time_t{0}, file->switch_at.value_or(1)}) {
    const tss::KeySet keys = file->InForce(now);
    EXPECT_TRUE(keys.keys[keys.sending].has_value());
  }
}

std::vector<std::string> KeyFiles() {
  tss::Key masked;
  masked.fill(0x5a);
  std::vector<std::string> texts;
  for (const tss::Mode mode : {tss::Mode::kDirect, tss::Mode::kCluster, tss::Mode::kClient}) {
    texts.push_back(Formatted(
        {.set = {{.mode = mode, .client = IpAddress::FromV4(0xc0000201)}, {tss::Key(), masked}},
         .switch_at = 1'900'000'000,
         .retire_at = 1'900'000'060}));
  }
  return texts;
}

std::string EveryFabricSetting() {
  std::string text = "version = 1\ntopology = 'fat-tree:k=4'\n";
  for (const FabricSetting& setting : FabricSettings()) {
    const FabricSetting::Value value = setting.get({});
    absl::StrAppend(&text, setting.name, " = ",
                    std::holds_alternative<double>(value) ? absl::StrCat(std::get<double>(value))
                    : std::holds_alternative<bool>(value) ? "true"
                                                          : "'structured'",
                    "\n");
  }
  return text;
}

std::vector<std::string> SwitchFiles() {
  return {R"(
    topology = 'multiplane:planes=2,radix=2'
    subnet = '10.0.0.0/24'
    profile = '102.4T'
    [[port]]
    device = 'a'
    host = 0
    plane = 1
    [[port]]
    name = 'up'
    device = 'b'
    link = 'leaf:0.0-spine:0.0')",
          R"(
    topology = 'fat-tree:k=4'
    pfc = true
    alpha = 0.5
    [[port]]
    device = 'fabric:lab')",
          R"(
    share = 'nic'
    address = ['10.0.0.1/24']
    gateway = '10.0.0.9@0'
    topology = 'multiplane:planes=1,radix=2'
    [[port]]
    device = 'a')",
          R"(
    topology = 'multiplane:planes=1,radix=2'
    [[port]]
    device = 'a'
    host = 0
    [[route]]
    prefix = '::/0'
    port = 0)",
          R"(
    buffer-kib = 64
    [[port]]
    name = 'w'
    device = 'a'
    address = ['10.0.1.254/24', 'fd00:1::fe/64']
    [[port]]
    device = 'b'
    peer-mac = '02:00:00:00:00:01'
    last-hop = false
    [[sid]]
    prefix = 'fcbb:bb00:1::/48'
    behavior = 'uA'
    via = 'fd00:1::1'
    [[sid]]
    prefix = 'fc00::/64'
    behavior = 'End'
    flavor = 'replace-csid'
    block-bits = 48
    [[route]]
    prefix = '0.0.0.0/0'
    port = ['w', 1]
    [[route]]
    prefix = '10.9.0.0/16'
    blackhole = true)"};
}

std::span<const TextParser> FileParsers() {
  static const std::vector<TextParser> parsers = {
      {CheckMatrix,
       {"Nodes 4\nConnections 3\nTriggers 1\nFailures 0\n"
        "0->2 id 1 start 0 size 2000000 recv_done_trigger 1\n"
        "1->2 prio 2 start 10 size 2MB send_done_trigger 1 # comment\n"
        "2->3 msg trigger 1 size 4000000\ntrigger id 1 barrier count 2\n",
        "0->1 start 5 size 1 send_done_trigger 7\n1->0 trigger 7 size 9\ntrigger id 7 multishot\n"
        "trigger id 8 oneshot"}},
      {CheckFaultFile,
       {"down:part=plane:1,at=20us,for=1ms # comment\n\nflap:part=leaf:0.0,period=1us,for=9us\n"}},
      {CheckGraph,
       {"version 1\nswitch a b x y\nhosts 4 a\nhosts 2 b\nlink a x 2 # comment\nlink a y\n"
        "link b x\nlink b y\n",
        "version 1\nswitch a b c d\nhosts 1 a b\nhosts 3 c d\nlink a c\nlink b d\nlink a b\n",
        "version 1\nswitch a b c d e\nhosts 1 a\nhosts 1 c\nhosts 1 e\nlink a b\nlink a b\n"
        "link b c\nlink c d\nlink d e\nlink e a\n"}},
      {CheckFabricFile, {EveryFabricSetting()}},
      {CheckSwitchFile, SwitchFiles()},
      {CheckKeyFile, KeyFiles()},
  };
  return parsers;
}

}  // namespace

Corpus MakeCorpus() { return CorpusOf(FileParsers(), 600); }

void Fuzz(Bytes input) { ParseWithOneOf(FileParsers(), input); }

}  // namespace spraynic::testing
