#include "apps/switch/record.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace spraynic::standalone {
namespace {

std::string TextOf(const Field& field) {
  return std::visit([](const auto& value) { return absl::StrCat(value); }, field.second);
}

}  // namespace

std::string AsTable(const std::vector<Record>& records) {
  if (records.empty()) return "none\n";
  std::vector<std::string> lines(records.size() + 1);
  for (size_t column = 0; column < records[0].size(); ++column) {
    std::vector<std::string> cells = {records[0][column].first};
    for (const Record& record : records) cells.push_back(TextOf(record[column]));
    const int width = std::ranges::max(cells, {}, &std::string::size).size();
    const bool number = std::holds_alternative<uint64_t>(records[0][column].second);
    for (size_t row = 0; row < lines.size(); ++row) {
      absl::StrAppendFormat(&lines[row], "%*s  ", number ? width : -width, cells[row]);
    }
  }
  for (std::string& line : lines) absl::StripTrailingAsciiWhitespace(&line);
  return absl::StrJoin(lines, "\n") + "\n";
}

std::string AsList(const Record& record) {
  std::string text;
  for (const Field& field : record)
    absl::StrAppendFormat(&text, "%-20s %s\n", field.first, TextOf(field));
  return text;
}

}  // namespace spraynic::standalone
