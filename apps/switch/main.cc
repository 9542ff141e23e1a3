// The standalone switch. `spraynic switch` runs this with its arguments untouched.
#include <CLI/CLI.hpp>
#include <csignal>
#include <exception>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "apps/common/interrupt.h"
#include "apps/common/parse_arguments.h"
#include "apps/common/prompt.h"
#include "apps/switch/report.h"
#include "apps/switch/shell.h"
#include "apps/switch/switch.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"

namespace spraynic::standalone {
namespace {

constexpr char kProgram[] = "spraynic switch";

struct Arguments {
  std::optional<std::string> file;
  std::vector<std::string> ports;
  std::vector<SettingsEntry> settings;
  std::optional<std::string> cmdline_file;
  bool interactive = false;
  bool check = false;
  bool json = false;
};

template <typename Setting>
void AddSettings(CLI::App& app, std::span<const Setting> settings, const char* group,
                 Arguments& arguments) {
  for (const Setting& setting : settings) {
    const std::string name = setting.name;
    const auto keep = [&arguments, name](const CLI::results_t& values) {
      arguments.settings.push_back({name, absl::StrJoin(values, ",")});
      return true;
    };
    const bool is_list = name == "gateway" || name == "address" || name == "subnet";
    app.add_option("--" + name, keep, setting.help)
        ->type_name(setting.placeholder)
        ->multi_option_policy(is_list ? CLI::MultiOptionPolicy::TakeAll
                                      : CLI::MultiOptionPolicy::TakeLast)
        ->group(group);
  }
}

// Nothing after printing the help.
absl::StatusOr<std::optional<Arguments>> ParseCommandLine(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Runs one switch, or a whole topology, on DPDK ports and local fabrics.", kProgram);
  app.add_option("FILE,--config", arguments.file, "A TOML file; options override its settings");
  app.add_option("--port", arguments.ports,
                 "af_packet:IFACE, af_xdp:IFACE, tap:NAME, memif:SOCKET, a PCI address, devargs or "
                 "fabric:NAME; repeat it")
      ->type_name("DEVICE[@HOST]")
      ->allow_extra_args(false);
  app.add_flag("-i,--interactive", arguments.interactive, "Take commands until the input ends");
  app.add_option("--cmdline-file", arguments.cmdline_file, "Run the commands in this file first");
  app.add_flag("--check", arguments.check, "Check the configuration, and open no port");
  app.add_flag("--json", arguments.json, "Print the last statistics as JSON");
  AddSettings(app, SwitchSettings(), "Switch", arguments);
  AddSettings(app, FabricSettings(), "Links, queues and impairments", arguments);
  ASSIGN_OR_RETURN(const bool runs, ParseArguments(app, "switch", {argv + 1, argv + argc}));
  if (!runs) return std::nullopt;
  return arguments;
}

absl::StatusOr<Layout> ReadLayout(const Arguments& arguments) {
  SettingsFile file;
  if (arguments.file) {
    ASSIGN_OR_RETURN(file, SettingsFile::Read(*arguments.file));
  }
  ASSIGN_OR_RETURN(SwitchConfig config,
                   SwitchConfig::Make(file, arguments.settings, arguments.ports));
  return Layout::Make(std::move(config));
}

// On standard error, so that standard output has only what was asked for.
void Greet(const RunningSwitch& running) {
  const SwitchConfig& config = running.layout().config;
  std::string text = AsTable(PortSummaries(running));
  if (config.profile) {
    absl::StrAppend(&text, config.profile->name(), " scaled down by ", config.scale, ": links of ",
                    config.fabric.link_gbps, " Gb/s, buffers of ", config.buffer.bytes / 1024,
                    " KiB\n");
  }
  std::cerr << absl::StrCat(text, kProgram, ": forwarding\n");
}

absl::Status Serve(const Arguments& arguments, RunningSwitch& running) {
  SwitchShell shell(running);
  RETURN_IF_ERROR(shell.Advance());  // Finds the links.
  Greet(running);
  Prompt prompt(shell, kProgram, "switch> ");
  if (arguments.cmdline_file) RETURN_IF_ERROR(prompt.RunFile(*arguments.cmdline_file));
  if (arguments.interactive) prompt.RunStandardInput();
  while (!arguments.interactive && !shell.quit() && interrupted == 0)
    RETURN_IF_ERROR(shell.Advance());
  const Report report = Report::Of(running);
  std::cout << (arguments.json ? report.Json() : StatisticsText(report));
  return prompt.failed() ? absl::AbortedError("there were errors") : absl::OkStatus();
}

absl::Status Main(int argc, char** argv) {
  ASSIGN_OR_RETURN(const std::optional<Arguments> arguments, ParseCommandLine(argc, argv));
  if (!arguments) return absl::OkStatus();
  ASSIGN_OR_RETURN(Layout layout, ReadLayout(*arguments));
  if (arguments->check) return absl::OkStatus();
  CatchInterrupts();
  std::signal(SIGPIPE, SIG_IGN);  // A reader that leaves must not stop the network.
  ASSIGN_OR_RETURN(const auto running, RunningSwitch::Start(std::move(layout)));
  return Serve(*arguments, *running);
}

}  // namespace
}  // namespace spraynic::standalone

int main(int argc, char** argv) {
  std::string complaint;
  try {
    const absl::Status status = spraynic::standalone::Main(argc, argv);
    if (status.ok()) return 0;
    complaint = std::string(status.message());
  } catch (const std::exception& error) {
    complaint = error.what();
  }
  std::cerr << spraynic::standalone::kProgram << ": " << complaint << '\n';
  return 1;
}
