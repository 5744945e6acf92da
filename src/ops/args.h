#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "ir/symbolic.h"

namespace rl::ops {

using ir::Dim;
using ir::Shape;
using ir::TensorSpec;

// An operator's arguments, one for each parameter of its schema. Shape rules and symbolic functions
// may be given stand-ins, so they read through the accessors, all of which but the last two take those.
class Args {
 public:
  Args(std::span<const Value> values) : values_(values) {}
  Args(const Values& values) : values_(values) {}

  size_t size() const { return values_.size(); }
  const Value& operator[](size_t index) const { return values_[index]; }
  bool has(size_t index) const { return !values_[index].is_none(); }
  Value::Kind kind(size_t index) const { return ir::kind_of(values_[index]); }
  bool is_tensor(size_t index) const { return kind(index) == Value::Kind::Tensor; }

  // These stay symbolic.
  TensorSpec spec(size_t index) const { return ir::spec_of(values_[index]); }
  std::vector<TensorSpec> specs(size_t index) const;
  Dim dim(size_t index) const { return ir::dim_of(values_[index]); }
  Shape shape(size_t index) const;

  // These pin a stand-in, which ties the plan to its present value.
  Value concrete(size_t index) const { return ir::pinned(values_[index]); }
  bool flag(size_t index) const { return values_[index].to_bool(); }
  int64_t integer(size_t index) const { return dim(index).pin(); }
  Sizes integers(size_t index) const;
  double real(size_t index) const;
  const std::string& string(size_t index) const;
  DType dtype_or(size_t index, DType otherwise) const;

  // For kernels and plain functions only.
  const Tensor& tensor(size_t index) const { return values_[index].tensor(); }
  std::vector<Tensor> tensors(size_t index) const;

 private:
  std::span<const Value> values_;
};

}  // namespace rl::ops
