#pragma once

#include <functional>

#include "ir/spec.h"

namespace rl::ops {

// Receives the work of one operator once its sizes are known. The interpreter runs each step at once.
// A plan keeps the steps and runs them on every call, with its tensors at other addresses each time:
// so a step captures tensors by value and asks them for their data when it runs, and allocates nothing.
// While binding, only a weight's elements may be read (Storage::is_weight).
class Steps {
 public:
  virtual ~Steps() = default;

  virtual void add(std::function<void()> step) = 0;
  // Uninitialised memory that lasts for this operator's steps.
  virtual Tensor temporary(const ir::TensorSpec& spec) = 0;

  // Adds a step that broadcasts and converts `from` into `to`. They must not overlap.
  void copy(const Tensor& from, const Tensor& to);
  // `tensor` itself if it has this dtype and no gaps in this order of axes; otherwise such a copy, made
  // by a step or, for a weight, once and now.
  Tensor arranged(const Tensor& tensor, DType dtype, const Sizes& order);
  Tensor contiguous(const Tensor& tensor, DType dtype);
  Tensor contiguous(const Tensor& tensor) { return contiguous(tensor, tensor.dtype()); }
};

// Runs each step as it is added.
class ImmediateSteps final : public Steps {
 public:
  void add(std::function<void()> step) override { step(); }
  Tensor temporary(const ir::TensorSpec& spec) override;
};

// An uninitialised tensor for a spec whose dimensions are constants.
Tensor allocate(const ir::TensorSpec& spec);

}  // namespace rl::ops
