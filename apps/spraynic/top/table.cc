#include "apps/spraynic/top/table.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "apps/common/json_text.h"

namespace spraynic::top {
namespace {

using Json = nlohmann::ordered_json;

std::string Scaled(double value, double kilo, absl::string_view prefixes) {
  if (value < 9999.5) return absl::StrFormat("%.0f", value);
  size_t prefix = 0;
  value /= kilo;
  for (; value >= 999.5 && prefix + 1 < prefixes.size(); ++prefix) value /= kilo;
  return absl::StrFormat("%.*f%c", value < 99.95 ? 1 : 0, value, prefixes[prefix]);
}

std::string TextOf(const Cell& cell, Column::Unit unit) {
  if (const auto* text = std::get_if<std::string>(&cell); text != nullptr && !text->empty()) {
    std::string plain = *text;
    std::ranges::replace_if(plain, [](char c) { return !absl::ascii_isprint(c); }, '?');
    return plain;
  }
  const double* value = std::get_if<double>(&cell);
  if (value == nullptr) return "-";
  switch (unit) {
    case Column::kHex:
      return absl::StrFormat("%#x", std::llround(*value));
    case Column::kCount:
      return Scaled(*value, 1000, "kMGTPE");
    case Column::kBytes:
      return Scaled(*value, 1024, "KMGTPE");
    case Column::kTenths:
      return absl::StrFormat("%.1f", *value);
    case Column::kHundredths:
      return absl::StrFormat("%.2f", *value);
    default:
      return absl::StrFormat("%.0f", *value);
  }
}

Json JsonOf(const Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return *text;
  const double* value = std::get_if<double>(&cell);
  if (value == nullptr) return nullptr;
  return *value == std::floor(*value) ? Json(std::llround(*value)) : Json(*value);
}

// Sets to 0 the widths of the columns for which there is no room.
void Narrow(std::span<const Column> columns, size_t room, std::vector<size_t>& widths) {
  std::vector<size_t> order(columns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return std::pair(columns[index].rank, index); });
  size_t used = 0;
  for (const size_t index : order) {
    if (columns[index].rank != 0 && used + widths[index] > room) {
      widths[index] = 0;
    } else {
      used += widths[index] + 1;
    }
  }
}

// Equal rows keep their order, so that they do not jump about between updates.
void Sort(std::vector<Row>& rows, absl::FunctionRef<bool(const Row&, const Row&)> before) {
  std::list<Row> list(std::move_iterator(rows.begin()), std::move_iterator(rows.end()));
  list.sort(before);
  std::ranges::move(list, rows.begin());
}

}  // namespace

void Table::SortByInterest() {
  Sort(rows, [](const Row& a, const Row& b) {
    return std::pair(a.trouble, a.weight) > std::pair(b.trouble, b.weight);
  });
}

void Table::SortBy(size_t column) {
  const bool rising = columns[column].unit <= Column::kHex;
  Sort(rows, [&](const Row& a, const Row& b) {
    return rising ? a.cells[column] < b.cells[column] : b.cells[column] < a.cells[column];
  });
}

std::vector<std::string> Table::Lines(std::span<const Row> shown, size_t width) const {
  std::vector<std::vector<std::string>> texts(shown.size() + 1);
  std::vector<size_t> widths(columns.size());
  for (size_t line = 0; line < texts.size(); ++line) {
    for (size_t at = 0; at < columns.size(); ++at) {
      texts[line].push_back(line == 0 ? columns[at].title
                                      : TextOf(shown[line - 1].cells[at], columns[at].unit));
      widths[at] = std::max(widths[at], texts[line].back().size());
    }
  }
  Narrow(columns, width, widths);
  std::vector<std::string> lines;
  for (const std::vector<std::string>& cells : texts) {
    std::string& line = lines.emplace_back();
    for (size_t at = 0; at < columns.size(); ++at) {
      if (widths[at] == 0) continue;
      const int padded = static_cast<int>(widths[at]);
      absl::StrAppendFormat(&line, "%*s ", columns[at].unit == Column::kText ? -padded : padded,
                            cells[at]);
    }
    line.resize(std::min(line.size(), width));
    absl::StripTrailingAsciiWhitespace(&line);
  }
  return lines;
}

std::string ToJson(std::span<const Table> tables, double time) {
  Json frame = {{"time", time}};
  for (const Table& table : tables) {
    Json& list = frame[table.name] = Json::array();
    for (const Row& row : table.rows) {
      Json& object = list.emplace_back(Json::object());
      for (size_t at = 0; at < table.columns.size(); ++at) {
        object[table.columns[at].key] = JsonOf(row.cells[at]);
      }
    }
  }
  // A program's name need not be UTF-8.
  return JsonText(frame);
}

}  // namespace spraynic::top
