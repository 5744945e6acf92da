// Operators that rearrange, join, repeat or pad.
#include <algorithm>

#include "export/onnx/families/families.h"
#include "ops/rules.h"

namespace rl::onnx {
namespace {

// Sizes that are the same in every call need no arithmetic.
Terms sizes_of_result(const Call& call, size_t index) {
  Terms wanted = call.terms(index);
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (call.result.sizes[axis] != kUnknown) wanted[axis] = call.result.sizes[axis];
  }
  return wanted;
}

Results lower_reshape(const Call& call) {
  const Sizes& known = call.result.sizes;
  if (std::ranges::count(known, kUnknown) == 1 && std::ranges::count(known, 0) == 0)
    return reshape(call.term(0), {known.begin(), known.end()});
  return reshape(call.term(0), sizes_of_result(call, 1));
}

Results lower_expand(const Call& call) {
  const Term x = call.converted(0);
  Terms wanted = sizes_of_result(call, 1);
  // PyTorch keeps an axis for -1, and ONNX for 1.
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    const auto known = wanted[axis].integer();
    if (!known) wanted[axis] = abs(wanted[axis]);
    if (known == -1) wanted[axis] = size(x, x.rank() + axis - wanted.size());
  }
  return expand(x, wanted);
}

Results lower_permute(const Call& call) {
  Sizes order = call.integers(1);
  for (int64_t& axis : order) axis = ops::wrap_axis(axis, std::ssize(order));
  return permute(call.term(0), order);
}

Results transpose(const Call& call) {
  Sizes order = axes_between(0, call.term(0).rank());
  if (!order.empty()) std::swap(order[call.axis(1)], order[call.axis(2)]);
  return permute(call.term(0), order);
}

// The axis and its bounds start at argument `first`.
Term sliced(const Call& call, const Term& x, int64_t axis, size_t first) {
  return slice(x, axis, call.has(first + 1) ? call.term(first + 1) : 0,
               call.has(first + 2) ? call.term(first + 2) : INT64_MAX, call.term(first + 3));
}

Results diagonal(const Call& call) {
  const Term x = call.term(0);
  const int64_t rank = x.rank();
  const int64_t first = call.axis(2);
  const int64_t second = call.axis(3);
  const Term matrices = move_axis(move_axis(x, first, rank - 1), second - (second > first), rank - 1);
  const Term row = maximum(-call.term(1), 0);
  const Term column = maximum(call.term(1), 0);
  const Term width = size(x, second);
  const Term length = maximum(minimum(size(x, first) - row, width - column), 0);
  Terms flat = sizes(matrices, 0, rank - 2);
  flat.push_back(size(x, first) * width);
  return gather(reshape(matrices, flat), rank - 2, iota(length) * (width + 1) + (row * width + column));
}

Results unfold(const Call& call) {
  const Term x = with_an_axis(call.term(0));
  const int64_t axis = call.axis(1);
  if (call.term(0).rank() == 0) return slice(x, 0, 0, call.term(2));
  const Term count = (size(x, axis) - call.term(2)) / call.term(3) + 1;
  return move_axis(gather(x, axis, iota(count, 1) * call.term(3) + iota(call.term(2))), axis + 1, x.rank());
}

Term join(const Call& call, bool stacks) {
  const int64_t rank = std::ssize(call.result.sizes);
  const int64_t axis = call.axis(1, rank);
  if (call[0].kind == Argument::Kind::RunTimeList)
    return node("ConcatFromSequence", {call[0].term}, rank, {{"axis", axis}, {"new_axis", int64_t{stacks}}});
  Terms parts;
  for (const Term& part : call.terms(0)) {
    // A tensor of shape [0] may be joined to anything.
    if (stacks || part.rank() == rank) parts.push_back(cast(part, call.result.dtype));
  }
  return stacks ? stack(parts, axis) : concatenate(parts, axis);
}

Results tile(const Call& call) {
  const Terms counts = call.terms(1);
  const Term x = call.term(0);
  if (counts.empty()) return x;
  const Term source =
      unsqueeze(x.dtype() == DType::Bool ? x : widened(x), axes_between(0, std::ssize(counts) - x.rank()));
  return node("Tile", {source, vector_of(counts)}, source.rank());
}

Results flip(const Call& call) {
  Term x = call.term(0);
  for (const int64_t axis : call.axes(1)) {
    // A backward slice of an empty axis is not defined.
    const bool has_elements = x.sizes()[axis] > 0;
    x = has_elements ? slice(x, axis, -1, INT64_MIN, -1)
                     : gather(x, axis, size(x, axis) - 1 - iota(size(x, axis)));
  }
  return x;
}

Term triangle(const Call& call, bool upper) {
  const Term x = call.term(0);
  const Term source =
      is_floating(x.dtype()) ? widened(x) : cast(x, x.dtype() == DType::Bool ? x.dtype() : DType::Int64);
  return apply("Trilu", {source, call.term(1)}, {{"upper", int64_t{upper}}});
}

