// Stand-ins that flow through a program in place of values while it is specialised.
#pragma once

#include "base/value.h"
#include "ir/spec.h"

namespace rl::ir {

struct SymbolicInt : Capsule {
  explicit SymbolicInt(Dim dim) : dim(dim) {}
  std::string describe() const override { return dim.expression(); }
  Dim dim;
};

// A float, a string or a 0-d tensor that is computed from sizes when a plan is bound.
struct SymbolicSlot : Capsule {
  SymbolicSlot(ShapeContext& context, size_t slot) : context(context), slot(slot) {}
  std::string describe() const override { return "s" + std::to_string(slot); }
  const Value& hint() const;
  ShapeContext& context;
  size_t slot;
};

// A tensor whose elements are known only when a plan runs.
struct SymbolicTensor : Capsule {
  explicit SymbolicTensor(const TensorSpec& spec) : spec(spec) {}
  std::string describe() const override { return "tensor"; }
  TensorSpec spec;
};

// An int, or a stand-in for one.
Value to_value(Dim dim);
Value to_value(const Shape& shape);

// These take a value or a stand-in for it.
Value::Kind kind_of(const Value& value);
inline bool is_int(const Value& value) { return kind_of(value) == Value::Kind::Int; }
Dim dim_of(const Value& value);
TensorSpec spec_of(const Value& value);

// Whether the value is a stand-in, or a list, tuple or dict that holds one.
bool is_symbolic(const Value& value);
// The value with each stand-in pinned to its hint. Throws on a tensor's stand-in.
Value pinned(const Value& value);

}  // namespace rl::ir
