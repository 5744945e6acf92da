// Reductions, scans and sorts.
#include <algorithm>
#include <cmath>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

// The overloads differ in where their settings are, but not in their names.
struct Reduction {
  explicit Reduction(const Call& call, bool empty_means_all = true) {
    const size_t dim = call.find("dim");
    const size_t keepdim = call.find("keepdim");
    if (call.has(dim)) axes = call.axes(dim);
    if (!call.has(dim) || (axes.empty() && empty_means_all)) axes = axes_between(0, call.term(0).rank());
    keep = call.has(keepdim) && call.flag(keepdim);
  }

  Term count(const Term& x) const {
    Terms lengths;
    for (const int64_t axis : axes) lengths.push_back(size(x, axis));
    return product(lengths);
  }

  // The mean of no elements is NaN, which ReduceMean does not promise.
  Term mean(const Term& x, bool keeps) const {
    if (count(x).integer() > 0) return reduce("ReduceMean", x, axes, keeps);
    return sum(x, axes, keeps) / cast(count(x), x.dtype());
  }

  // Nor do ReduceMax and ReduceMin promise to keep a NaN.
  Term extreme(const Term& x, bool highest) const {
    const Term plain = reduce(highest ? "ReduceMax" : "ReduceMin", x, axes, keep);
    return is_integral(x.dtype()) ? plain : where(any(is_nan(x), axes, keep), std::nan(""), plain);
  }

  Sizes axes;
  bool keep;
};

// Each trip doubles the number of factors in every element.
Term cumulative_product(const Call& call, const Term& x, int64_t axis) {
  if (call.opset >= 26) return apply("CumProd", {x, axis});
  const Term length = size(x, axis);
  const Term trips = cast(log(cast(length + 1, DType::Float64)) / std::log(2.0), DType::Int64) + 1;
  return repeat(trips, {x, cast(1, DType::Int64)}, [&](const Term&, const Terms& state) {
    return Terms{state[0] * slice(pad(state[0], axis, state[1], 0, 1), axis, 0, length), state[1] * 2};
  })[0];
}

Results lower_product(const Call& call) {
  const Reduction reduction(call);
  Term x = call.operand(0);
  if (is_floating(x.dtype())) return reduce("ReduceProd", x, reduction.axes, reduction.keep);
  // ONNX Runtime's ReduceProd multiplies integers in float64.
  for (const int64_t axis : reduction.axes)
    x = gather(cumulative_product(call, pad(x, axis, 1, 0, 1), axis), axis, vector_of(Sizes{-1}));
  return reduction.keep ? x : squeeze(x, reduction.axes);
}

Term test(const Call& call, const Term& flags) {
  const Reduction reduction(call, /*empty_means_all=*/false);
  return any(flags, reduction.axes, reduction.keep);
}

Term variance(const Call& call) {
  const Reduction reduction(call);
  const Term x = call.operand(0);
  const size_t setting = std::min(call.find("unbiased"), call.find("correction"));
  const Term correction = call.has(setting) ? cast(call.term(setting), x.dtype()) : 1;
  const Term deviations = x - reduction.mean(x, true);
  const Term freedom = maximum(cast(reduction.count(x), x.dtype()) - correction, 0);
  return sum(deviations * deviations, reduction.axes, reduction.keep) / freedom;
}

Results norm(const Call& call) {
  const Reduction reduction(call);
  const size_t setting = std::min(call.find("p"), call.find("ord"));
  const double order = call.has(setting) ? call.real(setting) : 2;
  const Term real = call.operand(0);
  const Term x = call[0].imaginary ? hypot(real, cast(call[0].imaginary, real.dtype())) : real;
  const auto total = [&](const Term& terms) { return sum(terms, reduction.axes, reduction.keep); };
  if (order == 2 && x.rank() > 0) return reduce("ReduceL2", x, reduction.axes, reduction.keep);
  if (order == 1) return total(abs(x));
  if (order == 0) return total(cast(x != 0, x.dtype()));
  if (std::isinf(order)) return reduction.extreme(abs(x), order > 0);
  return binary("Pow", total(binary("Pow", abs(x), order)), 1 / order);
}

