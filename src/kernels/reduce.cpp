#include "kernels/reduce.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr D d;
constexpr int64_t kLanes = hn::MaxLanes(d);
constexpr int64_t kGrain = 1 << 15;
constexpr int kStripVectors = 4;
constexpr int64_t kStrip = kStripVectors * kLanes;
constexpr int64_t kLeastRowsToShare = 16;

// What joins the results of parts.
template <Reducer kReducer>
constexpr Reducer kMerger = kReducer == Reducer::Max || kReducer == Reducer::Min ? kReducer : Reducer::Sum;

HWY_INLINE float finish(const Reduction& reduction, float total) {
  return reduction.takes_root ? std::sqrt(total / reduction.divisor) : total / reduction.divisor;
}

template <Reducer kReducer>
void reduce_rows(const Reduction& reduction, int64_t rows, int64_t length, const float* input,
                 float* output) {
  for (int64_t row = 0; row < rows; ++row) {
    const V centre = hn::Set(d, reduction.is_centred ? output[row] : 0);
    output[row] = finish(reduction, hn::GetLane(Fold<kReducer>::run(input + row * length, length, centre)));
  }
}

// One long row is cut into parts, which threads can share.
template <Reducer kReducer>
void reduce_all(const Reduction& reduction, int64_t length, const float* input, float* output) {
  constexpr int64_t kMostParts = 64;
  const int64_t parts = std::min(length / kGrain, kMostParts);
  const int64_t part_length = length / parts / kLanes * kLanes;
  float totals[kMostParts];
  std::fill_n(totals, parts, reduction.is_centred ? *output : 0);
  parallel_for(parts, [&](int64_t part, int) {
    const int64_t begin = part * part_length;
    reduce_rows<kReducer>({.is_centred = true}, 1, part + 1 < parts ? part_length : length - begin,
                          input + begin, totals + part);
  });
  *output = finish(reduction, hn::GetLane(Fold<kMerger<kReducer>>::run(totals, parts)));
}

// Folds the rows of a strip of several whole vectors, or else of `width` columns that fit in one.
template <Reducer kReducer, int kVectors>
void fold_strip(const float* input, int64_t rows, int64_t stride, int64_t width, const V* centres,
                V* results) {
  using F = Fold<kReducer>;
  V totals[kVectors];
  if (rows > F::kLongestChain) {
    fold_strip<kReducer, kVectors>(input, rows / 2, stride, width, centres, totals);
    fold_strip<kReducer, kVectors>(input + rows / 2 * stride, rows - rows / 2, stride, width, centres,
                                   results);
    for (int k = 0; k < kVectors; ++k) results[k] = F::merge(totals[k], results[k]);
    return;
  }
  V chains[kVectors];
#pragma GCC unroll 4
  for (int k = 0; k < kVectors; ++k) chains[k] = F::start();
  for (int64_t row = 0; row < rows; ++row, input += stride) {
#pragma GCC unroll 4
    for (int k = 0; k < kVectors; ++k) {
      const V x = kVectors > 1 ? hn::LoadU(d, input + k * kLanes) : load_first(d, input, width);
      chains[k] = F::take(chains[k], x, centres[k]);
    }
  }
#pragma GCC unroll 4
  for (int k = 0; k < kVectors; ++k) results[k] = chains[k];
}

template <Reducer kReducer, int kVectors>
void reduce_strip(const Reduction& reduction, const AxisSplit& split, int64_t width, const float* input,
                  float* output) {
  V centres[kVectors];
  V totals[kVectors];
  for (int k = 0; k < kVectors; ++k) {
    centres[k] = reduction.is_centred ? load_first(d, output + k * kLanes, width) : hn::Zero(d);
  }
  fold_strip<kReducer, kVectors>(input, split.length, split.inner, width, centres, totals);
  for (int k = 0; k < kVectors; ++k) {
    const V quotient = hn::Div(totals[k], hn::Set(d, reduction.divisor));
    store_first(reduction.takes_root ? hn::Sqrt(quotient) : quotient, d, output + k * kLanes, width);
  }
}

