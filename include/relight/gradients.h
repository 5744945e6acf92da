// For models that take gradients with respect to their arguments.
#pragma once

#include "relight/tensor.h"

namespace relight {

// Another tensor over the same elements, as `tensor.detach().requires_grad_()` gives in PyTorch.
RELIGHT_API Tensor requires_grad(const Tensor& tensor);

}  // namespace relight
