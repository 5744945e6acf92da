// Pieces that many shape rules share.
#pragma once

#include <span>

#include "ops/args.h"

namespace rl::ops {

// Checks an axis and counts it from the front. A 0-d tensor takes 0 and -1, as in PyTorch.
int64_t wrap_axis(int64_t axis, int64_t rank);

Shape broadcast(const Shape& a, const Shape& b);
// Throws unless `from` broadcasts to exactly `to`.
void check_broadcasts_to(const Shape& from, const Shape& to);

// torch.result_type over tensors and numbers. None is passed over.
DType result_type(std::span<const Value> operands);

// A result of shape `sizes` that follows its operands' order in memory, as PyTorch's elementwise
// results do: the first operand that tells two axes apart decides.
TensorSpec following(DType dtype, const Shape& sizes, std::span<const TensorSpec> operands);

// The strides with which `input` can be seen as `sizes`, of the same element count, if there are any.
std::optional<Shape> view_strides(const TensorSpec& input, const Shape& sizes);

}  // namespace rl::ops
