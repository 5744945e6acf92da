// Reading and writing through integer indices. Every such operator is a strided loop in which a tensor of
// offsets says how far each element lies from where the strides alone would put it.
#pragma once

#include <span>

#include "ops/steps.h"

namespace rl::ops {

void check_index_dtype(DType dtype);

// `source`, or a copy of it if a write to `target` could change it.
Tensor apart_from(const Tensor& target, const Tensor& source);

struct AxisIndex {
  Tensor positions;
  int64_t axis;
};

enum class Negatives : uint8_t { Refused, FromEnd };

// The offsets, in elements of `tensor`, that the indices select together, once they are broadcast.
// Its steps check every index.
Tensor offsets_into(const Tensor& tensor, std::span<const AxisIndex> indices, Negatives negatives,
                    Steps& steps);

// `origins` has the shape of `target`, and stride zero along each axis that `offsets` moves on.
void read_at_offsets(const Tensor& origins, const Tensor& offsets, const Tensor& target, Steps& steps);

enum class Combine : uint8_t { Replace, Add, Multiply, Max, Min };

// The reverse, in order and on one thread, since offsets may repeat. `values` has the shape of `origins`.
void write_at_offsets(const Tensor& values, const Tensor& origins, const Tensor& offsets, Combine combine,
                      Steps& steps);

// The view of a tensor's storage that a spec of constants describes.
Tensor seen_as(const Tensor& tensor, const ir::TensorSpec& spec);
// A 0-d tensor as a vector of one element; any other as it is.
Tensor with_an_axis(const Tensor& tensor);
// The view of `length` positions from `start` along an axis.
Tensor narrowed(const Tensor& tensor, int64_t axis, int64_t start, int64_t length);

}  // namespace rl::ops
