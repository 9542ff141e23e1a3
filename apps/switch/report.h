// The state of a switch at one moment, for people, for JSON and for telemetry.
#pragma once

#include <string>
#include <vector>

#include "apps/switch/record.h"

namespace spraynic::standalone {

class RunningSwitch;

struct Report {
  static Report Of(const RunningSwitch& running);

  std::string Json() const;

  Record info;
  Record counters;
  std::vector<Record> ports;
  std::vector<Record> queues;  // Those of the ports, and any other that was used. Deepest first.
};

std::vector<Record> PortSummaries(const RunningSwitch& running);
std::vector<Record> RouteRecords(const RunningSwitch& running);
Record SettingRecord(const RunningSwitch& running);

// The ports, and the counters that are not zero.
std::string StatisticsText(const Report& report);

}  // namespace spraynic::standalone
