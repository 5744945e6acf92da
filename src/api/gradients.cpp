#include "relight/gradients.h"

#include "api/handles.h"
#include "ops/gradient_mark.h"

namespace relight {

Tensor requires_grad(const Tensor& tensor) {
  return rl::api::guarded([&] {
    const rl::Tensor& given = detail::Access::open(tensor);
    if (rl::is_integral(given.dtype())) rl::fail("a {} tensor cannot require a gradient", given.dtype());
    const rl::Tensor leaf = given.view(given.sizes(), given.strides(), given.offset());
    rl::ops::reset_mark(leaf.gradient_record(), true);
    return detail::Access::tensor(leaf);
  });
}

}  // namespace relight
