// Rows of figures, which become lines of any width, or JSON.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace spraynic::top {

// Empty where there is no such figure.
using Cell = std::variant<std::monostate, double, std::string>;

struct Column {
  // Counts and bytes are rounded in text, to such as 12.3k and 512K.
  enum Unit : uint8_t { kText, kWhole, kHex, kCount, kBytes, kTenths, kHundredths };

  const char* key;
  const char* title;
  Unit unit = kText;
  int rank = 0;  // The highest is the first to be left out of a narrow screen.
};

struct Row {
  std::vector<Cell> cells;
  bool trouble = false;
  double weight = 0;  // How busy it is.
};

struct Table {
  // Those in trouble come first, and then the busiest.
  void SortByInterest();
  // Figures fall, and text and names rise.
  void SortBy(size_t column);

  // The titles, and then a line for each of `shown`, in at most `width` printable ASCII characters.
  std::vector<std::string> Lines(std::span<const Row> shown, size_t width) const;

  const char* name;
  std::span<const Column> columns;
  std::vector<Row> rows;
};

// One object on one line, which has `time` and an array for each table.
std::string ToJson(std::span<const Table> tables, double time);

}  // namespace spraynic::top
