#pragma once

#include <span>

#include "base/function_ref.h"
#include "base/tensor.h"

namespace rl {

// Walks tensors that broadcast to the first one's shape, one run of evenly spaced elements at a time.
// Axes go in the first tensor's memory order, merged where all tensors allow. Only the geometry is
// kept, so a plan builds the loop once and runs it with no allocation.
class StridedLoop {
 public:
  static constexpr size_t kMaxOperands = 12;
  // `offsets` holds each operand's distance from its first element, in elements.
  using Run = FunctionRef<void(const int64_t* offsets, int64_t length)>;

  explicit StridedLoop(std::span<const Tensor> operands);
  StridedLoop(std::initializer_list<Tensor> operands)
      : StridedLoop(std::span(operands.begin(), operands.size())) {}

  int64_t count() const { return count_; }
  // The merged axes, innermost first. There is at least one.
  size_t rank() const { return sizes_.size(); }
  int64_t size(size_t axis) const { return sizes_[axis]; }
  int64_t stride(size_t operand, size_t axis = 0) const { return strides_[axis * operands_ + operand]; }

  // Visits the elements numbered [begin, end).
  void for_each_run(int64_t begin, int64_t end, Run run) const;
  void for_each_run(Run run) const { for_each_run(0, count_, run); }

 private:
  size_t operands_;
  int64_t count_;
  Sizes sizes_;
  SmallVector<int64_t, 18> strides_;
};

}  // namespace rl
