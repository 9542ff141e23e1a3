#include "apps/gen/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "apps/common/device_flags.h"
#include "apps/common/parse_arguments.h"
#include "apps/gen/cores.h"
#include "lib/base/status.h"
#include "lib/workload/traffic_spec.h"

namespace spraynic::gen {
namespace {

constexpr double kDefaultBatchSeconds = 2;

void AddOwnFlags(CLI::App& app, Options& options) {
  app.add_option("--listen", options.listen, "Be the receiver, on loopback unless ADDR is given")
      ->type_name("[ADDR:]PORT");
  app.add_option("--connect", options.connect, "Send to a receiver started with --listen")
      ->type_name("HOST:PORT");
  app.add_flag("-i,--interactive", options.interactive, "Take commands at a prompt");
  app.add_option("--cmdline-file", options.cmdline_file, "Take commands from a file first")
      ->type_name("FILE");
  app.add_flag("--json", options.json, "Print the final report as JSON");
  app.add_option("--gid-index", options.gid_index, "The local GID to use")
      ->check(CLI::Range(0, 255));
  app.add_option("--ack-timeout", options.ack_timeout, "Each of 8 tries lasts 4.096 µs × 2^N")
      ->capture_default_str()
      ->check(CLI::Range(0, 31));
  app.add_flag(kOwnReceiverFlag, options.own_receiver)->group("");
}

void AddWorkloadFlags(CLI::App& app, Options& options) {
  constexpr char kGroup[] = "Among many hosts";
  CLI::Option* workload = app.add_option("--traffic", options.workload,
                                         "Run a pattern or a connection matrix; see below")
                              ->type_name("SPEC")
                              ->group(kGroup)
                              ->excludes("--interactive", "--cmdline-file");
  const auto add = [&](const char* flag, auto& value, const char* help) {
    return app.add_option(flag, value, help)->type_name("N")->group(kGroup)->needs(workload);
  };
  CLI::Option* hosts = add("--hosts", options.hosts,
                           "Use the fabric's first N hosts: 16, or more if SPEC needs them")
                           ->check(CLI::Range(uint64_t{2}, workload::kMaxFlows));
  add("--rank", options.rank, "Be only this host, and meet the others by --listen or --connect")
      ->needs(hosts);
  add("--seed", options.seed, "For random patterns and placements")->capture_default_str();
  app.footer(workload::TrafficHelp());
}

void AddTrafficFlags(CLI::App& app, std::map<std::string, std::string>& given) {
  for (const Setting& setting : Settings()) {
    const std::string flag = absl::StrCat("--", setting.name);
    const auto note = [&given, &setting](const std::string& text) { given[setting.name] = text; };
    CLI::Option* option =
        flag == "--verify"
            ? app.add_flag_function(flag, [note](int64_t sum) { note(sum > 0 ? "on" : "off"); })
            : app.add_option_function<std::string>(flag, note)
                  ->type_name("VALUE")
                  ->default_str(setting.format(Traffic()));
    option->description(setting.help)->group("Traffic");
  }
}

absl::Status ApplyEal(const CLI::App& app, const std::vector<std::string>& eal, Options& options) {
  // Without a DPDK port nothing else reads these, and a misplaced option would be lost in silence.
  for (const std::string& word : eal) {
    const std::string flag = word.substr(0, word.find('='));
    if (flag.starts_with('-') && app.get_option_no_throw(flag) != nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat(flag, " belongs after `--`; only EAL arguments go before it"));
    }
  }
  ASSIGN_OR_RETURN(options.cores, EalCores(eal));
  if (!eal.empty()) setenv("SPRAYNIC_EAL", absl::StrJoin(eal, " ").c_str(), 1);
  return absl::OkStatus();
}

bool OnDpdk() { return !absl::NullSafeStringView(std::getenv("SPRAYNIC_ADDRESS")).empty(); }

absl::Status CheckWorkload(const Options& options,
                           const std::map<std::string, std::string>& settings) {
  for (const auto& [name, value] : settings) {
    if (name == "seconds" || (name == "verify" && value == "on")) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "--", name, " does not go with --traffic, whose SPEC says what to send; all is verified"));
  }
  if (options.rank.has_value() != (options.listen || options.connect) ||
      (options.listen && options.connect)) {
    return absl::InvalidArgumentError(
        "to run --traffic across processes, give each its --rank, one of them --listen, and the "
        "others --connect");
  }
  if (!OnDpdk() || options.rank) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a DPDK port is one host; run a process for each host, with --rank");
}

absl::Status CheckPeer(const Options& options, bool traffic_given) {
  if (options.listen &&
      (traffic_given || options.connect || options.interactive || options.cmdline_file)) {
    return absl::InvalidArgumentError(
        "--listen does what its sender asks, so it excludes --connect, commands and traffic "
        "options");
  }
  if (!OnDpdk() || options.listen || options.connect) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a DPDK port cannot be shared with a receiver; run the two ends with --listen and --connect");
}

}  // namespace

absl::StatusOr<std::optional<Options>> ParseCommandLine(std::vector<std::string> arguments) {
  std::vector<std::string> eal;
  if (const auto separator = std::ranges::find(arguments, "--"); separator != arguments.end()) {
    eal.assign(arguments.begin(), separator);
    arguments.erase(arguments.begin(), separator + 1);
  }

  Options options;
  std::map<std::string, std::string> settings;
  CLI::App app(
      "Sends RDMA traffic and measures it, on MRC unless --transport names another. Without "
      "--listen or --connect, it starts its own receiver.",
      "spraynic gen [EAL ARGUMENTS --]");
  AddOwnFlags(app, options);
  AddTrafficFlags(app, settings);
  AddWorkloadFlags(app, options);
  AddDeviceFlags(app);
  ASSIGN_OR_RETURN(const bool runs, ParseArguments(app, "gen", arguments));
  if (!runs) return std::nullopt;

  options.ack_timeout_given = app.count("--ack-timeout") > 0;
  RETURN_IF_ERROR(ApplyEal(app, eal, options));
  RETURN_IF_ERROR(options.workload ? CheckWorkload(options, settings)
                                   : CheckPeer(options, !settings.empty()));
  for (const auto& [name, value] : settings) RETURN_IF_ERROR(Set(options.traffic, name, value));
  RETURN_IF_ERROR(options.traffic.Check());
  const bool batch = !options.workload && !options.interactive && !options.cmdline_file;
  if (batch && !settings.contains("count") && !settings.contains("seconds")) {
    options.traffic.seconds = kDefaultBatchSeconds;
  }
  return options;
}

}  // namespace spraynic::gen
