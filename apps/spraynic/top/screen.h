// The tables on a terminal.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "apps/spraynic/top/table.h"
#include "lib/base/nanos.h"

struct screen;

namespace spraynic::top {

// The terminal is as it was once this is destroyed, and while the process is suspended.
class Screen {
 public:
  // Shows the table `view`, or else some of each. Null if the terminal cannot move its cursor.
  static std::unique_ptr<Screen> Open(std::optional<size_t> view);
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  void Show(std::vector<Table> tables);
  // Obeys keys until `deadline`, and for as long as it is paused. False if it is time to quit.
  bool AttendUntil(Nanos deadline);

 private:
  Screen(screen* terminal, std::optional<size_t> view) : terminal_(terminal), view_(view) {}

  void Obey(int key);
  void Choose(std::optional<size_t> view);
  void Draw();
  void DrawTabs() const;
  void DrawOverview() const;
  // Returns the words for the last line.
  std::string DrawOne(Table table);

  screen* terminal_;
  std::vector<Table> tables_;
  std::optional<size_t> view_;
  std::optional<size_t> sort_column_;
  bool reversed_ = false;
  bool paused_ = false;
  ptrdiff_t first_row_ = 0;
};

}  // namespace spraynic::top