// The values and the places along `dim`, or in all elements.
Terms extremes_and_places(const Call& call, bool highest) {
  const Term given = widened(call.term(0));
  const bool is_along = call.has(1) && given.rank() > 0;
  const Term x = is_along ? given : flatten(given);
  const int64_t axis = is_along ? call.axis(1) : 0;
  const Term places = place_of_extreme(x, axis, highest);
  Terms both = {gather_elements(x, axis, places), places};
  for (Term& part : both) {
    if (!is_along) part = reshape(part, Terms(call.result.sizes.size(), 1));
    if (is_along && !call.flag(2)) part = squeeze(part, {axis});
  }
  return both;
}

// Of all elements, along an axis, of two tensors or numbers, or of a list of numbers.
template <bool kHighest>
Results max_or_min(const Call& call) {
  const char* type = kHighest ? "Max" : "Min";
  if (call.size() == 2) {
    const Term a = call.operand(0);
    const Term b = call.operand(1);
    // Of two plain numbers, the second wins against a NaN.
    const bool are_plain_floats = call[0].kind == Argument::Kind::Number && is_floating(a.dtype());
    return are_plain_floats ? where(kHighest ? a > b : a < b, a, b) : binary(type, a, b);
  }
  if (call.size() == 3) return extremes_and_places(call, kHighest);
  if (call[0].kind == Argument::Kind::Tensor) return Reduction(call).extreme(call.operand(0), kHighest);
  const Term numbers = call[0].term ? call[0].term : stack(call.terms(0), 0);
  return reduce(std::string("Reduce") + type, widened(numbers), {0}, false);
}

// ONNX promises that equal elements keep their order, but says nothing of NaN, which belongs above
// infinity. A stable sort by a second key, which only tells those two apart, puts it there.
Term ranking(const Term& x, int64_t axis, const Term& count, bool descending) {
  const auto first_places = [&](const Term& keys, const Term& wanted) {
    const Sizes sizes = unknown_sizes(x.rank());
    const Expression top{
        "TopK", {keys, unsqueeze(wanted, {0})}, {{"axis", axis}, {"largest", int64_t{descending}}}};
    return results_of(top, {{keys.dtype(), sizes}, {DType::Int64, sizes}})[1];
  };
  if (is_integral(x.dtype())) return first_places(x, count);
  // float64 has room for NaN and the infinities beyond every float32.
  constexpr double kBeyondFloat32 = 1e300;
  if (x.dtype() == DType::Float32)
    return first_places(where(is_nan(x), HUGE_VAL, minimum(cast(x, DType::Float64), kBeyondFloat32)), count);
  const Term by_nan = first_places(cast(is_nan(x), DType::Int32), size(x, axis));
  const Term keys = gather_elements(where(is_nan(x), HUGE_VAL, x), axis, by_nan);
  return gather_elements(by_nan, axis, first_places(keys, count));
}

Results sorted_part(const Call& call, const Term& count, bool descending) {
  const Term x = with_an_axis(widened(call.term(0)));
  const int64_t axis = call.axis(call.find("dim"));
  const Term places = ranking(x, axis, count ? count : size(x, axis), descending);
  return {shaped_as_result(call, gather_elements(x, axis, places)), shaped_as_result(call, places)};
}

