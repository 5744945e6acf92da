#include "inspect/text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/error.h"
#include "base/escape.h"

namespace rl::inspect {
namespace {

// One long name pushes only its own row out of line.
constexpr size_t kWidestColumn = 72;

// Three significant digits in the largest unit that leaves at least 1. The first unit has no fractions.
std::string scaled(double amount, double step, std::span<const std::string_view> units) {
  size_t unit = 0;
  for (; unit + 1 < units.size() && std::abs(amount) >= step - 0.5; ++unit) amount /= step;
  const int decimals = unit == 0 || std::abs(amount) >= 99.95 ? 0 : std::abs(amount) >= 9.995 ? 1 : 2;
  return text("{:.{}f}{}", amount, decimals, units[unit]);
}

}  // namespace

std::string human_bytes(double bytes) {
  return scaled(bytes, 1024, std::to_array<std::string_view>({" B", " KiB", " MiB", " GiB", " TiB"}));
}

std::string human_count(double count) {
  return scaled(count, 1000, std::to_array<std::string_view>({"", " k", " M", " G", " T"}));
}

std::string human_seconds(double seconds) {
  return scaled(seconds * 1e9, 1000, std::to_array<std::string_view>({" ns", " us", " ms", " s"}));
}

std::string with_commas(int64_t count) {
  std::string digits = std::to_string(count);
  const ptrdiff_t first = count < 0 ? 1 : 0;
  for (ptrdiff_t at = std::ssize(digits) - 3; at > first; at -= 3) digits.insert(at, 1, ',');
  return digits;
}

std::string counted(size_t count, std::string_view noun) {
  return text("{} {}{}", with_commas(static_cast<int64_t>(count)), noun, count == 1 ? "" : "s");
}

std::string shown_path(std::string_view path) { return std::string(path.empty() ? "(top)" : path); }

void Table::add(std::vector<std::string> cells) {
  RL_ASSERT(cells.size() == columns_.size());
  for (std::string& cell : cells) cell = escape(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::render(std::string_view indent) const {
  std::vector<std::string> headings;
  std::vector<size_t> widths;
  for (const Column& column : columns_) {
    widths.push_back(display_width(headings.emplace_back(escape(column.heading))));
    for (const auto& row : rows_) {
      const size_t width = display_width(row[widths.size() - 1]);
      if (width <= kWidestColumn) widths.back() = std::max(widths.back(), width);
    }
  }
  std::string lines;
  const auto add_line = [&](const std::vector<std::string>& cells) {
    std::string line(indent);
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], display_width(cells[i])), ' ');
      line += (columns_[i].align == Align::Left ? cells[i] + padding : padding + cells[i]) + "  ";
    }
    lines.append(line, 0, line.find_last_not_of(' ') + 1).push_back('\n');
  };
  if (!std::ranges::all_of(headings, &std::string::empty)) add_line(headings);
  std::ranges::for_each(rows_, add_line);
  return lines;
}

}  // namespace rl::inspect
