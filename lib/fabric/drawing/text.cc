// A topology in a few lines of ASCII.
#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "lib/fabric/drawing/drawing.h"
#include "lib/fabric/drawing/rows.h"

namespace spraynic {
namespace {

struct LinkTally {
  std::string Text() const {
    std::string text = Counted(count, "link", "links");
    if (speeds == std::set<int>{1}) return text;
    return absl::StrCat(text, " at ", absl::StrJoin(speeds, "x or "), "x");
  }

  uint32_t count = 0;
  std::set<int> speeds;
};

// By the rows of their upper and lower ends.
using LinkTallies = std::map<std::pair<size_t, size_t>, LinkTally>;

LinkTallies TallyLinks(const Cabling& cabling) {
  const auto row_of = [&](const NodeRange& end) { return cabling.switches()[end.first].tier + 1; };
  LinkTallies tallies;
  for (const Cabling::Bundle& bundle : cabling.bundles()) {
    LinkTally& tally =
        tallies[{row_of(bundle.upper), bundle.kind.tier == 0 ? 0 : row_of(bundle.lower)}];
    tally.count += bundle.link_count();
    tally.speeds.insert(bundle.kind.speed);
  }
  return tallies;
}

constexpr size_t kTextCells = 5;  // The last but one stands for all that are left out.

std::vector<std::string> CellsOf(const Cabling& cabling, const DrawnRow& row) {
  std::vector<std::string> cells;
  const size_t count = row.nodes.size();
  for (size_t i = 0; i < std::min(count, kTextCells); ++i) {
    const std::string number = ShortName(cabling, row.nodes[i + 1 == kTextCells ? count - 1 : i]);
    cells.push_back(row.nodes[0].is_host ? "(" + number + ")" : "[" + number + "]");
  }
  if (count > kTextCells) cells[kTextCells - 2] = "...";
  return cells;
}

std::string TextLine(const std::string& label, const std::vector<std::string>& cells, size_t width,
                     char joiner, const std::string& note) {
  std::string middle;
  for (size_t i = 0; i < cells.size(); ++i) {
    const size_t spare = width - cells[i].size();
    middle.append(spare / 2, i == 0 ? ' ' : joiner).append(cells[i]);
    middle.append(spare - spare / 2, i + 1 == cells.size() ? ' ' : joiner);
  }
  return absl::StrFormat("  %-7s%-*s  %s\n", label, static_cast<int>(kTextCells * width), middle,
                         note);
}

}  // namespace

std::string DrawAsText(const Cabling& cabling) {
  const std::vector<DrawnRow> rows = RowsOf(cabling);
  const LinkTallies tallies = TallyLinks(cabling);
  size_t width = 7;
  for (const DrawnRow& row : rows) {
    for (const std::string& cell : CellsOf(cabling, row)) width = std::max(width, cell.size() + 2);
  }
  std::string text;
  for (size_t level = rows.size(); level-- > 0;) {
    const std::vector<std::string> cells = CellsOf(cabling, rows[level]);
    std::string note = SizeOf(rows[level]);
    const auto within = tallies.find({level, level});
    if (within != tallies.end()) absl::StrAppend(&note, ", joined by ", within->second.Text());
    text += TextLine(rows[level].kind, cells, width, within != tallies.end() ? '=' : ' ', note);
    if (level == 0 || (level == 1 && cabling.hosts().in_switches)) break;

    std::vector<std::string> notes;
    for (size_t below = level; below-- > 0;) {
      const auto tally = tallies.find({level, below});
      if (tally == tallies.end()) continue;
      const bool is_plain = below + 1 == level && (below == 0 || !tallies.contains({level, 0}));
      notes.push_back(tally->second.Text() + (is_plain ? "" : " to " + rows[below].kind));
    }
    const std::vector<std::string> fans(cells.size(), "/|\\");
    text += TextLine("", fans, width, ' ', absl::StrJoin(notes, ", "));
  }
  return text;
}

}  // namespace spraynic
