#include "daemon/format/flame_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "daemon/format/flame_graph_script.h"
#include "daemon/format/text.h"

namespace utracefs::cli {
namespace {

// In pixels. The script reads these from the document.
constexpr int kPictureWidth = 1200;
constexpr int kMargin = 10;
constexpr int kFlameWidth = kPictureWidth - 2 * kMargin;
constexpr int kRowHeight = 17;
constexpr int kHeaderHeight = 64;
constexpr int kFooterHeight = 30;
constexpr double kCharacterWidth = 7.3;
constexpr double kLabelInset = 3;
/// A narrower frame shows only after a zoom.
constexpr double kLeastWidth = 0.3;
/// Most paths of a real program take next to no time, and would be most of the file. Past this many
/// frames, those under this share of the whole are left out.
constexpr std::size_t kFewFrames = 200;
constexpr std::uint64_t kLeastShareOf = 2 * kMaxFlameFrames;

struct FlameFrame {
  CallTree::Index node = CallTree::kRoot;
  std::uint64_t start = 0;
  std::uint64_t total = 0;
  int depth = 0;
};

/// Siblings go by name, so that two pictures of one program can be compared.
std::vector<FlameFrame> lay_out(const CallTree& tree) {
  const std::vector<std::uint64_t> totals = tree.totals();
  std::vector<FlameFrame> frames(totals.size());
  frames[CallTree::kRoot].total = totals[CallTree::kRoot];
  for (CallTree::Index index = 0; index < frames.size(); ++index) {
    std::uint64_t start = frames[index].start;
    for (const auto& [name, child] : tree.nodes()[index].children) {
      frames[child] = {child, start, totals[child], frames[index].depth + 1};
      start += totals[child];
    }
  }
  // A parent is no narrower than its child and comes first, so it is never left out before it.
  std::ranges::stable_sort(frames, std::greater(), &FlameFrame::total);
  frames.resize(std::min(frames.size(), kMaxFlameFrames));
  while (frames.size() > kFewFrames && frames.back().total < frames.front().total / kLeastShareOf)
    frames.pop_back();
  return frames;
}

std::string xml_text(std::string_view bytes) {
  std::string text;
  for (const char c : displayable(bytes)) {
    if (c == '<') {
      text += "&lt;";
    } else if (c == '>') {
      text += "&gt;";
    } else if (c == '&') {
      text += "&amp;";
    } else {
      text += c;
    }
  }
  return text;
}

/// As much of the name as fits in a frame.
std::string frame_label(std::string_view name, double width) {
  std::string text = displayable(name);
  const double room = (width - 2 * kLabelInset) / kCharacterWidth;
  if (room >= static_cast<double>(text.size())) return text;
  if (room < 4) return {};
  auto size = static_cast<std::size_t>(room) - 2;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size) + "..";
}

/// A warm colour that depends on the name alone.
std::string frame_colour(std::string_view name) {
  const std::uint32_t hash = std::accumulate(
      name.begin(), name.end(), 2166136261U,
      [](std::uint32_t sum, char c) { return (sum ^ static_cast<std::uint8_t>(c)) * 16777619U; });
  return fmt::format("#{:02x}{:02x}{:02x}", 232 + (hash >> 24) % 24, 115 + (hash >> 16) % 105,
                     55 + (hash >> 8) % 45);
}

std::string frame_details(const CallTree& tree, const FlameFrame& frame, std::uint64_t whole) {
  const CallTree::Node& node = tree.nodes()[frame.node];
  const double share = percentage(frame.total, whole);
  if (tree.unit() == CallTree::Unit::kHits) {
    return fmt::format("{}, {:.2f}%", count_text(frame.total, "hit"), share);
  }
  std::string total = fmt::format("{}, {:.2f}%", duration_text(frame.total), share);
  if (frame.node == CallTree::kRoot) return total;
  return fmt::format("{}, self {}, {}", total, duration_text(node.self),
                     count_text(node.calls, "call"));
}

double in_pixels(std::uint64_t part, std::uint64_t whole) {
  return percentage(part, whole) * kFlameWidth / 100;
}

std::string frame_element(const CallTree& tree, const FlameFrame& frame, std::uint64_t whole) {
  const std::string& name = tree.nodes()[frame.node].name;
  const double width = in_pixels(frame.total, whole);
  return fmt::format(
      R"svg(<g data-frame="{} {} {}" transform="translate({:.1f} {})"{}><title>{} ({})</title>)svg"
      R"svg(<rect width="{:.1f}" height="{}" fill="{}"/><text x="{}" y="12">{}</text></g>)svg"
      "\n",
      frame.start, frame.total, frame.depth, in_pixels(frame.start, whole),
      -(frame.depth + 1) * kRowHeight, width < kLeastWidth ? R"( display="none")" : "",
      xml_text(name), frame_details(tree, frame, whole), width, kRowHeight - 1, frame_colour(name),
      kLabelInset, xml_text(frame_label(name, width)));
}

constexpr const char* kFlameOpening = R"svg(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"
 font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12"
 data-layout="{flame} {margin} {row} {header} {footer} {character} {inset} {least}">
<style>
#frames g {{ cursor: pointer }}
#frames g:hover rect {{ stroke: #000; stroke-width: .7 }}
#frames .caller {{ opacity: .55 }}
#frames .found rect {{ fill: #c58cf0 }}
</style>
<rect width="100%" height="100%" fill="#fffdf7"/>
<text x="{margin}" y="24" font-size="16">{title}</text>
<text id="note" x="{margin}" y="46" fill="#555">{note}</text>
<g id="base" transform="translate({margin} {base})">
<text id="details" y="20"></text>
<g id="frames">
)svg";

}  // namespace

std::string flame_graph(const CallTree& tree, std::string_view title) {
  const std::vector<FlameFrame> frames = lay_out(tree);
  const std::uint64_t whole = frames.front().total;
  int rows = 1;
  for (const FlameFrame& frame : frames) {
    if (in_pixels(frame.total, whole) >= kLeastWidth) rows = std::max(rows, frame.depth + 1);
  }
  const int base = kHeaderHeight + rows * kRowHeight;

  const bool is_time = tree.unit() == CallTree::Unit::kNanoseconds;
  std::string note = fmt::format("Width is {}, of {} in all. Callers are below.",
                                 is_time ? "elapsed time" : "hits",
                                 is_time ? duration_text(whole) : count_text(whole));
  if (const std::size_t hidden = tree.nodes().size() - frames.size(); hidden != 0) {
    note += fmt::format(" Left out: the narrowest {}.", count_text(hidden, "frame"));
  }

  std::string svg = fmt::format(
      fmt::runtime(kFlameOpening), fmt::arg("width", kPictureWidth),
      fmt::arg("height", base + kFooterHeight), fmt::arg("flame", kFlameWidth),
      fmt::arg("margin", kMargin), fmt::arg("row", kRowHeight), fmt::arg("header", kHeaderHeight),
      fmt::arg("footer", kFooterHeight), fmt::arg("character", kCharacterWidth),
      fmt::arg("inset", kLabelInset), fmt::arg("least", kLeastWidth), fmt::arg("base", base),
      fmt::arg("title", xml_text(frame_label(title, kFlameWidth * 0.55))), fmt::arg("note", note));
  for (const FlameFrame& frame : frames) svg += frame_element(tree, frame, whole);
  return svg + "</g>\n</g>\n<script><![CDATA[" + kFlameGraphScript + "]]></script>\n</svg>\n";
}

}  // namespace utracefs::cli
