#include "ops/steps.h"

#include <numeric>

namespace rl::ops {

Tensor Steps::arranged(const Tensor& tensor, DType dtype, const Sizes& order) {
  const ir::TensorSpec given(tensor);
  if (given.dtype == dtype && given.is_in_order(order)) return tensor;
  const ir::TensorSpec wanted = ir::TensorSpec::in_order(dtype, given.sizes, order);
  if (!tensor.storage().is_weight()) {
    Tensor result = temporary(wanted);
    copy(tensor, result);
    return result;
  }
  Tensor result = allocate(wanted);
  ImmediateSteps().copy(tensor, result);
  result.storage().mark_as_weight();
  return result;
}

Tensor Steps::contiguous(const Tensor& tensor, DType dtype) {
  Sizes order(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  return arranged(tensor, dtype, order);
}

Tensor ImmediateSteps::temporary(const ir::TensorSpec& spec) { return allocate(spec); }

Tensor allocate(const ir::TensorSpec& spec) {
  return Tensor::empty(spec.dtype, ir::hints(spec.sizes), ir::hints(spec.strides));
}

}  // namespace rl::ops
