#include "ops/along_axes.h"

#include "ops/rules.h"

namespace rl::ops {
namespace {

Sizes kept_axes(int64_t rank, const ReducedAxes& axes) {
  Sizes kept;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!axes.contains(axis)) kept.push_back(axis);
  }
  return kept;
}

// The first `outer_count` kept axes, then the reduced ones, then the other kept ones.
Sizes order_around(const Sizes& kept, size_t outer_count, const Sizes& reduced) {
  Sizes order(kept.begin(), kept.begin() + outer_count);
  order.append(reduced.begin(), reduced.end());
  order.append(kept.begin() + outer_count, kept.end());
  return order;
}

SplitTensor arrange(const Tensor& input, DType dtype, const Sizes& kept, size_t outer_count,
                    const Sizes& reduced, Steps& steps) {
  kernels::AxisSplit split;
  for (size_t i = 0; i < kept.size(); ++i)
    (i < outer_count ? split.outer : split.inner) *= input.size(kept[i]);
  for (const int64_t axis : reduced) split.length *= input.size(axis);
  return {steps.arranged(input, dtype, order_around(kept, outer_count, reduced)), split};
}

}  // namespace

ReducedAxes::ReducedAxes(int64_t rank) : bits_(rank < 64 ? (uint64_t{1} << rank) - 1 : ~uint64_t{0}) {}

ReducedAxes::ReducedAxes(int64_t rank, const Sizes& axes) {
  for (const int64_t given : axes) {
    const int64_t axis = wrap_axis(given, rank);
    if (contains(axis)) fail("dimension {} appears twice in {}", axis, axes);
    bits_ |= uint64_t{1} << axis;
  }
}

ReducedAxes ReducedAxes::from(int64_t rank, Args args, size_t index) {
  if (!args.has(index)) return ReducedAxes(rank);
  const Sizes axes = args.kind(index) == Value::Kind::Int ? Sizes{args.integer(index)} : args.integers(index);
  return axes.empty() ? ReducedAxes(rank) : ReducedAxes(rank, axes);
}

Shape ReducedAxes::result_shape(const Shape& sizes, bool keep_axes) const {
  Shape result;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (keep_axes || !contains(axis)) result.push_back(contains(axis) ? 1 : sizes[axis]);
  }
  return result;
}

void ReducedAxes::check_not_empty(const Shape& sizes) const {
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (contains(axis) && sizes[axis] == 0)
      fail("dimension {} of shape {} has no elements to reduce", axis, sizes);
  }
}

SplitTensor split_for_reduction(const Tensor& input, DType dtype, const ReducedAxes& axes, Steps& steps) {
  const TensorSpec spec(input);
  const Sizes kept = kept_axes(input.rank(), axes);
  Sizes reduced;
  for (const int64_t axis : spec.memory_order()) {
    if (axes.contains(axis)) reduced.push_back(axis);
  }
  for (size_t outer_count = 0; outer_count < kept.size(); ++outer_count) {
    if (spec.is_in_order(order_around(kept, outer_count, reduced))) {
      return arrange(input, dtype, kept, outer_count, reduced, steps);
    }
  }
  return arrange(input, dtype, kept, kept.size(), reduced, steps);
}

SplitTensor rows_for_reduction(const Tensor& input, DType dtype, const ReducedAxes& axes, Steps& steps) {
  const Sizes kept = kept_axes(input.rank(), axes);
  const Sizes reduced = kept_axes(input.rank(), ReducedAxes(input.rank(), kept));
  return arrange(input, dtype, kept, kept.size(), reduced, steps);
}

kernels::AxisSplit split_at(const Sizes& sizes, int64_t axis) {
  kernels::AxisSplit split;
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    (i < axis ? split.outer : i == axis ? split.length : split.inner) *= sizes[i];
  }
  return split;
}

Tensor cast(const Tensor& tensor, DType dtype, Steps& steps) {
  return tensor.dtype() == dtype ? tensor : steps.arranged(tensor, dtype, TensorSpec(tensor).memory_order());
}

void compute_in(DType dtype, const Tensor& output, Steps& steps, FunctionRef<void(const Tensor&)> bind) {
  if (output.dtype() == dtype) return bind(output);
  TensorSpec spec(output);
  spec.dtype = dtype;
  spec.offset = 0;
  const Tensor result = steps.temporary(spec);
  bind(result);
  steps.copy(result, output);
}

void bind_reduction(const kernels::Reduction& reduction, const SplitTensor& input, const Tensor& output,
                    Steps& steps) {
  steps.add([=] {
    kernels::reduce(reduction, input.split, input.tensor.data<float>(), output.mutable_data<float>());
  });
}

}  // namespace rl::ops
