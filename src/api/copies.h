// Keeps what a caller holds apart from what a module holds.
#pragma once

#include "base/function_ref.h"
#include "base/value.h"

namespace rl::api {

// A copy of the lists, tuples and dicts in a value, with each tensor replaced. Objects stay as they are.
Value map_tensors(const Value& value, FunctionRef<Tensor(const Tensor&)> replace);

// Visits, in order, everything in a value that is no list, tuple or dict. A dict's keys are left out.
void for_each_leaf(const Value& value, FunctionRef<void(const Value&)> visit);

bool holds_object(const Value& value);

// The same elements, where no write to either tensor reaches the other. It copies only when it must.
Tensor snapshot(const Tensor& tensor);

// A copy for a module to keep, which plans may fold and pack.
Tensor weight_copy(const Tensor& tensor);

// A result that the caller may write to without changing the model under `root`.
Value detached(const Value& result, const Value& root);

}  // namespace rl::api
