// What the benchmark is made of: measures, the rows that compare them, and groups of rows.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spraynic::bench {

struct Unit {
  std::string_view name;
  bool is_cost;  // Less is better.

  bool operator==(const Unit&) const = default;
};

inline constexpr Unit kGbps{"Gb/s", false}, kMillionsPerSecond{"M/s", false}, kMpps{"Mpps", false};
inline constexpr Unit kMicroseconds{"µs", true}, kMilliseconds{"ms", true}, kSeconds{"s", true};
inline constexpr Unit kMegabytes{"MB", true}, kPercentOfCore{"% of a core", true};

struct Measure {
  std::string what;
  Unit unit;
  std::function<double()> run;  // One short run. Throws std::runtime_error if a program fails.
};

// A target is the least that a speed may be, or the most that a cost may be.
struct Yardstick {
  Measure measure;
  std::optional<double> target;  // For ours divided by this one.
};

// How a cell of the cross product differs from a neighbour.
struct Step {
  std::string what;
  std::string from;   // The neighbour's full name.
  double growth = 1;  // Of the messages' size.
};

struct Row {
  std::string name;  // Within its group.
  Measure ours;
  std::vector<Yardstick> yardsticks;
  std::optional<double> target;  // For our figure itself, in a row that has no yardstick.
  double position = 0;           // Along the group's axis.
  std::vector<Step> steps;
};

enum class Axis : uint8_t {
  kNone,   // The rows are unrelated.
  kSteps,  // Each row is the neighbour of the next.
  kSizes,  // Likewise, and positions are message sizes. Figures are in Gb/s, or µs for a message.
};

enum class Plot : uint8_t { kNone, kSize, kLoss, kQps };

struct Group {
  std::string name;
  std::vector<Row> rows;
  Axis axis = Axis::kNone;
  Plot plot = Plot::kNone;
  std::string legend;
};

std::vector<Group> TargetGroups();
std::vector<Group> GridGroups();
std::vector<Group> CrossGroups();
std::vector<Group> OtherGroups();
std::vector<Group> SimulatorGroups();

}  // namespace spraynic::bench
