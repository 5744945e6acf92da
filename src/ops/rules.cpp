#include "ops/rules.h"

namespace rl::ops {
namespace {

Category category_of_number(Value::Kind kind) {
  switch (kind) {
    case Value::Kind::Bool: return Category::Bool;
    case Value::Kind::Int: return Category::Integer;
    case Value::Kind::Float: return Category::Floating;
    case Value::Kind::Complex: return Category::Complex;
    default: fail("expected a tensor or a number, found {}", kind);
  }
}

// Zero where the operand is broadcast.
Dim stride_along(const TensorSpec& operand, int64_t axis, int64_t rank) {
  const int64_t own_axis = axis - (rank - operand.rank());
  return own_axis < 0 || operand.sizes[own_axis] == 1 ? 0 : operand.strides[own_axis];
}

// Positive if axis `a` belongs outside axis `b`, negative if inside, zero if no operand tells.
int compare_axes(int64_t a, int64_t b, const Shape& sizes, std::span<const TensorSpec> operands) {
  const auto rank = static_cast<int64_t>(sizes.size());
  for (const TensorSpec& operand : operands) {
    const Dim stride_a = stride_along(operand, a, rank);
    const Dim stride_b = stride_along(operand, b, rank);
    if (stride_a == 0 || stride_b == 0) continue;
    if (stride_a != stride_b) return stride_a > stride_b ? 1 : -1;
    if (sizes[a] > sizes[b]) return 1;
  }
  return 0;
}

}  // namespace

int64_t wrap_axis(int64_t axis, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (axis < -count || axis >= count) fail("dimension {} is out of range for a {}-d tensor", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (size_t back = 1; back <= shorter.size(); ++back) {
    Dim& size = result[result.size() - back];
    const Dim other = shorter[shorter.size() - back];
    if (size == other) {
      if (other.is_constant()) size = other;
    } else if (size == 1) {
      size = other;
    } else if (other != 1) {
      fail("shapes {} and {} do not broadcast", a, b);
    }
  }
  return result;
}

void check_broadcasts_to(const Shape& from, const Shape& to) {
  bool fits = from.size() <= to.size();
  for (size_t back = 1; fits && back <= from.size(); ++back) {
    const Dim size = from[from.size() - back];
    fits = size == to[to.size() - back] || size == 1;
  }
  if (!fits) fail("shape {} does not broadcast to {}", from, to);
}

DType result_type(std::span<const Value> operands) {
  Promotion promotion;
  for (const Value& operand : operands) {
    const Value::Kind kind = ir::kind_of(operand);
    if (kind == Value::Kind::Tensor) {
      const TensorSpec spec = ir::spec_of(operand);
      promotion.add_tensor(spec.dtype, spec.rank());
    } else if (kind != Value::Kind::None) {
      promotion.add_number(category_of_number(kind));
    }
  }
  return promotion.result();
}

TensorSpec following(DType dtype, const Shape& sizes, std::span<const TensorSpec> operands) {
  if (std::ranges::all_of(operands, &TensorSpec::is_contiguous)) return {dtype, sizes};
  const auto rank = static_cast<int64_t>(sizes.size());
  Sizes order;  // innermost first, until it is reversed
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    if (sizes[axis] == 1) continue;
    order.push_back(axis);
    size_t moving = order.size() - 1;
    for (size_t inner = moving; inner-- > 0;) {
      const int comparison = compare_axes(order[inner], order[moving], sizes, operands);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[inner], order[std::exchange(moving, inner)]);
    }
  }
  std::ranges::reverse(order);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (sizes[axis] == 1) order.insert_at(axis, axis);
  }
  return TensorSpec::in_order(dtype, sizes, order);
}

// The input falls into runs of axes that are evenly spaced in memory, and each run must be split
// exactly by a run of the new axes.
std::optional<Shape> view_strides(const TensorSpec& input, const Shape& sizes) {
  if (input.is_contiguous()) return TensorSpec(input.dtype, sizes).strides;
  Shape strides(sizes.size(), 1);
  size_t unfilled = sizes.size();
  for (int64_t axis = input.rank() - 1; axis >= 0;) {
    if (input.sizes[axis] == 1) {
      --axis;
      continue;
    }
    const Dim step = input.strides[axis];
    Dim run = 1;
    for (; axis >= 0 && (input.sizes[axis] == 1 || input.strides[axis] == run * step); --axis)
      run *= input.sizes[axis];
    Dim covered = 1;
    for (; unfilled > 0 && (covered < run || sizes[unfilled - 1] == 1); covered *= sizes[unfilled]) {
      strides[--unfilled] = covered * step;
    }
    if (covered != run) return std::nullopt;
  }
  return strides;
}

}  // namespace rl::ops
