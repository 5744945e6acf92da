#include "kernels/dot_products.h"

#include <algorithm>

#include "base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dot_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

template <class T>
T dot(const T* x, const T* y, int64_t count) {
  constexpr int kSums = 4;
  constexpr int64_t kStep = kSums * kLanesOf<T>;
  // Summing in blocks keeps the rounding error of a long vector small.
  constexpr int64_t kBlock = 256 * kStep;
  const hn::ScalableTag<T> d;
  auto total = hn::Zero(d);
  int64_t i = 0;
  while (i + kStep <= count) {
    VectorOf<T> sums[kSums] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (const int64_t end = std::min(count, i + kBlock); i + kStep <= end;) {
      HWY_UNROLL(4)
      for (int s = 0; s < kSums; ++s, i += kLanesOf<T>)
        sums[s] = hn::MulAdd(hn::LoadU(d, x + i), hn::LoadU(d, y + i), sums[s]);
    }
    total = hn::Add(total, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  }
  for (; i < count; i += kLanesOf<T>)
    total = hn::MulAdd(load_some(x + i, count - i), load_some(y + i, count - i), total);
  return hn::GetLane(hn::SumOfLanes(d, total));
}

float float_dot(const float* x, const float* y, int64_t count) { return dot(x, y, count); }
double double_dot(const double* x, const double* y, int64_t count) { return dot(x, y, count); }

}  // namespace
}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {
namespace {

HWY_EXPORT(float_dot);
HWY_EXPORT(double_dot);

float dot(const float* x, const float* y, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(float_dot)(x, y, count);
}
double dot(const double* x, const double* y, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(double_dot)(x, y, count);
}

template <class T>
void multiply_part_of_row(const Product<T>& product, int64_t column_stride, int64_t row, int64_t begin,
                          int64_t end) {
  const Epilogue<T> epilogue = product.epilogue.at(row, 0);
  T* const out = product.out + row * product.out_stride;
  for (int64_t column = begin; column < end; ++column) {
    T sum =
        dot(product.left + row * product.left_stride, product.packed + column * column_stride, product.depth);
    if (epilogue.scale) sum *= epilogue.scale[column];
    if (epilogue.bias) sum += epilogue.bias[column];
    out[column] = epilogue.residual ? sum + epilogue.residual[column] : sum;
  }
  if constexpr (std::is_same_v<T, float>) activate(epilogue.activation, out + begin, 1, end - begin, 0);
}

}  // namespace

template <class T>
void multiply_by_dots(const Product<T>& product, int64_t column_stride, const Batch& batch) {
  constexpr int64_t kElementsForTask = 128 << 10;
  constexpr int64_t kElementsForCall = 64;
  const int64_t columns = product.columns;
  const int64_t grain = kElementsForTask / (product.depth + kElementsForCall);
  parallel_ranges(batch.count * product.rows * columns, grain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / columns; row * columns < end; ++row) {
      multiply_part_of_row(batch.member(product, row / product.rows), column_stride, row % product.rows,
                           std::max<int64_t>(0, begin - row * columns),
                           std::min(columns, end - row * columns));
    }
  });
}

template void multiply_by_dots(const Product<float>&, int64_t, const Batch&);
template void multiply_by_dots(const Product<double>&, int64_t, const Batch&);

}  // namespace rl::kernels
#endif
