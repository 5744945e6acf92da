// Matrix products in float and double. The right operand is packed first; the left is read in place.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/lane_op.h"

namespace rl::kernels {

// A right operand of `depth` rows and `columns` columns, before packing.
struct RightLayout {
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t depth_stride = 0;
  int64_t column_stride = 0;
  // Packing sorts the rows by their index modulo this, which turns a convolution's [channel, tap]
  // into [tap, channel].
  int64_t taps = 1;
};

// Packed, the columns form panels of this width, each stored row by row. The last panel is only as wide
// as the whole vectors that it needs. So the columns from `c`, a multiple of the width, are themselves a
// packed matrix, which starts at element `c * depth`. The width depends on the instruction set.
template <class T>
int64_t panel_width();

// In elements. Keep packed matrices aligned as Memory is.
template <class T>
int64_t packed_size(int64_t depth, int64_t columns);

// Both run on the calling thread.
template <class T>
void pack(const RightLayout& layout, const T* matrix, T* packed);
template <class T>
void unpack(const RightLayout& layout, const T* packed, T* matrix);

// out = activation(product * scale + bias + residual). Any pointer may be null.
template <class T>
struct Epilogue {
  const T* scale = nullptr;     // one for each column
  const T* bias = nullptr;      // one for each column
  const T* residual = nullptr;  // must not overlap the output
  int64_t residual_stride = 0;
  LaneOp activation;  // for float only

  // The epilogue of the part of the output that starts here.
  Epilogue at(int64_t row, int64_t column) const {
    return {scale ? scale + column : nullptr, bias ? bias + column : nullptr,
            residual ? residual + row * residual_stride + column : nullptr, residual_stride, activation};
  }
};

// out[rows, columns] = epilogue(left[rows, depth] x right[depth, columns]). Strides are between rows, whose
// own elements are adjacent.
template <class T>
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  const T* left = nullptr;
  int64_t left_stride = 0;
  const T* packed = nullptr;
  T* out = nullptr;
  int64_t out_stride = 0;
  bool accumulate = false;  // adds what `out` holds to the product, before the epilogue
  Epilogue<T> epilogue;

  // A convolution gathers its left operand. If set, row r starts at left + row_offsets[r].
  const int64_t* row_offsets = nullptr;
  // If not empty, a row is this many runs of equal length, at these distances from its start.
  std::span<const int64_t> run_offsets;
  // For the tiles of paired_gemm.h alone.
  const T* column_terms = nullptr;

  const T* row(int64_t index) const {
    return left + (row_offsets ? row_offsets[index] : index * left_stride);
  }
};

// Several products of one shape, and the distances between their operands.
struct Batch {
  int64_t count = 1;
  int64_t left_stride = 0;
  int64_t packed_stride = 0;
  int64_t out_stride = 0;
  int64_t epilogue_columns = 0;

  template <class T>
  Product<T> member(Product<T> first, int64_t index) const {
    first.left += index * left_stride;
    first.packed += index * packed_stride;
    first.out += index * out_stride;
    first.epilogue = first.epilogue.at(0, index * epilogue_columns);
    return first;
  }
};

// Shares the work among the workers if there is enough of it. Uses no scratch().
template <class T>
void multiply(const Product<T>& product, const Batch& batch = {});

// For use inside a task. `upcoming` is memory to fetch into the cache meanwhile, such as the next weights.
template <class T>
void multiply_on_this_thread(const Product<T>& product, std::span<const T> upcoming = {});

}  // namespace rl::kernels
