// The gradient rules of the core operators. A driver expands composites first, and then asks here.
#pragma once

#include <span>

#include "base/function_ref.h"
#include "ops/operator.h"

namespace rl::autodiff {

// Runs or records any operator, and so must expand composites: a rule is itself a composite, though the
// table does not list it. Values may be real or stand-ins. Several results come back as a tuple.
using Apply = FunctionRef<Value(const ops::Operator& op, const Values& arguments)>;

// A set of arguments or of results. Bit i stands for number i, and for all of it if it is a list.
using Mask = uint64_t;
constexpr Mask bit(size_t index) { return Mask{1} << index; }

// One use of a core operator. A tensor whose elements the rule does not read may be replaced by any
// stand-in with its dtype and sizes, such as an ir::SymbolicTensor. Such a one never reaches `apply`.
struct Call {
  const ops::Operator& op;
  std::span<const Value> arguments;
  std::span<const Value> results;
};

struct Reads {
  Mask arguments = 0;
  Mask results = 0;
};

// Whether a tensor of this dtype can have a gradient. A result that cannot is never tracked.
constexpr bool can_have_gradient(DType dtype) { return !is_integral(dtype); }

// The arguments that a gradient may flow to. None for detach or zeros_like. For an operator with no rule
// this is all of them, so that its results are tracked and a gradient that reaches it is refused.
Mask differentiable_arguments(const ops::Operator& op);
bool has_rule(const ops::Operator& op);
// For a few large kernels that have no rule, such as recurrent layers: a composite with the same schema, to
// run in their place when an argument needs a gradient. Otherwise null.
const ops::Operator* differentiable_form(const ops::Operator& op);
// Whose elements gradients() reads when it is asked for the gradients of `wanted`.
Reads reads(const ops::Operator& op, Mask wanted);

// One value for each argument: a tensor of its dtype and sizes, a list of those for a list, or None if it
// is not wanted or no gradient flows to it. `result_gradients` has one for each result, or None.
// Throws if there is no rule. The message leaves out the operator's name and place, which the driver adds
// with Error::locate.
Values gradients(const Call& call, std::span<const Value> result_gradients, Mask wanted, Apply apply);

// The sum of two gradients, of which either may be None.
Value accumulated(const Value& total, const Value& gradient, Apply apply);

}  // namespace rl::autodiff
