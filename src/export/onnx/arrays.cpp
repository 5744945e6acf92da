#include "export/onnx/arrays.h"

#include <algorithm>
#include <numeric>

#include "base/convert.h"
#include "ops/indexed.h"

namespace rl::onnx {
namespace {

constexpr int64_t kLongestStoredRange = 1024;

Term shape_of(const Term& x) { return node("Shape", {x}, {DType::Int64, {x.rank()}}); }

Sizes known_sizes(const Terms& sizes) {
  Sizes known;
  for (const Term& size : sizes) known.push_back(size.integer().value_or(kUnknown));
  return known;
}

bool are_known(const Sizes& sizes) { return std::ranges::count(sizes, kUnknown) == 0; }

Sizes with_size(Sizes sizes, int64_t axis, int64_t size) {
  sizes[axis] = size;
  return sizes;
}

Sizes without_axes(const Sizes& sizes, const Sizes& axes) {
  Sizes kept;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (!std::ranges::count(axes, axis)) kept.push_back(sizes[axis]);
  }
  return kept;
}

Term view_of(const Term& x, const Sizes& sizes, const Sizes& strides) {
  return Term(x.constant().view(sizes, strides, x.constant().offset()), x.data().name);
}

Term joined_constants(const Terms& parts, int64_t axis, const TermType& type) {
  const Tensor whole = Tensor::empty(type.dtype, type.sizes);
  int64_t start = 0;
  for (const Term& part : parts) {
    copy_elements(part.constant(), ops::narrowed(whole, axis, start, part.sizes()[axis]));
    start += part.sizes()[axis];
  }
  return Term(whole, parts[0].data().name);
}

}  // namespace

Term size(const Term& x, int64_t axis) {
  if (x.sizes()[axis] != kUnknown) return cast(x.sizes()[axis], DType::Int64);
  return gather(shape_of(x), 0, axis);
}

Terms sizes(const Term& x, int64_t begin, int64_t end) {
  Terms all;
  for (int64_t axis = begin; axis < end; ++axis) all.push_back(size(x, axis));
  return all;
}

Terms sizes(const Term& x) { return sizes(x, 0, x.rank()); }

Term product(const Terms& sizes) {
  Term total = cast(1, DType::Int64);
  for (const Term& size : sizes) total = total * size;
  return total;
}

