#include "ir/blame.h"

#include <algorithm>

#include "base/escape.h"
#include "ir/author.h"

namespace rl::ir {
namespace {

using OperandShape = std::vector<int64_t>;

// The shapes and the place take the other three lines.
constexpr size_t kMostCauseLines = 3;
constexpr size_t kLongestCauseLine = 400;
constexpr size_t kMostShapes = 8;

// The name that leads an error. What stands for Python's own syntax needs none.
std::string subject_of(Symbol kind) {
  const bool is_syntax = kind.str().starts_with("prim::") || kind.unqualified().starts_with("__");
  return is_syntax ? "" : text("{}: ", kind.unqualified());
}

std::vector<OperandShape> shapes_of(std::span<const Value> operands) {
  std::vector<OperandShape> shapes;
  const auto add = [&](const Value& value) {
    if (value.is_tensor()) shapes.emplace_back(value.tensor().sizes().begin(), value.tensor().sizes().end());
  };
  for (const Value& operand : operands) {
    add(operand);
    if (operand.is_sequence()) std::ranges::for_each(operand.items(), add);
  }
  return shapes;
}

std::string shape_text(const OperandShape& shape) {
  return text("[{}]", join(shape, ", ", [](int64_t size) { return std::to_string(size); }));
}

std::string first_lines(std::string_view cause) {
  std::string lines;
  for (size_t count = 1;; ++count) {
    const size_t end = cause.find('\n');
    lines += shorten(cause.substr(0, end), kLongestCauseLine);
    if (end == std::string_view::npos || end + 1 == cause.size()) return lines;
    if (count == kMostCauseLines) return lines + " ...";
    lines += '\n';
    cause.remove_prefix(end + 1);
  }
}

// Empty if the cause speaks of the shapes itself.
std::string operands_line(std::span<const OperandShape> shapes, std::string_view cause) {
  const std::span<const OperandShape> shown = shapes.first(std::min(shapes.size(), kMostShapes));
  const auto is_named = [&](const OperandShape& shape) {
    return cause.find(shape_text(shape)) != cause.npos;
  };
  if (shown.empty() || std::ranges::any_of(shown, is_named)) return {};
  const std::string more =
      shown.size() < shapes.size() ? text(" and {} more", shapes.size() - shown.size()) : "";
  return text("\n  on {} {}{}", shapes.size() > 1 ? "shapes" : "shape", join(shown, ", ", shape_text), more);
}

}  // namespace

void blame(Error& error, const Node& node, std::span<const Value> operands) {
  if (error.fault()) return;
  const SourceRange range = authors_range(node.origin);
  Fault fault{.cause = error.what(),
              .operator_name = to_string(node.kind),
              .shapes = shapes_of(operands),
              .scope = node.origin.scope(),
              .source = range.location(),
              .source_line = range.line_text()};
  // Code that does not compile, or an operator that is missing, has said where already.
  std::string message = fault.cause;
  if (!error.located()) {
    const std::string cause = first_lines(fault.cause);
    const std::string place = node.origin.place();
    message = subject_of(node.kind) + cause + operands_line(fault.shapes, cause) +
              (place.empty() ? "" : "\n") + place;
  }
  error.explain(std::move(message), std::move(fault));
}

}  // namespace rl::ir
