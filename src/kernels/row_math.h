// Arithmetic along short rows, in the dtypes and layouts that lane programs and matrix products do not serve.
#pragma once

#include "kernels/lane_op.h"

namespace rl::kernels {

// Rows of elements. A stride of zero repeats an element, or a row.
template <class T>
struct Rows {
  T* data;
  int64_t row_stride;
  int64_t stride;
};

// Whether map_doubles() knows the code.
constexpr bool maps_doubles(LaneCode code) {
  using enum LaneCode;
  return code == Add || code == Sub || code == Mul || code == Div || code == Sigmoid || code == Silu;
}

// The output's stride is one, and those of the inputs one or zero.
void map_doubles(LaneCode code, Rows<const double> x, Rows<const double> y, Rows<double> out, int64_t rows,
                 int64_t length);

// out += x * y, with any strides. It is quick where they are one or zero.
void add_products(Rows<const float> x, Rows<const float> y, Rows<float> out, int64_t rows, int64_t length);
void add_products(Rows<const double> x, Rows<const double> y, Rows<double> out, int64_t rows, int64_t length);

}  // namespace rl::kernels
