// What the operators that work along some of a tensor's axes have in common.
#pragma once

#include "base/function_ref.h"
#include "kernels/reduce.h"
#include "ops/args.h"
#include "ops/steps.h"

namespace rl::ops {

// The axes that a reduction removes.
class ReducedAxes {
 public:
  // All of them.
  explicit ReducedAxes(int64_t rank);
  // Checks the axes. An empty list names none.
  ReducedAxes(int64_t rank, const Sizes& axes);
  // From an int, a list of ints or None. None and an empty list name all axes.
  static ReducedAxes from(int64_t rank, Args args, size_t index);

  bool contains(int64_t axis) const { return bits_ >> axis & 1; }
  Shape result_shape(const Shape& sizes, bool keep_axes) const;
  // For reductions that have no identity.
  void check_not_empty(const Shape& sizes) const;

 private:
  uint64_t bits_ = 0;
};

// A tensor whose memory is laid out as `split` says, with its other axes in their own order.
struct SplitTensor {
  Tensor tensor;
  kernels::AxisSplit split;
};

// Copies only if the reduced axes are not together in memory. They may come in any order.
SplitTensor split_for_reduction(const Tensor& input, DType dtype, const ReducedAxes& axes, Steps& steps);
// With the reduced axes last and in their own order, so that `inner` is one.
SplitTensor rows_for_reduction(const Tensor& input, DType dtype, const ReducedAxes& axes, Steps& steps);
// For a contiguous tensor of these sizes.
kernels::AxisSplit split_at(const Sizes& sizes, int64_t axis);

// `tensor` itself if it has this dtype; otherwise a converted copy.
Tensor cast(const Tensor& tensor, DType dtype, Steps& steps);
// Has `bind` compute `output` in a tensor of the same layout and of `dtype`, and converts that if it must.
void compute_in(DType dtype, const Tensor& output, Steps& steps, FunctionRef<void(const Tensor&)> bind);

// Adds the step that reduces a float32 tensor into a float32 result.
void bind_reduction(const kernels::Reduction& reduction, const SplitTensor& input, const Tensor& output,
                    Steps& steps);

}  // namespace rl::ops
