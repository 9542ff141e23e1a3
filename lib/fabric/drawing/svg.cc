// A topology as an SVG picture.
#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "lib/fabric/drawing/drawing.h"
#include "lib/fabric/drawing/rows.h"

namespace spraynic {
namespace {

class SvgDrawing {
 public:
  explicit SvgDrawing(const Cabling& cabling)
      : cabling_(cabling), hosts_(cabling.host_count()), switches_(cabling.switches().size()) {
    const std::vector<DrawnRow> rows = RowsOf(cabling);
    if (cabling.kinds()[0].is_grid) {
      PlaceOnGrid(rows[1], cabling.kinds()[0].axes);
    } else if (rows.size() == 2 && rows[1].nodes.size() > 2) {
      PlaceOnCircle(rows[1]);
    } else {
      PlaceInRows(rows);
    }
  }

  std::string Text() const {
    return absl::StrFormat(
        R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" role="img" )"
        R"(aria-label="Topology" font-family="sans-serif" font-size="13">)"
        "\n%s%s</svg>\n",
        kWidth, height_, Links(), nodes_);
  }

 private:
  static constexpr int kWidth = 1000, kMargin = 30, kRowHeight = 130, kCaptionWidth = 140;
  static constexpr size_t kMostHosts = 256, kMostInRow = 128, kMostOnCircle = 288, kMostOnSide = 8;
  static constexpr size_t kMostLabelled = 16;
  static constexpr const char* kColours[] = {"#3b7dd8", "#e08a1e", "#2f9e62", "#d1495b",
                                             "#8a63c9", "#17a2b8", "#c45aa5", "#8c8a2b"};

  struct Point {
    double x, y;
  };

  void Caption(double y, const DrawnRow& row, size_t shown) {
    std::vector<std::string> lines = {row.kind, SizeOf(row)};
    if (shown != row.nodes.size()) lines.push_back(absl::StrCat(shown, " shown"));
    for (const std::string& line : lines) {
      absl::StrAppendFormat(&nodes_, "<text x=\"%d\" y=\"%.0f\" fill=\"#777\">%s</text>\n",
                            kMargin / 2, y, line);
      y += 16;
    }
  }

  // Names have only letters, digits and `:._-`, so they need no escaping.
  void Place(LinkEnd node, Point at, double size) {
    (node.is_host ? hosts_ : switches_)[node.index] = at;
    absl::StrAppendFormat(
        &nodes_,
        R"(<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" rx="%.1f" fill="%s">)"
        "<title>%s</title></rect>\n",
        at.x - size / 2, at.y - size / 2, size, size, node.is_host ? size : size / 6,
        node.is_host ? "#777" : kColours[cabling_.switches()[node.index].plane],
        cabling_.EndName(node));
  }

  void Label(LinkEnd node, Point at) {
    absl::StrAppendFormat(&nodes_, "<text x=\"%.0f\" y=\"%.0f\" fill=\"#777\">%s</text>\n",
                          at.x + 12, at.y + 4, ShortName(cabling_, node));
  }

  void PlaceInRows(const std::vector<DrawnRow>& rows) {
    height_ = 3 * kMargin + kRowHeight * (rows.size() - 1);
    for (size_t level = 0; level < rows.size(); ++level) {
      const size_t shown = std::min(rows[level].nodes.size(), level == 0 ? kMostHosts : kMostInRow);
      const double y = height_ - 1.5 * kMargin - kRowHeight * level;
      const double pitch = (kWidth - kCaptionWidth - kMargin / 2.0) / shown;
      for (size_t i = 0; i < shown; ++i) {
        const Point at{kCaptionWidth + pitch * (i + 0.5), y};
        Place(rows[level].nodes[i], at, std::min(0.8 * pitch, 18.0));
        if (shown <= kMostLabelled) Label(rows[level].nodes[i], at);
      }
      Caption(y - 4, rows[level], shown);
    }
  }

  void PlaceOnCircle(const DrawnRow& row) {
    height_ = 700;
    const size_t shown = std::min(row.nodes.size(), kMostOnCircle);
    const double radius = height_ / 2.0 - kMargin, step = 2 * std::numbers::pi / shown;
    for (size_t i = 0; i < shown; ++i) {
      Place(
          row.nodes[i],
          {kWidth / 2.0 + radius * std::sin(step * i), height_ / 2.0 - radius * std::cos(step * i)},
          std::min(0.7 * radius * step, 18.0));
    }
    Caption(kMargin, row, shown);
    bend_towards_ = {kWidth / 2.0, height_ / 2.0};
  }

