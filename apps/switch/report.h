// The state of a switch at one moment, for people, for JSON and for telemetry.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace spraynic::standalone {

class RunningSwitch;

using Field = std::pair<std::string, std::variant<uint64_t, std::string>>;
using Record = std::vector<Field>;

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

// One row for each record, under the names of its fields.
std::string AsTable(const std::vector<Record>& records);
// One line for each field.
std::string AsList(const Record& record);
// The ports, and the counters that are not zero.
std::string StatisticsText(const Report& report);

}  // namespace spraynic::standalone
