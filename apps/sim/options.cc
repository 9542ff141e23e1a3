#include "apps/sim/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "apps/common/parse_arguments.h"
#include "apps/sim/faults.h"
#include "apps/sim/settings.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"
#include "lib/workload/traffic_spec.h"

namespace spraynic::sim {
namespace {

void AddOwnFlags(CLI::App& app, Options& options) {
  const auto repeatable = [&app](const char* flag, std::vector<std::string>& values,
                                 const char* placeholder, const char* help) {
    return app.add_option(flag, values, help)->type_name(placeholder)->allow_extra_args(false);
  };
  repeatable("--topology", options.topologies, "SPEC", "A topology, or a TOML file")
      ->default_str(ToString(TopologySpec()));
  repeatable("--traffic", options.traffics, "SPEC", "A pattern, or a connection matrix file")
      ->required();
  repeatable("--transport", options.transports, "SPEC",
             "uet, mrc or roce, and any settings of its own, as in roce:qps=16")
      ->default_str("uet");
  repeatable("--fault", options.faults, "SPEC", "A fault, as below")->group("Faults");
  repeatable("--faults", options.fault_files, "FILE", "A file with one on each line")
      ->group("Faults");
  app.add_flag("--baseline", options.baseline, "Also run without the faults, and give the slowdown")
      ->group("Faults");
  app.add_flag("--json", options.json, "Print JSON instead of the table")->group("Results");
  app.add_option("--report", options.report_file, "Write charts, as one HTML page")
      ->type_name("FILE")
      ->group("Results");
  app.add_option("--flows", options.flow_file, "Write each flow's times, as CSV")
      ->type_name("FILE")
      ->group("Results");
}

void AddSettingFlags(CLI::App& app, SettingValues& values) {
  for (const RunSetting& setting : RunSettings()) {
    const auto keep = [&values, &setting](const std::string& text) { values[setting.name] = text; };
    app.add_option_function<std::string>("--" + setting.name, keep, setting.help)
        ->type_name(setting.placeholder)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->group(setting.group);
  }
}

}  // namespace

absl::StatusOr<std::optional<Options>> ParseCommandLine(const std::vector<std::string>& arguments) {
  Options options;
  CLI::App app(
      "Runs the real transports and switches on a whole fabric, in virtual time. Repeat "
      "--topology, --traffic or --transport to compare them.",
      "spraynic sim");
  AddOwnFlags(app, options);
  AddSettingFlags(app, options.settings);
  app.footer(absl::StrCat(workload::TrafficHelp(), "\n", kFaultHelp));
  ASSIGN_OR_RETURN(const bool runs, ParseArguments(app, "sim", arguments));
  if (!runs) return std::nullopt;
  if (options.topologies.empty()) options.topologies = {ToString(TopologySpec())};
  if (options.transports.empty()) options.transports = {"uet"};
  return options;
}

std::string CommandText(const std::vector<std::string>& arguments) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("%+,-./:=@_", c);
  };
  std::string text = "spraynic sim";
  for (const std::string& word : arguments) {
    if (!word.empty() && std::ranges::all_of(word, plain)) {
      absl::StrAppend(&text, " ", word);
    } else {
      absl::StrAppend(&text, " '", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
    }
  }
  return text;
}

}  // namespace spraynic::sim
