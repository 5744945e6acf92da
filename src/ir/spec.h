#pragma once

#include "ir/dim.h"

namespace rl::ir {

// All of a tensor but its elements.
struct TensorSpec {
  // Contiguous.
  TensorSpec(DType dtype, const Shape& sizes);
  TensorSpec(DType dtype, const Shape& sizes, const Shape& strides, Dim offset)
      : dtype(dtype), sizes(sizes), strides(strides), offset(offset) {}
  explicit TensorSpec(const Tensor& tensor);
  // With no gaps, and the axes in memory in `order`, outermost first.
  static TensorSpec in_order(DType dtype, const Shape& sizes, const Sizes& order);
  // Axis 1 innermost, then the others from the last to the first.
  static TensorSpec channels_last(DType dtype, const Shape& sizes);

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  // A negative axis counts from the end. The axis is not checked.
  Dim size(int64_t axis) const { return sizes[axis < 0 ? axis + rank() : axis]; }
  Dim stride(int64_t axis) const { return strides[axis < 0 ? axis + rank() : axis]; }
  Dim numel() const { return product_of(sizes); }

  // These ignore the strides of axes of size one, as PyTorch does.
  bool is_in_order(const Sizes& order) const;
  bool is_contiguous() const;
  bool is_channels_last() const;
  // No gaps and no overlap, in some order of the axes.
  bool is_dense() const { return is_in_order(memory_order()); }
  // The axes from the largest stride to the smallest.
  Sizes memory_order() const;

  DType dtype;
  Shape sizes;
  Shape strides;
  Dim offset;
};

// 0, 2, 3, ..., 1
Sizes channels_last_order(int64_t rank);
bool same_geometry(const TensorSpec& a, const TensorSpec& b);

}  // namespace rl::ir