void add_totals(Lowerings& table) {
  table.add_linear("sum", 0b1, [](const Call& c) -> Results {
    if (c[0].kind != Argument::Kind::Tensor)
      return sum(cast(c[0].term ? c[0].term : stack(c.terms(0), 0), c.result.dtype), {0}, false);
    const Reduction reduction(c);
    return sum(c.operand(0), reduction.axes, reduction.keep);
  });
  table.add_linear("mean", 0b1, [](const Call& c) -> Results {
    const Reduction reduction(c);
    return reduction.mean(c.operand(0), reduction.keep);
  });
  table.add("prod", lower_product);
  table.add("any", [](const Call& c) -> Results { return test(c, cast(c.term(0), DType::Bool)); });
  table.add("all", [](const Call& c) -> Results { return ~test(c, ~cast(c.term(0), DType::Bool)); });
  table.add("var", [](const Call& c) -> Results { return variance(c); });
  table.add("std", [](const Call& c) -> Results { return sqrt(variance(c)); });
  constexpr std::string_view kNorms = "norm linalg_vector_norm frobenius_norm";
  table.add(kNorms, norm);
  table.add_complex(kNorms, norm);
  table.add_linear("cumsum", 0b1, [](const Call& c) -> Results {
    return shaped_as_result(c, cumulative_sum(with_an_axis(c.operand(0)), c.axis(1)));
  });
  table.add("cumprod", [](const Call& c) -> Results {
    return shaped_as_result(c, cumulative_product(c, with_an_axis(c.operand(0)), c.axis(1)));
  });
}

void add_orderings(Lowerings& table) {
  table.add("amax", [](const Call& c) -> Results { return Reduction(c).extreme(c.operand(0), true); });
  table.add("amin", [](const Call& c) -> Results { return Reduction(c).extreme(c.operand(0), false); });
  table.add("max", max_or_min<true>);
  table.add("min", max_or_min<false>);
  table.add("argmax", [](const Call& c) -> Results { return extremes_and_places(c, true)[1]; });
  table.add("argmin", [](const Call& c) -> Results { return extremes_and_places(c, false)[1]; });
  table.add("topk", [](const Call& c) { return sorted_part(c, c.term(1), c.flag(3)); });
  table.add("sort", [](const Call& c) {
    if (c[0].kind != Argument::Kind::Tensor) fail("ONNX cannot sort a list");
    return sorted_part(c, {}, c.flag(c.find("descending")));
  });
  table.add("relight::ranking", [](const Call& c) -> Results {
    return ranking(widened(c.term(0)), c.term(0).rank() - 1, c.term(1), c.flag(2));
  });
}

}  // namespace

Term place_of_extreme(const Term& x, int64_t axis, bool highest) {
  const auto place = [&](const char* type, const Term& keys) {
    Sizes sizes = x.sizes();
    sizes[axis] = 1;
    return node(type, {keys}, {DType::Int64, sizes}, {{"axis", axis}});
  };
  const Term plain = place(highest ? "ArgMax" : "ArgMin", x);
  if (is_integral(x.dtype())) return plain;
  return where(any(is_nan(x), {axis}, true), place("ArgMax", cast(is_nan(x), DType::Float32)), plain);
}

Terms quantize_dynamically(const Term& x, bool reduces_range) {
  // PyTorch widens a range that would have a smaller scale than this, and gives an empty one the other.
  constexpr double kSmallestScale = 6.1e-5;
  constexpr double kScaleOfZeros = 0.1;
  const Sizes all = axes_between(0, x.rank());
  const Term lowest = cast(minimum(reduce("ReduceMin", x, all, false), 0), DType::Float64);
  const Term highest = cast(maximum(reduce("ReduceMax", x, all, false), 0), DType::Float64);
  const int64_t top = reduces_range ? 127 : 255;
  const Term exact = (highest - lowest) / top;
  const Term is_empty = is_infinite(1 / cast(exact, x.dtype()));
  const Term scale = where(is_empty, kScaleOfZeros, maximum(cast(exact, x.dtype()), kSmallestScale));
  const Term zero = cast(where(is_empty, 0, apply("Round", {clamp(-lowest / exact, 0, top)})), x.dtype());
  return {clamp(apply("Round", {x * (1 / scale) + zero}), 0, 255) - zero, unsqueeze(scale, {0})};
}

void add_reductions(Lowerings& table) {
  add_totals(table);
  add_orderings(table);
  table.add("relight::quantize_dynamic",
            [](const Call& c) -> Results { return quantize_dynamically(c.operand(0), c.flag(1)); });
}

}  // namespace rl::onnx
