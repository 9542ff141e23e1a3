// `spraynic fabric`: makes, shows, changes and deletes local fabrics.
#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "apps/spraynic/commands.h"
#include "apps/spraynic/fabric_report.h"
#include "drivers/local/local_fabric.h"
#include "lib/base/status.h"
#include "lib/fabric/drawing/drawing.h"
#include "lib/fabric/settings.h"

namespace spraynic {
namespace {

struct Arguments {
  std::string name;
  std::string topology = ToString(TopologySpec());
  std::map<std::string, std::string> settings;
  std::vector<std::string> parts;
  std::string rate = "1";
  std::string loss = "0";
  std::string svg;
  bool json = false;
};

absl::Status ApplySettings(const Arguments& arguments, FabricConfig& config) {
  for (const auto& [name, value] : arguments.settings) {
    RETURN_IF_ERROR(ApplySetting(name, value, config));
  }
  return absl::OkStatus();
}

absl::Status Create(const Arguments& arguments) {
  ASSIGN_OR_RETURN(FabricConfig config, ParseFabricSpec(arguments.topology, LocalFabricDefaults()));
  RETURN_IF_ERROR(ApplySettings(arguments, config));
  return LocalFabric::Create(arguments.name, config);
}

bool IsProgram(const Member& member) { return member.host != kSwitchHost; }

absl::Status List(const Arguments& /*arguments*/) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, LocalFabric::List());
  for (const std::string& name : names) {
    const absl::StatusOr<std::unique_ptr<LocalFabric>> fabric = LocalFabric::Open(name);
    const std::string about =
        fabric.ok() ? absl::StrFormat("%-30s %d attached", ToString((*fabric)->config().topology),
                                      std::ranges::count_if((*fabric)->Members(), IsProgram))
                    : std::string(fabric.status().message());
    std::cout << absl::StrFormat("%-16s %s\n", name, about);
  }
  return absl::OkStatus();
}

absl::Status Draw(const Topology& topology, const std::string& path) {
  if (path.empty()) return absl::OkStatus();
  std::ofstream file(path);
  file << DrawAsSvg(topology);
  file.close();
  return file ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot write " + path);
}

// A topology may be shown even if it has more hosts than there are addresses.
absl::Status ShowSpec(const std::string& spec, const Arguments& arguments) {
  FabricConfig config;
  if (NamesATopology(spec)) {
    ASSIGN_OR_RETURN(config.topology, ParseTopologySpec(spec));
  } else {
    ASSIGN_OR_RETURN(config, ParseFabricSpec(spec));
  }
  const Topology topology(config);
  RETURN_IF_ERROR(Draw(topology, arguments.svg));
  std::cout << TopologyReport(config.topology, topology, arguments.json);
  return absl::OkStatus();
}

// A word such as `torus` is the name of a fabric if there is one.
absl::Status Show(const Arguments& arguments) {
  const std::string& name = arguments.name;
  if (name.empty())
    return absl::InvalidArgumentError("name a fabric, or give a SPEC such as fat-tree:k=8");
  if (name.find_first_of(":/") != std::string::npos) return ShowSpec(name, arguments);
  const absl::StatusOr<std::unique_ptr<LocalFabric>> fabric = LocalFabric::Open(name);
  if (!fabric.ok()) {
    const bool is_spec = NamesATopology(name) || absl::EndsWithIgnoreCase(name, ".toml");
    return is_spec ? ShowSpec(name, arguments) : fabric.status();
  }
  RETURN_IF_ERROR(Draw((*fabric)->topology(), arguments.svg));
  std::cout << FabricReport(**fabric, arguments.json);
  return absl::OkStatus();
}

absl::Status Delete(const Arguments& arguments) { return LocalFabric::Delete(arguments.name); }

template <bool kUp>
absl::Status SetUp(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto fabric, LocalFabric::Open(arguments.name));
  return fabric->SetUp(arguments.parts, kUp);
}