template <Reducer kReducer>
void reduce_columns(const Reduction& reduction, const AxisSplit& split, int64_t columns, const float* input,
                    float* output) {
  if (columns == kStrip)
    return reduce_strip<kReducer, kStripVectors>(reduction, split, kLanes, input, output);
  int64_t i = 0;
  if (columns >= 2 * kLanes) {
    reduce_strip<kReducer, 2>(reduction, split, kLanes, input, output);
    i = 2 * kLanes;
  }
  for (; i < columns; i += kLanes) {
    reduce_strip<kReducer, 1>(reduction, split, std::min(kLanes, columns - i), input + i, output + i);
  }
}

template <Reducer kReducer>
void reduce_all_columns(const Reduction& reduction, const AxisSplit& split, const float* input,
                        float* output) {
  for (int64_t column = 0; column < split.inner; column += kStrip) {
    reduce_columns<kReducer>(reduction, split, std::min(kStrip, split.inner - column), input + column,
                             output + column);
  }
}

// Each worker takes a share of the rows, which is how the step before wrote them, so they are in its cache.
template <Reducer kReducer>
void reduce_shared_rows(const Reduction& reduction, const AxisSplit& split, const float* input,
                        float* output) {
  const int64_t parts = worker_count();
  auto* const totals = reinterpret_cast<float*>(scratch(parts * split.inner * sizeof(float)));
  parallel_for(parts, [&](int64_t part, int) {
    const int64_t begin = split.length * part / parts;
    const AxisSplit share = {1, split.length * (part + 1) / parts - begin, split.inner};
    reduce_all_columns<kReducer>({kReducer}, share, input + begin * split.inner, totals + part * split.inner);
  });
  reduce_all_columns<kMerger<kReducer>>(reduction, {1, parts, split.inner}, totals, output);
}

template <Reducer kReducer>
void reduce_with(const Reduction& reduction, const AxisSplit& split, const float* input, float* output) {
  const int64_t length = split.length;
  if (split.inner == 1) {
    if (split.outer == 1 && length >= 2 * kGrain)
      return reduce_all<kReducer>(reduction, length, input, output);
    parallel_ranges(split.outer, kGrain / (length + kLanes), [&](int64_t begin, int64_t end) {
      reduce_rows<kReducer>(reduction, end - begin, length, input + begin * length, output + begin);
    });
    return;
  }
  const bool is_large = length * split.inner >= kGrain && length >= kLeastRowsToShare * worker_count();
  if (split.outer == 1 && worker_count() > 1 && is_large && !reduction.is_centred) {
    return reduce_shared_rows<kReducer>(reduction, split, input, output);
  }
  const int64_t strips = (split.inner + kStrip - 1) / kStrip;
  parallel_ranges(split.outer * strips, kGrain / kStrip / (length + 1), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t start = task / strips * split.inner;
      const int64_t column = task % strips * kStrip;
      reduce_columns<kReducer>(reduction, split, std::min(kStrip, split.inner - column),
                               input + start * length + column, output + start + column);
    }
  });
}

}  // namespace

void reduce_floats(const Reduction& reduction, const AxisSplit& split, const float* input, float* output) {
  using enum Reducer;
  switch (reduction.reducer) {
    case Sum: return reduce_with<Sum>(reduction, split, input, output);
    case SumOfMagnitudes: return reduce_with<SumOfMagnitudes>(reduction, split, input, output);
    case SumOfSquares: return reduce_with<SumOfSquares>(reduction, split, input, output);
    case Max: return reduce_with<Max>(reduction, split, input, output);
    case Min: return reduce_with<Min>(reduction, split, input, output);
  }
}

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(reduce_floats);

void reduce(const Reduction& reduction, const AxisSplit& split, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(reduce_floats)(reduction, split, input, output);
}

}  // namespace rl::kernels
#endif