  // The last axis runs across, the middle one down, and the first into the page.
  void PlaceOnGrid(const DrawnRow& row, const std::vector<SwitchKind::Axis>& axes) {
    const auto shown = [&](int axis) { return std::min<size_t>(axes[axis].size, kMostOnSide); };
    const double columns = std::max<size_t>(shown(2), 4);
    const double pitch = (kWidth - kCaptionWidth - kMargin) / columns;
    const double drop = 0.7 * pitch;
    const Point depth{0.7 * pitch / shown(0), 0.6 * drop / shown(0)};
    height_ = 4 * kMargin + drop * (shown(1) - 1) + depth.y * (shown(0) - 1);
    for (size_t x = 0; x < shown(0); ++x) {
      for (size_t y = 0; y < shown(1); ++y) {
        for (size_t z = 0; z < shown(2); ++z) {
          Place(row.nodes[(x * axes[1].size + y) * axes[2].size + z],
                {kCaptionWidth + kMargin + pitch * z + depth.x * x,
                 2 * kMargin + drop * y + depth.y * (shown(0) - 1 - x)},
                std::min(0.6 * depth.x, 14.0));
        }
      }
    }
    Caption(kMargin, row, shown(0) * shown(1) * shown(2));
  }

  // On a grid, only a link that closes a ring is bent.
  static std::string GridStroke(Point from, Point to, bool closes_ring) {
    const double length = std::hypot(from.x - to.x, from.y - to.y);
    const double swing = closes_ring ? std::min(0.4, 40 / length) : 0;
    return Curve(from,
                 {(from.x + to.x) / 2 + swing * (to.y - from.y),
                  (from.y + to.y) / 2 - swing * (to.x - from.x)},
                 to);
  }

  static std::string Curve(Point from, Point bend, Point to) {
    return absl::StrFormat("M%.0f %.0fQ%.0f %.0f %.0f %.0f", from.x, from.y, bend.x, bend.y, to.x,
                           to.y);
  }

  // Bent where a straight line would run over other switches.
  std::string Stroke(Point from, Point to) const {
    Point bend{(from.x + to.x) / 2, (from.y + to.y) / 2};
    if (bend_towards_) {
      const double pull = std::min(0.08 + std::hypot(from.x - to.x, from.y - to.y) / 1000, 0.5);
      bend = {std::lerp(bend.x, bend_towards_->x, pull), std::lerp(bend.y, bend_towards_->y, pull)};
    } else if (from.y == to.y) {
      bend.y -= kRowHeight / 2.0;
    } else {
      return absl::StrFormat("M%.0f %.0fL%.0f %.0f", from.x, from.y, to.x, to.y);
    }
    return Curve(from, bend, to);
  }

  int ColourOf(const Cabling::Bundle& bundle) const {
    if (cabling_.plane_count() > 1) return cabling_.switches()[bundle.upper.first].plane;
    if (cabling_.kinds()[0].is_grid) return bundle.kind.optical ? 1 : 0;
    return bundle.kind.tier % std::size(kColours);
  }

  std::map<int, std::vector<std::string>> StrokesByColour() const {
    const bool on_grid = cabling_.kinds()[0].is_grid;
    std::map<int, std::vector<std::string>> strokes;
    for (const Cabling::Bundle& bundle : cabling_.bundles()) {
      const auto& lowers = bundle.kind.tier == 0 ? hosts_ : switches_;
      for (uint32_t i = 0; i < bundle.upper.count; ++i) {
        const std::optional<Point>& upper = switches_[bundle.upper.At(i)];
        for (uint32_t j = 0; upper && j < bundle.lower.count; ++j) {
          const std::optional<Point>& lower = lowers[bundle.lower.At(j)];
          if (!lower) continue;
          strokes[ColourOf(bundle)].push_back(
              on_grid ? GridStroke(*lower, *upper, bundle.upper.first < bundle.lower.first)
                      : Stroke(*lower, *upper));
        }
      }
    }
    return strokes;
  }

  std::string Links() const {
    std::string links;
    for (const auto& [colour, strokes] : StrokesByColour()) {
      const double width = std::clamp(8 / std::sqrt(strokes.size()), 0.08, 1.2);
      absl::StrAppendFormat(
          &links,
          "<path fill=\"none\" stroke=\"%s\" stroke-width=\"%.2f\" opacity=\".6\" d=\"%s\"/>\n",
          kColours[colour], width, absl::StrJoin(strokes, ""));
    }
    return links;
  }

  const Cabling& cabling_;
  std::vector<std::optional<Point>> hosts_;
  std::vector<std::optional<Point>> switches_;
  std::optional<Point> bend_towards_;
  std::string nodes_;
  int height_ = 0;
};

}  // namespace

std::string DrawAsSvg(const Cabling& cabling) { return SvgDrawing(cabling).Text(); }

}  // namespace spraynic