absl::Status Degrade(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto fabric, LocalFabric::Open(arguments.name));
  ASSIGN_OR_RETURN(const Degradation degradation,
                   ParseDegradation(arguments.rate, arguments.loss, fabric->config()));
  return fabric->Degrade(arguments.parts, degradation);
}

absl::Status Set(const Arguments& arguments) {
  if (arguments.settings.empty()) {
    return absl::InvalidArgumentError("nothing to set; give an option such as --loss 0.01");
  }
  for (const FabricSetting& setting : FabricSettings()) {
    if (!setting.live && arguments.settings.contains(setting.name)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "--%s is fixed when a fabric is made; give it to `spraynic fabric create`",
          setting.name));
    }
  }
  ASSIGN_OR_RETURN(const auto fabric, LocalFabric::Open(arguments.name));
  return fabric->EditImpairments(
      [&](FabricConfig& config) { return ApplySettings(arguments, config); });
}

// Settings that cannot change are still parsed when `only_live`, so that Set can say why not.
void AddSettingOptions(CLI::App& command, Arguments& arguments, bool only_live) {
  for (const FabricSetting& setting : FabricSettings()) {
    const auto keep = [&arguments, &setting](const std::string& value) {
      arguments.settings[setting.name] = value;
    };
    CLI::Option* option = command.add_option_function<std::string>(std::string("--") + setting.name,
                                                                   keep, setting.help);
    option->type_name(setting.placeholder);
    if (only_live && !setting.live) option->group("");
  }
}

}  // namespace

void AddFabricCommand(CLI::App& app) {
  CLI::App& fabric = *app.add_subcommand("fabric", "Make, show, break and delete local fabrics");
  fabric.require_subcommand(1);
  const auto arguments = std::make_shared<Arguments>();
  const auto add = [&](const char* verb, const char* help, auto* action) -> CLI::App& {
    CLI::App& command = *fabric.add_subcommand(verb, help);
    OnCommand(command, [arguments, action] { return action(*arguments); });
    return command;
  };
  const auto add_named = [&](const char* verb, const char* help, auto* action) -> CLI::App& {
    CLI::App& command = add(verb, help, action);
    command.add_option("NAME", arguments->name, "The fabric")->required();
    return command;
  };

  CLI::App& create = add_named("create", "Make a fabric", Create);
  create.add_option("--topology", arguments->topology, "A topology, or a TOML file")
      ->type_name("SPEC")
      ->capture_default_str();
  AddSettingOptions(create, *arguments, /*only_live=*/false);
  add("list", "List this user's fabrics", List);
  CLI::App& show = add("show", "Describe and draw a fabric, or a topology without making it", Show);
  show.add_option("NAME,--topology", arguments->name, "The fabric, or a SPEC such as fat-tree:k=8");
  show.add_flag("--json", arguments->json, "Print one JSON object");
  show.add_option("--svg", arguments->svg, "Also write a drawing")->type_name("FILE");
  add_named("delete", "Delete a fabric that nothing is attached to", Delete);
  CLI::App& degrade = add_named("degrade", "Make the links of parts slow or lossy", Degrade);
  CLI::App& harms = *degrade.add_option_group("Harm")->require_option(1, 2);
  harms.add_option("--rate", arguments->rate, "Fraction of its rate that each link keeps")
      ->type_name("F");
  harms.add_option("--loss", arguments->loss, "Fraction of frames that each link loses")
      ->type_name("P");
  for (CLI::App* command :
       {&degrade, &add_named("down", "Fail planes, switches or links", SetUp<false>),
        &add_named("up", "Repair planes, switches or links", SetUp<true>)}) {
    command
        ->add_option("PART", arguments->parts,
                     "Such as plane:2, spine:2.7, link:leaf:2.3-spine:2.7 or link:host:5-leaf:2.0")
        ->required();
  }
  AddSettingOptions(add_named("set", "Change the impairments of a running fabric", Set), *arguments,
                    /*only_live=*/true);
}

}  // namespace spraynic