// ONNX's order: all amounts before, then all after.
Terms pad_amounts(const Call& call) {
  const int64_t rank = call.term(0).rank();
  const Terms given = call.terms(1);
  Terms amounts(2 * rank, 0);
  for (size_t i = 0; i < given.size(); ++i) amounts[rank - 1 - i / 2 + (i % 2) * rank] = given[i];
  return amounts;
}

Results pad_with_constant(const Call& call) {
  const Term x = call.operand(0);
  if (x.rank() == 0) return x;
  return node("Pad", {x, vector_of(pad_amounts(call)), call.operand(2)}, x.rank());
}

Term padded_places(const std::string& mode, const Term& length, const Term& before, const Term& after) {
  const Term straight = iota(before + length + after) - before;
  const Term last = length - 1;
  if (mode == "replicate") return clamp(straight, 0, last);
  if (mode == "reflect") return last - abs(last - abs(straight));
  const Term first_kept = maximum(-before, 0);
  return first_kept + floor_remainder(straight - first_kept, length - first_kept + minimum(after, 0));
}

Results pad_from_inside(const Call& call) {
  Term x = call.operand(0);
  const std::string& mode = call.string(2);
  const Terms amounts = pad_amounts(call);
  // ONNX crops before it pads, and PyTorch after.
  const bool only_adds =
      std::ranges::all_of(amounts, [](const Term& amount) { return amount.integer() >= 0; });
  if (only_adds && mode != "circular")
    return node("Pad", {x, vector_of(amounts)}, x.rank(), {{"mode", mode == "reflect" ? "reflect" : "edge"}});
  for (int64_t axis = x.rank() - std::ssize(call[1].items) / 2; axis < x.rank(); ++axis)
    x = gather(x, axis, padded_places(mode, size(x, axis), amounts[axis], amounts[x.rank() + axis]));
  return x;
}

// `x`, with `values` at the distinct `places` along the axis.
Term overwritten(const Term& x, int64_t axis, const Term& places, const Term& values) {
  const Term indices = expand(with_trailing_axes(places, x.rank() - 1 - axis), sizes(values));
  return scatter_elements(x, axis, indices, values);
}

Results slice_scatter(const Call& call) {
  const Term x = call.term(0);
  const int64_t axis = call.axis(2);
  const Term values = call.converted(1);
  if (call.term(5).integer() != 1)
    return overwritten(x, axis, sliced(call, iota(size(x, axis)), 0, 2), values);
  const Term head = slice(x, axis, 0, call.has(3) ? call.term(3) : 0);
  return concatenate({head, values, slice(x, axis, size(head, axis) + size(values, axis), INT64_MAX)}, axis);
}

Results select_scatter(const Call& call) {
  const int64_t axis = call.axis(2);
  return overwritten(call.term(0), axis, unsqueeze(call.term(3), {0}), unsqueeze(call.converted(1), {axis}));
}

}  // namespace

void add_views(Lowerings& table) {
  table.add_linear("alias detach clone _to_copy NumToTensor", 0b1,
                   [](const Call& c) -> Results { return c.term(0); });
  table.add_linear("reshape view", 0b1, lower_reshape);
  table.add_linear("expand relight::materialize", 0b1, lower_expand);
  table.add_linear("permute", 0b1, lower_permute);
  table.add_linear("transpose", 0b1, transpose);
  table.add_linear("slice", 0b1, [](const Call& c) -> Results { return sliced(c, c.term(0), c.axis(1), 1); });
  table.add_linear("select", 0b1,
                   [](const Call& c) -> Results { return gather(c.term(0), c.axis(1), c.term(2)); });
  table.add_linear("squeeze", 0b1, [](const Call& c) -> Results { return squeeze(c.term(0), c.axes(1)); });
  table.add_linear("unsqueeze", 0b1, [](const Call& c) -> Results {
    return unsqueeze(c.term(0), {c.axis(1, c.term(0).rank() + 1)});
  });
  table.add_linear("diagonal", 0b1, diagonal);
  table.add_linear("unfold", 0b1, unfold);
  table.add_linear("cat concat concatenate", 0b1, [](const Call& c) -> Results { return join(c, false); });
  table.add_linear("stack", 0b1, [](const Call& c) -> Results { return join(c, true); });
  table.add_linear("repeat", 0b1, tile);
  table.add_linear("flip", 0b1, flip);
  table.add_linear("tril", 0b1, [](const Call& c) -> Results { return triangle(c, false); });
  table.add_linear("triu", 0b1, [](const Call& c) -> Results { return triangle(c, true); });
  table.add_linear("constant_pad_nd", 0b101, pad_with_constant);
  table.add_linear("relight::pad_from_inside", 0b1, pad_from_inside);
  table.add_linear("slice_scatter", 0b11, slice_scatter);
  table.add_linear("select_scatter", 0b11, select_scatter);
  table.add_linear("relight::as_determinant relight::as_pseudo_inverse relight::as_cholesky_solution", 0b111,
                   [](const Call& c) -> Results { return c.term(0); });
  table.add_linear("relight::checked", 0b1, [](const Call& c) -> Results {
    return after(c.term(0), checked_zero(cast(c.term(1), DType::Bool)));
  });
}

}  // namespace rl::onnx
