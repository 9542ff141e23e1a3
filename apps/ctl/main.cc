// spraynic ctl: the MRC controller.
#include <CLI/CLI.hpp>
#include <cstdlib>
#include <exception>
#include <iostream>

#include "apps/common/device_flags.h"
#include "apps/ctl/actions.h"
#include "lib/base/status.h"
#include "lib/runtime/option_values.h"
#include "lib/runtime/options.h"

namespace spraynic::ctl {
namespace {

constexpr double kLongestProbeMs = 4000;

using Action = absl::Status (*)(Controller&, const Request&);

CLI::Validator ProfileNumber(uint64_t least) {
  const auto to_decimal = [least](std::string& text) {
    const absl::StatusOr<uint64_t> number = NumberBetween(text, least, UINT64_MAX);
    if (number.ok()) text = std::to_string(*number);
    return std::string(number.status().message());
  };
  return {to_decimal, ""};
}

// The program under control has the DPDK ports, and only a probe sends on them. The other commands
// need just their number, so the device opens on as many that lead nowhere.
absl::Status LeavePortsAlone() {
  ASSIGN_OR_RETURN(const DeviceOptions options, OptionsFromEnvironment());
  if (options.ethdev.ports.empty()) return absl::OkStatus();
  std::string ports;
  for (size_t plane = 0; plane < options.ethdev.ports.size(); ++plane) {
    ports += "net_null" + std::to_string(plane) + ",no-rx=1" + DeviceOption::kListSeparator;
  }
  setenv("SPRAYNIC_PORT", ports.c_str(), 1);
  unsetenv("SPRAYNIC_EAL");
  return absl::OkStatus();
}

class CommandLine {
 public:
  CommandLine() {
    app_.fallthrough()->ignore_case()->require_subcommand(1);
    app_.add_flag("--json", request_.json, "Print JSON");
    AddDeviceFlags(app_);
    AddProfileCommands();
    AddCreateCommands();
    AddAdmission("deny", "Take EVs or ports out of use", false);
    AddAdmission("allow", "Put them back", true);
    AddMonitors();
  }

  CLI::App& app() { return app_; }

  absl::Status Run() const {
    if (action_ != Probe) RETURN_IF_ERROR(LeavePortsAlone());
    ASSIGN_OR_RETURN(const std::unique_ptr<Controller> controller, Controller::Open());
    return action_(*controller, request_);
  }

 private:
  CLI::App& Add(CLI::App& parent, const char* name, const char* help, Action action) {
    return *parent.add_subcommand(name, help)->callback([this, action] { action_ = action; });
  }

  void AddId(CLI::App& command) {
    command.add_option("ID", request_.id, "The profile's number")
        ->required()
        ->transform(ProfileNumber(0));
  }

  void AddKindAndId(CLI::App& command) {
    command.add_option("KIND", request_.word, "format, ev or cc")->required();
    AddId(command);
  }

  void AddProfileCommands() {
    Add(app_, "list", "List the profiles and the denied ports", List);
    AddKindAndId(Add(app_, "show", "Show a profile, with the state of each EV", Show));
    AddKindAndId(Add(app_, "delete", "Delete a profile that nothing uses", Delete));

    CLI::App& replace = Add(app_, "replace", "Put one EV in the place of another", Replace);
    AddId(replace);
    replace.add_option("EVS", request_.items, "The old EV and the new")->required()->expected(2);

    CLI::App& tune = Add(app_, "tune", "Change the parameters of a CC profile", Tune);
    AddId(tune);
    tune.add_option("SETTING", request_.items, "NAME=VALUE")->required();
  }

  void AddCreateCommands() {
    CLI::App& create = *app_.add_subcommand("create", "Make a profile, and bring it online");
    create.require_subcommand(1);

    CLI::App& format = Add(create, "format", "Where an EV goes in a packet", CreateFormat);
    AddId(format);
    format.add_option("MODE", request_.word, "udp, structured or srv6")->required();
    format.add_option("WIDTH", request_.items, "The bits of each field; past 128, srv6 has an SRH");

    CLI::App& ev =
        Add(create, "ev", "A set of paths: automatic, explicit or generated", CreateEvProfile);
    AddId(ev);
    CLI::Option* format_id = ev.add_option("--format", request_.format_id, "Its format profile")
                                 ->transform(ProfileNumber(1));
    CLI::Option* count = ev.add_option("--count", request_.count, "How many EVs to make");
    CLI::Option* fields =
        ev.add_option("--field", request_.fields,
                      "Generate EVs; once for each field: WIDTH[,init=N][,mask=N][,min=N][,max=N]")
            ->allow_extra_args(false)
            ->needs(format_id, count);
    ev.add_option("--port-step", request_.port_step, "Add this to 16-bit fields for each next port")
        ->needs(fields);
    ev.add_option("--min-active", request_.min_active, "How many a QP keeps, however they behave");
    ev.add_option("EV", request_.items, "Explicit EVs, as PORT/VALUE")
        ->needs(format_id)
        ->excludes(fields, count);

    CLI::App& cc = Add(create, "cc", "Congestion control", CreateCcProfile);
    AddId(cc);
    cc.add_flag("--none", request_.no_congestion_control, "Turn congestion control off");
    cc.add_option("SETTING", request_.items, "NSCC's parameters, as NAME=VALUE");
  }

  void AddAdmission(const char* name, const char* help, bool allow) {
    CLI::App& command = *app_.add_subcommand(name, help);
    command.require_subcommand(1)->callback([this, allow] { request_.allow = allow; });
    CLI::App& evs = Add(command, "ev", "EVs of one profile", AdmitEvs);
    AddId(evs);
    evs.add_option("EV", request_.items, "PORT/VALUE")->required();
    Add(command, "port", "Ports, one for each plane", AdmitPorts)
        .add_option("PORT", request_.items, "From 1, so that port 1 is on plane 0")
        ->required();
  }

  void AddMonitors() {
    CLI::App& probe =
        Add(app_, "probe", "Test paths to a host; by default one on each port", Probe);
    probe.add_option("ADDRESS", request_.word, "The host's")->required();
    CLI::Option* evs = probe.add_option("EV", request_.items, "PORT/VALUE");
    probe.add_option("--profile", request_.id, "Every EV of this profile")
        ->transform(ProfileNumber(1))
        ->excludes(evs);
    probe.add_option("--timeout-ms", request_.timeout_ms, "How long to wait for answers")
        ->capture_default_str()
        ->check(CLI::Range(0.0, kLongestProbeMs));

    Add(app_, "watch", "Print EV events as they come", Watch)
        .add_option("--count", request_.count, "Stop after this many");
  }

  CLI::App app_{"The MRC controller. It acts on a whole fabric, or with --host on one host.",
                "spraynic ctl"};
  Request request_;
  Action action_ = nullptr;
};

}  // namespace
}  // namespace spraynic::ctl

int main(int argc, char** argv) {
  // A shell may export these for the traffic, whose files and profiles are not this program's.
  for (const char* name : {"SPRAYNIC_EV_PROFILE", "SPRAYNIC_CC_PROFILE", "SPRAYNIC_PCAP",
                           "SPRAYNIC_STATS", "SPRAYNIC_POLL_CORES"})
    unsetenv(name);
  absl::Status status;
  try {
    spraynic::ctl::CommandLine command_line;
    CLI11_PARSE(command_line.app(), argc, argv);
    status = command_line.Run();
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  if (!status.ok()) std::cerr << "spraynic: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
