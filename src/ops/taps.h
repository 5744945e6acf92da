#pragma once

#include "base/function_ref.h"
#include "base/value.h"

namespace rl::ops {

// Thrown by relight::stop, to leave a program from inside its blocks.
struct Stop {
  Value result;
};

// What relight::snapshot gives: new lists, tuples, dicts and quantized tensors around copy(tensor).
Value snapshot(const Value& value, FunctionRef<Value(const Value&)> copy);

}  // namespace rl::ops
