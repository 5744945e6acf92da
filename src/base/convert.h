#pragma once

#include "base/tensor.h"

namespace rl {

// Converts `count` elements as PyTorch's casts do. Strides count elements.
void convert(const void* from, DType from_dtype, int64_t from_stride, void* to, DType to_dtype,
             int64_t to_stride, int64_t count);

// Broadcasts and converts `from` into `to`, on one thread. The two must not overlap.
void copy_elements(const Tensor& from, const Tensor& to);

// A contiguous copy.
Tensor converted(const Tensor& tensor, DType dtype);

}  // namespace rl
