// Counts arithmetic. A product (linear, convolution, attention, recurrence) has two operations for each
// multiply-add of its definition, whichever algorithm runs it. An operator that only moves elements has none.
// Any other has one for each element of its largest operand or result.
#pragma once

#include "ops/operator.h"

namespace rl::runtime {

Value stand_in(const ir::TensorSpec& spec);

// For an operator of the unoptimised graph. Tensors may be stand-ins with constant sizes.
double kernel_flops(const ops::Operator& op, const Values& arguments, const Values& results);

// For any operator. It counts a composite's kernels up to the first that depends on a tensor's elements.
double operator_flops(const ops::Operator& op, const Values& arguments);

}  // namespace rl::runtime
