#include "apps/spraynic/top/screen.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "apps/common/interrupt.h"
#include "apps/spraynic/top/watch.h"
#include "lib/base/clock.h"

#define NCURSES_NOMACROS
#include <curses.h>

namespace spraynic::top {
namespace {

// A signal that comes just before a wait is noticed within this.
constexpr int kLongestWaitMs = 200;
constexpr short kTroubleColor = 1;
// The devices have a summary of their planes.
constexpr std::array kOverview = {kDevices, kNetworks, kQps, kPaths, kQueues};

// The first line has the tabs, and the last the keys.
int BodyLines() { return std::max(LINES - 2, 0); }
int PageRows() { return std::max(BodyLines() - 1, 1); }

void Put(int line, std::string text, attr_t look) {
  text.resize(COLS, ' ');
  attrset(look);
  mvaddstr(line, 0, text.c_str());
}

// Returns the next free line.
int PutRows(int line, const Table& table, std::span<const Row> rows) {
  const std::vector<std::string> lines = table.Lines(rows, COLS);
  Put(line++, lines[0], A_REVERSE);
  for (size_t at = 0; at < rows.size(); ++at) {
    Put(line++, lines[at + 1], rows[at].trouble ? A_BOLD | COLOR_PAIR(kTroubleColor) : A_NORMAL);
  }
  return line;
}

bool HungUp() {
  pollfd input{.fd = STDIN_FILENO};
  return poll(&input, 1, 0) > 0;
}

}  // namespace

std::unique_ptr<Screen> Screen::Open(std::optional<size_t> view) {
  SCREEN* terminal = newterm(nullptr, stdout, stdin);
  if (terminal == nullptr) return nullptr;
  std::unique_ptr<Screen> opened(new Screen(terminal, view));
  if (tigetstr("cup") == nullptr) return nullptr;
  cbreak();
  noecho();
  keypad(stdscr, true);
  curs_set(0);
  if (start_color() == OK && use_default_colors() == OK) init_pair(kTroubleColor, COLOR_RED, -1);
  return opened;
}

Screen::~Screen() {
  endwin();
  delscreen(terminal_);
}

void Screen::Show(std::vector<Table> tables) {
  tables_ = std::move(tables);
  Draw();
}

bool Screen::AttendUntil(Nanos deadline) {
  while (interrupted == 0 && !HungUp()) {
    const Nanos left = paused_ ? kNever : deadline - MonotonicNow();
    timeout(std::clamp<Nanos>(left / kMillisecond + 1, 0, kLongestWaitMs));
    const int key = getch();
    if (key == 'q' || key == 'Q') break;
    if (key == ERR && left <= 0) return true;
    if (key == ERR) continue;
    Obey(key);
    Draw();
  }
  return false;
}

void Screen::Choose(std::optional<size_t> view) {
  view_ = view;
  sort_column_.reset();
  reversed_ = false;
  first_row_ = 0;
}

void Screen::Obey(int key) {
  // Steps round the choices 0 to count - 1, and no choice.
  const auto step = [](std::optional<size_t> choice, size_t count, bool forward) {
    const size_t next = (choice.value_or(count) + (forward ? 1 : count)) % (count + 1);
    return next == count ? std::nullopt : std::optional(next);
  };
  if (key >= '1' && std::cmp_less(key - '1', tables_.size())) return Choose(key - '1');
  switch (key) {
    case '0':
      return Choose(std::nullopt);
    case '\t':
    case KEY_RIGHT:
    case KEY_BTAB:
    case KEY_LEFT:
      return Choose(step(view_, tables_.size(), key == '\t' || key == KEY_RIGHT));
    case '>':
    case '<':
      if (view_) sort_column_ = step(sort_column_, tables_[*view_].columns.size(), key == '>');
      break;
    case 'r':
      reversed_ = !reversed_;
      break;
    case ' ':
      paused_ = !paused_;
      break;
    case KEY_DOWN:
    case KEY_UP:
      first_row_ += key == KEY_DOWN ? 1 : -1;
      break;
    case KEY_NPAGE:
    case KEY_PPAGE:
      first_row_ += key == KEY_NPAGE ? PageRows() : -PageRows();
      break;
    case KEY_HOME:
    case KEY_END:
      first_row_ = key == KEY_END && view_ ? std::ssize(tables_[*view_].rows) : 0;
      break;
    default:
      break;
  }
}

void Screen::Draw() {
  erase();
  DrawTabs();
  std::string keys = "0-6 or Tab: table";
  if (view_) {
    keys = DrawOne(tables_[*view_]);
  } else {
    DrawOverview();
  }
  Put(LINES - 1, absl::StrCat(paused_ ? "PAUSED  " : "", keys, "  Space: pause  q: quit"), A_BOLD);
  refresh();
}

void Screen::DrawTabs() const {
  const auto tab = [](const std::string& text, bool chosen) {
    attrset(chosen ? A_REVERSE : A_NORMAL);
    addnstr(text.c_str(), std::max(COLS - 1 - getcurx(stdscr), 0));
  };
  move(0, 0);
  tab(" 0 all ", !view_);
  for (size_t index = 0; index < tables_.size(); ++index) {
    tab(absl::StrCat(" ", index + 1, " ", tables_[index].name, " "), view_ == index);
  }
}

// The tables take a line each in turn, until the screen is full. Of the paths, only the ailing.
void Screen::DrawOverview() const {
  std::array<size_t, kOverview.size()> wanted{}, given{};
  for (size_t at = 0; at < kOverview.size(); ++at) {
    const std::vector<Row>& rows = tables_[kOverview[at]].rows;
    wanted[at] = kOverview[at] == kPaths ? std::ranges::count_if(rows, &Row::trouble) : rows.size();
  }
  int left = BodyLines();
  for (int round = 0; round < BodyLines(); ++round) {
    for (size_t at = 0; at < kOverview.size(); ++at) {
      const int cost = given[at] == 0 ? 2 : 1;  // With the titles.
      if (given[at] == wanted[at] || cost > left) continue;
      ++given[at];
      left -= cost;
    }
  }
  int line = 1;
  for (size_t at = 0; at < kOverview.size(); ++at) {
    const Table& table = tables_[kOverview[at]];
    if (given[at] != 0) line = PutRows(line, table, std::span(table.rows).first(given[at]));
  }
  if (line == 1) Put(line + 1, "No program has a device open.", A_NORMAL);
}

std::string Screen::DrawOne(Table table) {
  if (sort_column_) table.SortBy(*sort_column_);
  if (reversed_) std::ranges::reverse(table.rows);
  const ptrdiff_t total = std::ssize(table.rows);
  const ptrdiff_t count = std::min<ptrdiff_t>(total, PageRows());
  first_row_ = std::clamp<ptrdiff_t>(first_row_, 0, total - count);
  PutRows(1, table, std::span(table.rows).subspan(first_row_, count));
  return absl::StrCat(std::min(first_row_ + 1, total), "-", first_row_ + count, " of ", total,
                      sort_column_ ? absl::StrCat(" by ", table.columns[*sort_column_].title) : "",
                      "  < >: sort  r: reverse");
}

}  // namespace spraynic::top
