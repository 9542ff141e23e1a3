// The command lines of `spraynic stat`, `top` and `doctor`.
#include <memory>

#include "apps/spraynic/commands.h"
#include "apps/spraynic/doctor/doctor.h"
#include "apps/spraynic/stat.h"
#include "apps/spraynic/top/top.h"

namespace spraynic {
namespace {

void AddStat(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("stat", "Show the counters of your running devices");
  const auto options = std::make_shared<StatOptions>();
  command.add_option("PID", options->pid, "Only this process");
  CLI::Option* json =
      command.add_flag("--json", options->json, "Print a JSON array, with every counter");
  command.add_flag("--prometheus", options->prometheus, "Print every counter as Prometheus text")
      ->excludes(json);
  command.add_flag("--all", options->all, "Also show counters that are zero");
  OnCommand(command, [options] { return Stat(*options); });
}

void AddTop(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("top", "Watch QPs, planes, paths and queues, live");
  const auto options = std::make_shared<top::Options>();
  command.add_option("PID", options->pid, "Only this process's device");
  command.add_option("-d,--interval", options->interval, "Seconds between updates, 0.1 to 86400")
      ->capture_default_str();
  command.add_option("-n,--count", options->count, "Exit after this many updates");
  command.add_flag("-b,--batch", options->batch, "Print plain text, as it does into a pipe");
  command.add_flag("--json", options->json, "Print each update as one line of JSON");
  command
      .add_option("--show", options->tables,
                  "Only these tables: devices, qps, planes, paths, queues, networks")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--rows", options->rows, "Print at most this many rows of each table");
  OnCommand(command, [options] { return top::Run(*options); });
}

}  // namespace

void AddWatchingCommands(CLI::App& app) {
  AddStat(app);
  AddTop(app);
  OnCommand(*app.add_subcommand("doctor", "Find what this machine can run, and the remedy if not"),
            doctor::Run);
}

}  // namespace spraynic
