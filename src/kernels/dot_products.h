#pragma once

#include "kernels/gemm.h"

namespace rl::kernels {

// The product with a right operand that is not packed: `product.packed` holds one column after another,
// `column_stride` apart. With very few rows or columns this takes less time than packing would.
// Does not gather or accumulate.
template <class T>
void multiply_by_dots(const Product<T>& product, int64_t column_stride, const Batch& batch);

}  // namespace rl::kernels