Sizes axes_between(int64_t first, int64_t end) {
  Sizes axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Term vector_of(const Sizes& numbers) {
  const Tensor vector = Tensor::empty(DType::Int64, {std::ssize(numbers)});
  std::ranges::copy(numbers, vector.mutable_data<int64_t>());
  return Term(vector);
}

Term vector_of(const Terms& numbers) { return numbers.empty() ? vector_of(Sizes()) : stack(numbers, 0); }

Term iota(const Term& count) {
  const int64_t known = count.integer().value_or(kUnknown);
  if (known >= 0 && known <= kLongestStoredRange) return vector_of(axes_between(0, known));
  return node("Range", {0, count, 1}, {DType::Int64, {std::max(known, kUnknown)}});
}

Term iota(const Term& count, int64_t trailing) { return with_trailing_axes(iota(count), trailing); }

Term reshape(const Term& x, const Terms& sizes) {
  const Sizes known = known_sizes(sizes);
  if (are_known(known) && known == x.sizes()) return x;
  if (are_known(known) && x.constant() && x.constant().is_contiguous())
    return view_of(x, known, contiguous_strides(known));
  const TermType type{x.dtype(), known};
  // Runtimes fuse less around `allowzero`, so it is there only where it may matter.
  const auto may_be_zero = [](const Term& size) { return size.integer().value_or(0) == 0; };
  if (std::ranges::none_of(sizes, may_be_zero)) return node("Reshape", {x, vector_of(sizes)}, type);
  return node("Reshape", {x, vector_of(sizes)}, type, {{"allowzero", 1}});
}

Term flatten(const Term& x) {
  if (x.rank() == 1) return x;
  return reshape(x, {are_known(x.sizes()) ? element_count(x.sizes()) : -1});
}

Term expand(const Term& x, const Terms& sizes) {
  const Sizes known = known_sizes(sizes);
  if (are_known(known) && known == x.sizes()) return x;
  const Term source = x.dtype() == DType::BFloat16 ? widened(x) : x;
  return cast(node("Expand", {source, vector_of(sizes)}, {source.dtype(), known}), x.dtype());
}

Term unsqueeze(const Term& x, const Sizes& axes) {
  if (axes.empty()) return x;
  Sizes sizes = x.sizes();
  for (const int64_t axis : axes) sizes.insert_at(axis, 1);
  if (!x.constant()) return node("Unsqueeze", {x, vector_of(axes)}, {x.dtype(), sizes});
  Sizes strides = x.constant().strides();
  for (const int64_t axis : axes) strides.insert_at(axis, 1);
  return view_of(x, sizes, strides);
}

Term squeeze(const Term& x, const Sizes& axes) {
  if (axes.empty()) return x;
  const Sizes sizes = without_axes(x.sizes(), axes);
  if (x.constant()) return view_of(x, sizes, without_axes(x.constant().strides(), axes));
  return node("Squeeze", {x, vector_of(axes)}, {x.dtype(), sizes});
}

Term with_trailing_axes(const Term& x, int64_t count) {
  return unsqueeze(x, axes_between(x.rank(), x.rank() + count));
}

Term permute(const Term& x, const Sizes& order) {
  if (std::ranges::is_sorted(order)) return x;
  const auto permuted = [&](const Sizes& numbers) {
    Sizes result;
    for (const int64_t axis : order) result.push_back(numbers[axis]);
    return result;
  };
  if (x.constant()) return view_of(x, permuted(x.sizes()), permuted(x.constant().strides()));
  return node("Transpose", {x}, {x.dtype(), permuted(x.sizes())}, {{"perm", order}});
}

Term move_axis(const Term& x, int64_t from, int64_t to) {
  Sizes order = axes_between(0, x.rank());
  order.erase_at(from);
  order.insert_at(to, from);
  return permute(x, order);
}

Term slice(const Term& x, int64_t axis, const Term& start, const Term& end, const Term& step) {
  const int64_t whole = x.sizes()[axis];
  const int64_t first = start.integer().value_or(kUnknown);
  const int64_t last = end.integer().value_or(kUnknown);
  const bool is_plain = step.integer() == 1 && first >= 0 && last >= first;
  if (is_plain && first == 0 && last >= (whole == kUnknown ? INT64_MAX : whole)) return x;
  const int64_t length = is_plain && first <= whole ? std::min(last, whole) - first : kUnknown;
  if (x.constant() && length > 0)
    return Term(ops::narrowed(x.constant(), axis, first, length), x.data().name);
  Terms inputs = {x, unsqueeze(start, {0}), unsqueeze(end, {0}), vector_of(Sizes{axis})};
  if (step.integer() != 1) inputs.push_back(unsqueeze(step, {0}));
  return node("Slice", inputs, {x.dtype(), with_size(x.sizes(), axis, length)});
}

Term gather(const Term& x, int64_t axis, const Term& indices) {
  Sizes sizes(x.sizes().begin(), x.sizes().begin() + axis);
  sizes.append(indices.sizes().begin(), indices.sizes().end());
  sizes.append(x.sizes().begin() + axis + 1, x.sizes().end());
  return node("Gather", {x, indices}, {x.dtype(), sizes}, {{"axis", axis}});
}

Term gather_elements(const Term& x, int64_t axis, const Term& indices) {
  return node("GatherElements", {x, indices}, {x.dtype(), indices.sizes()}, {{"axis", axis}});
}

Term scatter_elements(const Term& x, int64_t axis, const Term& indices, const Term& updates,
                      const char* reduction) {
  return apply("ScatterElements", {x, indices, updates}, {{"axis", axis}, {"reduction", reduction}});
}

Term concatenate(const Terms& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  Sizes lengths;
  for (const Term& part : parts) lengths.push_back(part.sizes()[axis]);
  const int64_t length = are_known(lengths) ? std::reduce(lengths.begin(), lengths.end()) : kUnknown;
  const TermType type{parts[0].dtype(), with_size(parts[0].sizes(), axis, length)};
  if (std::ranges::all_of(parts, [](const Term& part) { return bool(part.constant()); }))
    return joined_constants(parts, axis, type);
  return node("Concat", parts, type, {{"axis", axis}});
}

Term stack(const Terms& parts, int64_t axis) {
  Terms rows;
  for (const Term& part : parts) rows.push_back(unsqueeze(part, {axis}));
  return concatenate(rows, axis);
}

Term pad(const Term& x, int64_t axis, const Term& before, const Term& after, const Term& fill) {
  if (before.integer() == 0 && after.integer() == 0) return x;
  Terms amounts(2 * x.rank(), 0);
  amounts[axis] = before;
  amounts[x.rank() + axis] = after;
  const Term wide = widened(x);
  const TermType type{wide.dtype(), with_size(x.sizes(), axis, kUnknown)};
  return cast(node("Pad", {wide, vector_of(amounts), cast(fill, wide.dtype())}, type), x.dtype());
}

Term nonzero(const Term& x) {
  if (x.rank() == 0) return slice(nonzero(flatten(x)), 0, 0, 0);
  return node("NonZero", {cast(x, DType::Bool)}, {DType::Int64, {x.rank(), kUnknown}});
}

Term reduce(std::string_view type, const Term& x, const Sizes& axes, bool keep) {
  if (axes.empty()) return x;
  Sizes sizes = x.sizes();
  for (const int64_t axis : axes) sizes[axis] = 1;
  return node(type, {x, vector_of(axes)}, {x.dtype(), keep ? sizes : without_axes(sizes, axes)},
              {{"keepdims", int64_t{keep}}});
}

Term cumulative_sum(const Term& x, int64_t axis) { return apply("CumSum", {x, axis}); }

Term sum(const Term& x, const Sizes& axes, bool keep) {
  if (is_floating(x.dtype())) return reduce("ReduceSum", x, axes, keep);
  // ONNX Runtime's ReduceSum adds integers in float64.
  Term total = x;
  for (const int64_t axis : axes) {
    const Term sums = cumulative_sum(total.sizes()[axis] > 0 ? total : pad(total, axis, 1, 0, 0), axis);
    total = gather(sums, axis, vector_of(Sizes{-1}));
  }
  return keep ? total : squeeze(total, axes);
}

Term any(const Term& flags, const Sizes& axes, bool keep) {
  if (axes.empty()) return flags;
  return reduce("ReduceSum", cast(flags, DType::Float32), axes, keep) > 0;
}

// ONNX has no assertion, but an index that is out of range is an error.
Term checked_zero(const Term& faults) {
  const Term has_fault = any(faults, axes_between(0, faults.rank()), false);
  return gather(vector_of(Sizes{0}), 0, cast(has_fault, DType::Int64));
}

Term after(const Term& x, const Term& zero) {
  // A 0-d tensor's shape has no element to which the zero could be added.
  const Term batch = unsqueeze(x, {0});
  return squeeze(apply("Reshape", {batch, shape_of(batch) + zero}, {{"allowzero", 1}}), {0});
}

}  // namespace rl::onnx
