#include "lib/fabric/drawing/rows.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace spraynic {

std::vector<DrawnRow> RowsOf(const Cabling& cabling) {
  std::vector<DrawnRow> rows = {{"host"}};
  for (uint32_t host = 0; host < cabling.host_count(); ++host)
    rows[0].nodes.push_back({host, true});
  for (const SwitchKind& kind : cabling.kinds()) {
    for (uint32_t index = kind.first; index < kind.first + kind.count; ++index) {
      const size_t row = cabling.switches()[index].tier + 1;
      rows.resize(std::max(rows.size(), row + 1));
      rows[row].kind = kind.name;
      rows[row].nodes.push_back({index});
    }
  }
  return rows;
}

std::string Counted(size_t count, const char* one, const char* many) {
  return absl::StrCat(count, " ", count == 1 ? one : many);
}

std::string SizeOf(const DrawnRow& row) {
  return row.nodes[0].is_host ? Counted(row.nodes.size(), "host", "hosts")
                              : Counted(row.nodes.size(), "switch", "switches");
}

std::string ShortName(const Cabling& cabling, LinkEnd node) {
  const std::string name = cabling.EndName(node);
  return name.substr(name.find(':') + 1);
}

}  // namespace spraynic
