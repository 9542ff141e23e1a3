// Named values, and how they are laid out for people.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace spraynic::standalone {

using Field = std::pair<std::string, std::variant<uint64_t, std::string>>;
using Record = std::vector<Field>;

// One row for each record, under the names of its fields.
std::string AsTable(const std::vector<Record>& records);
// One line for each field.
std::string AsList(const Record& record);

}  // namespace spraynic::standalone
