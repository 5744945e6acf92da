// Reading and writing by index.
#include <algorithm>
#include <cmath>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

Term indices_in(const Call& call, size_t index) { return cast(with_an_axis(call.term(index)), DType::Int64); }

Results lower_gather(const Call& call) {
  return shaped_as_result(call,
                          gather_elements(with_an_axis(call.term(0)), call.axis(1), indices_in(call, 2)));
}

Results index_select(const Call& call) {
  return shaped_as_result(call, gather(with_an_axis(call.term(0)), call.axis(1), indices_in(call, 2)));
}

const char* reduction_named(const std::string& name) {
  if (name == "replace") return "none";
  if (name == "sum" || name == "add") return "add";
  if (name == "prod" || name == "multiply") return "mul";
  return name.ends_with("max") ? "max" : "min";
}

Results scatter(const Call& call) {
  const Term x = with_an_axis(call.operand(0));
  const Term indices = indices_in(call, 2);
  if (std::ranges::count(indices.sizes(), 0)) return call.term(0);
  Term values = with_an_axis(call.operand(3));
  for (int64_t axis = 0; axis < x.rank(); ++axis) values = slice(values, axis, 0, size(indices, axis));
  const std::string_view reduction = reduction_named(call.string(4));
  const auto combined = [&](const Term& base, const Term& updates) {
    return scatter_elements(base, call.axis(1), indices, updates, reduction.data());
  };
  if (is_integral(x.dtype()) || (reduction != "max" && reduction != "min"))
    return shaped_as_result(call, combined(x, values));
  // ONNX does not say that these keep a NaN.
  const Term nans = scatter_elements(cast(is_nan(x), x.dtype()), call.axis(1), indices,
                                     cast(is_nan(values), x.dtype()), "max");
  return shaped_as_result(call, where(nans > 0, std::nan(""), combined(x, values)));
}

// What x[indices] selects. The indices' common shape takes the place of the indexed axes if those are
// neighbours, and otherwise comes first.
struct Selection {
  explicit Selection(const Call& call) : x(call.term(0)) {
    const Terms given = call.terms(1);
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const bool is_indexed = axis < std::ssize(given) && given[axis];
      (is_indexed ? axes : others).push_back(axis);
      if (is_indexed) indices.push_back(cast(given[axis], DType::Int64));
    }
    place = axes.back() - axes[0] + 1 == std::ssize(axes) ? axes[0] : 0;
  }

  // The indexed axes, then the others.
  Sizes order() const {
    Sizes order = axes;
    order.append(others.begin(), others.end());
    return order;
  }

  // `x` in that order, with the indexed axes as one.
  Term rows() const {
    const Term ordered = permute(x, order());
    if (axes.size() == 1) return ordered;
    Terms shape = sizes(ordered, std::ssize(axes), x.rank());
    shape.insert(shape.begin(), product(sizes(ordered, 0, std::ssize(axes))));
    return reshape(ordered, shape);
  }

  Term row_numbers() const {
    if (axes.size() == 1) return indices[0];
    Term numbers = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      // Looking an index up checks its range, and counts a negative one from the end.
      const Term length = size(x, axes[i]);
      numbers = numbers * length + gather(iota(length), 0, indices[i]);
    }
    return numbers;
  }

  // Takes `count` axes at the front to their place.
  Sizes placement(int64_t count) const {
    Sizes order = axes_between(0, count + std::ssize(others));
    std::rotate(order.begin(), order.begin() + count, order.begin() + count + place);
    return order;
  }

  Term x;
  Sizes axes;
  Sizes others;
  Terms indices;
  int64_t place;
};

Sizes inverse(const Sizes& order) {
  Sizes result(order.size());
  for (int64_t position = 0; position < std::ssize(order); ++position) result[order[position]] = position;
  return result;
}

Results read_selection(const Call& call) {
  const Selection selection(call);
  if (selection.axes.size() == 1) return gather(selection.x, selection.axes[0], selection.indices[0]);
  const Term numbers = selection.row_numbers();
  return permute(gather(selection.rows(), 0, numbers), selection.placement(numbers.rank()));
}

// ScatterND would be shorter, but ONNX Runtime's threads race on an index that repeats.
Results write_selection(const Call& call) {
  const Selection selection(call);
  const Term rows = widened(selection.rows());
  const Term numbers = selection.row_numbers();
  const Term given = call.operand(2);
  const Sizes placement = selection.placement(numbers.rank());
  const Term aligned = unsqueeze(given, axes_between(0, std::ssize(placement) - given.rank()));
  Terms spread = sizes(numbers);
  Terms flat = {product(spread)};
  for (const Term& length : sizes(rows, 1, rows.rank())) {
    spread.push_back(length);
    flat.push_back(length);
  }
  const Term values = reshape(expand(permute(aligned, inverse(placement)), spread), flat);
  const Term indices = expand(with_trailing_axes(flatten(numbers), rows.rank() - 1), flat);
  const Term written = scatter_elements(rows, 0, indices, values, call.flag(3) ? "add" : "none");
  const Term ordered =
      selection.axes.size() == 1 ? written : reshape(written, sizes(permute(selection.x, selection.order())));
  return permute(ordered, inverse(selection.order()));
}

// The positions 0, 1, ..., each as many times as the argument says.
Results repeated_positions(const Call& call) {
  if (call.op->overload != "Tensor") fail("only the positions have a form in ONNX");
  const Term ends = cumulative_sum(cast(call.term(0), DType::Int64), 0);
  const Term total = sum(cast(call.term(0), DType::Int64), {0}, false);
  const Term ones = expand(cast(1, DType::Int64), sizes(ends));
  const Term steps = scatter_elements(expand(cast(0, DType::Int64), {total + 1}), 0, ends, ones, "add");
  return slice(cumulative_sum(steps, 0), 0, 0, total);
}

// Halves the range of each value's place until one is left.
Results search(const Call& call) {
  const Term wanted = widened(call.term(1));
  const bool is_batch = call.term(0).rank() > 1;
  const Term values = is_batch ? wanted : flatten(wanted);
  const int64_t axis = values.rank() - 1;
  const Term length = size(call.term(0), axis);
  const Term keys = pad(widened(call.term(0)), axis, 0, 1, 0);
  const Term trips = cast(log(cast(length + 1, DType::Float64)) / std::log(2.0), DType::Int64) + 1;
  const Terms ends = {expand(cast(0, DType::Int64), sizes(values)), expand(length, sizes(values))};
  const Term places = repeat(trips, ends, [&](const Term&, const Terms& range) {
    const Term middle = (range[0] + range[1]) / 2;
    const Term key = gather_elements(keys, axis, middle);
    const Term is_below = (call.flag(2) ? key > values : key >= values) | (range[0] == range[1]);
    return Terms{where(is_below, range[0], middle + 1), where(is_below, middle, range[1])};
  })[0];
  return is_batch ? places : reshape(places, sizes(wanted));
}

}  // namespace

void add_indexing(Lowerings& table) {
  table.add_linear("gather", 0b1, lower_gather);
  table.add_linear("index_select", 0b1, index_select);
  table.add_linear("embedding", 0b1,
                   [](const Call& c) -> Results { return gather(c.term(0), 0, c.term(1)); });
  table.add("relight::scatter", scatter);
  table.add_linear("relight::index", 0b1, read_selection);
  table.add_linear("relight::index_put", 0b101, write_selection);
  table.add("nonzero argwhere", [](const Call& c) -> Results { return permute(nonzero(c.term(0)), {1, 0}); });
  table.add("repeat_interleave", repeated_positions);
  table.add("relight::search", search);
}

}  // namespace rl::onnx
