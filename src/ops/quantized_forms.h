// What the ordinary operators do with a quantized tensor.
#pragma once

#include "ops/operator.h"

namespace rl::ops {

// The operator to run in place of `op`: a composite with the same schema if the first argument is a
// quantized tensor that `op` supports, and otherwise `op` itself. Throws for a kernel or a view that
// does not support it.
const Operator& form_for(const Operator& op, Args args);

}  // namespace rl::ops
