#include "ir/spec.h"

#include <numeric>

namespace rl::ir {
namespace {

Sizes natural_order(size_t rank) {
  Sizes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape dense_strides(const Shape& sizes, const Sizes& order) {
  Shape strides(sizes.size());
  Dim stride = 1;
  for (size_t position = order.size(); position-- > 0;) {
    strides[order[position]] = stride;
    if (sizes[order[position]] > 0) stride *= sizes[order[position]];
  }
  return strides;
}

}  // namespace

TensorSpec::TensorSpec(DType dtype, const Shape& sizes)
    : TensorSpec(dtype, sizes, dense_strides(sizes, natural_order(sizes.size())), 0) {}

TensorSpec::TensorSpec(const Tensor& tensor)
    : TensorSpec(tensor.dtype(), to_shape(tensor.sizes()), to_shape(tensor.strides()), tensor.offset()) {}

TensorSpec TensorSpec::in_order(DType dtype, const Shape& sizes, const Sizes& order) {
  return {dtype, sizes, dense_strides(sizes, order), 0};
}

TensorSpec TensorSpec::channels_last(DType dtype, const Shape& sizes) {
  return in_order(dtype, sizes, channels_last_order(static_cast<int64_t>(sizes.size())));
}

bool TensorSpec::is_in_order(const Sizes& order) const {
  if (std::ranges::any_of(sizes, [](Dim size) { return size == 0; })) return true;
  Dim expected = 1;
  for (size_t position = order.size(); position-- > 0;) {
    const int64_t axis = order[position];
    if (sizes[axis] == 1) continue;
    if (strides[axis] != expected) return false;
    expected *= sizes[axis];
  }
  return true;
}

bool TensorSpec::is_contiguous() const { return is_in_order(natural_order(sizes.size())); }
bool TensorSpec::is_channels_last() const { return is_in_order(channels_last_order(rank())); }

Sizes TensorSpec::memory_order() const {
  Sizes sorted;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] == 1) continue;
    size_t position = sorted.size();
    while (position > 0 && strides[sorted[position - 1]] < strides[axis]) --position;
    sorted.insert_at(position, axis);
  }
  // An axis of size one could go anywhere, and keeps its place.
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] == 1) sorted.insert_at(axis, axis);
  }
  return sorted;
}

Sizes channels_last_order(int64_t rank) {
  Sizes order = natural_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool same_geometry(const TensorSpec& a, const TensorSpec& b) {
  if (a.sizes != b.sizes || a.offset != b.offset) return false;
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (a.sizes[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

}  // namespace rl::ir
