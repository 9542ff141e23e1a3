#include "apps/switch/shell.h"

#include <functional>

#include "absl/strings/numbers.h"
#include "apps/common/interrupt.h"
#include "apps/switch/report.h"
#include "apps/switch/switch.h"
#include "lib/base/clock.h"
#include "lib/base/invalid.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"

namespace spraynic::standalone {

SwitchShell::SwitchShell(RunningSwitch& running) : running_(running), telemetry_(running) {
  const auto add_show = [this](const char* phrase, const char* help, auto text) {
    AddCommand(phrase, "", help, [text](Words) { return Print(text()); });
  };
  AddCommand("show port stats", "[PORT]", "Traffic and drops since they were cleared",
             std::bind_front(&SwitchShell::ShowStatistics, this));
  AddCommand("clear port stats", "[all]", "Set all counters to zero", [this](Words operands) {
    if (!operands.empty() && operands[0] != "all")
      return Unexpected(operands[0], "clear port stats");
    running_.ClearCounters();
    return absl::OkStatus();
  });
  add_show("show ports", "Device, MAC address, MTU and place of each port",
           [this] { return AsTable(PortSummaries(running_)); });
  add_show("show queues", "Depth and limit of each queue, in bytes",
           [this] { return AsTable(Report::Of(running_).queues); });
  add_show("show routes", "Routes and SIDs", [this] { return AsTable(RouteRecords(running_)); });
  add_show("show config", "The settings, and what is down",
           [this] { return AsList(SettingRecord(running_)); });
  add_show("show json", "Counters, ports and queues as one line of JSON",
           [this] { return Report::Of(running_).Json(); });
  AddCommand("down", "PART...", "Fail ports, or a topology's planes, switches and links",
             std::bind_front(&SwitchShell::SetUp, this, false));
  AddCommand("up", "PART...", "Repair them", std::bind_front(&SwitchShell::SetUp, this, true));
  AddCommand("set", "NAME VALUE", "Change an impairment", std::bind_front(&SwitchShell::Set, this));
  AddCommand("wait", "SECONDS", "Forward for that long before the next command",
             std::bind_front(&SwitchShell::Wait, this));
  AddCommonCommands("Stop the switch");
  for (const FabricSetting& setting : FabricSettings()) {
    if (setting.live) AddSetting(setting.name, setting.help);
  }
  for (const PortLayout& port : running.layout().ports) {
    for (const char* start : {"down port:", "up port:", "show port stats "}) {
      AddCompletion(start + port.config.name);
    }
  }
}

absl::Status SwitchShell::Advance() {
  telemetry_.Answer();
  return running_.Run();
}

absl::Status SwitchShell::ShowStatistics(Words operands) const {
  if (operands.size() > 1) return Unexpected(operands[1], "show port stats");
  const Report report = Report::Of(running_);
  if (operands.empty() || operands[0] == "all") return Print(StatisticsText(report));
  ASSIGN_OR_RETURN(const size_t port, running_.layout().FindPort(operands[0]));
  return Print(AsList(report.ports[port]));
}

absl::Status SwitchShell::Set(Words operands) {
  if (operands.size() != 2) return Invalid("usage: set NAME VALUE, such as `set loss 1%`");
  return running_.SetImpairment(operands[0], operands[1]);
}

absl::Status SwitchShell::SetUp(bool up, Words parts) {
  if (parts.empty()) return Invalid("name a part, such as port:0");
  return running_.SetUp(parts, up);
}

absl::Status SwitchShell::Wait(Words operands) {
  constexpr double kMostSeconds = 1e6;
  double seconds = 0;
  if (operands.size() != 1 || !absl::SimpleAtod(operands[0], &seconds) ||
      !(seconds >= 0 && seconds <= kMostSeconds)) {
    return Invalid("usage: wait SECONDS, from 0 to 1000000");
  }
  const Nanos deadline = MonotonicNow() + static_cast<Nanos>(seconds * kSecond);
  while (interrupted == 0 && MonotonicNow() < deadline) RETURN_IF_ERROR(Advance());
  return absl::OkStatus();
}

}  // namespace spraynic::standalone
