#include "kernels/normalize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize.cpp"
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
constexpr int64_t kGrain = 1 << 13;

// The last pass of softmax, over what the pass that summed the powers stored.
template <bool kLogarithm>
class SoftmaxEnd {
 public:
  HWY_INLINE explicit SoftmaxEnd(V total)
      : factor_(kLogarithm ? math::log(total) : hn::Div(hn::Set(d, 1), total)) {}

  static HWY_INLINE V stored(V shifted, V power) { return kLogarithm ? shifted : power; }
  HWY_INLINE V operator()(V stored) const {
    return kLogarithm ? hn::Sub(stored, factor_) : hn::Mul(stored, factor_);
  }

 private:
  V factor_;
};

template <bool kLogarithm>
HWY_INLINE void softmax_row(const float* input, int64_t length, float* output) {
  using End = SoftmaxEnd<kLogarithm>;
  const V highest = Fold<Reducer::Max>::run(input, length);
  const int64_t rest = length % kLanes;
  const int64_t whole = length - rest;
  V total = hn::Zero(d);
  for (int64_t i = 0; i < whole;) {
    // Subtotals keep the sum over a large vocabulary accurate.
    V subtotal = hn::Zero(d);
    for (const int64_t stop = std::min(whole, i + 128 * kLanes); i < stop; i += kLanes) {
      const V shifted = hn::Sub(hn::LoadU(d, input + i), highest);
      const V power = math::exp_of_nonpositive(shifted);
      subtotal = hn::Add(subtotal, power);
      hn::StoreU(End::stored(shifted, power), d, output + i);
    }
    total = hn::Add(total, subtotal);
  }
  V last = hn::Zero(d);
  if (rest) {
    const auto inside = hn::FirstN(d, rest);
    const V shifted = hn::IfThenElseZero(inside, hn::Sub(load_first(d, input + whole, rest), highest));
    const V power = math::exp_of_nonpositive(shifted);
    total = hn::Add(total, hn::IfThenElseZero(inside, power));
    last = End::stored(shifted, power);
  }
  const End end(hn::SumOfLanes(d, total));
  for (int64_t i = 0; i < whole; i += kLanes) hn::StoreU(end(hn::LoadU(d, output + i)), d, output + i);
  if (rest) store_first(end(last), d, output + whole, rest);
}

// Each of `width` lanes works down its own column.
template <bool kLogarithm>
HWY_INLINE void softmax_columns(const AxisSplit& split, int64_t width, const float* input, float* output) {
  using End = SoftmaxEnd<kLogarithm>;
  const int64_t span = split.length * split.inner;
  V highest = hn::Set(d, -math::kInfinity);
  for (int64_t i = 0; i < span; i += split.inner) highest = hn::Max(highest, load_first(d, input + i, width));
  V total = hn::Zero(d);
  for (int64_t i = 0; i < span; i += split.inner) {
    const V shifted = hn::Sub(load_first(d, input + i, width), highest);
    const V power = math::exp_of_nonpositive(shifted);
    total = hn::Add(total, power);
    store_first(End::stored(shifted, power), d, output + i, width);
  }
  const End end(total);
  for (int64_t i = 0; i < span; i += split.inner) {
    store_first(end(load_first(d, output + i, width)), d, output + i, width);
  }
}

// A task is a row, or one vector's worth of columns.
template <bool kLogarithm>
void softmax_tasks(const AxisSplit& split, int64_t begin, int64_t end, const float* input, float* output) {
  const int64_t strips = (split.inner + kLanes - 1) / kLanes;
  for (int64_t task = begin; task < end; ++task) {
    if (split.inner == 1) {
      softmax_row<kLogarithm>(input + task * split.length, split.length, output + task * split.length);
      continue;
    }
    const int64_t column = task % strips * kLanes;
    const int64_t start = task / strips * split.length * split.inner + column;
    softmax_columns<kLogarithm>(split, std::min(kLanes, split.inner - column), input + start, output + start);
  }
}

void normalize_some_rows(const RowNorm& norm, int64_t rows, const float* input, const float* weight,
                         const float* bias, float* output) {
  const int64_t length = norm.length;
  const V one = hn::Set(d, 1);
  const V zero = hn::Zero(d);
  const V count = hn::Set(d, static_cast<float>(length));
  const V epsilon = hn::Set(d, static_cast<float>(norm.epsilon));
  for (int64_t row = 0; row < rows; ++row, input += length, output += length) {
    const V mean = norm.subtracts_mean ? hn::Div(Fold<Reducer::Sum>::run(input, length), count) : zero;
    const V variance = hn::Div(Fold<Reducer::SumOfSquares>::run(input, length, mean), count);
    const V scale = hn::Div(one, hn::Sqrt(hn::Add(variance, epsilon)));
    int64_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      const V x = hn::Mul(hn::Sub(hn::LoadU(d, input + i), mean), scale);
      const V y =
          hn::MulAdd(x, weight ? hn::LoadU(d, weight + i) : one, bias ? hn::LoadU(d, bias + i) : zero);
      hn::StoreU(y, d, output + i);
    }
    if (const int64_t rest = length - i) {
      const V x = hn::Mul(hn::Sub(load_first(d, input + i, rest), mean), scale);
      const V y = hn::MulAdd(x, weight ? load_first(d, weight + i, rest) : one,
                             bias ? load_first(d, bias + i, rest) : zero);
      store_first(y, d, output + i, rest);
    }
  }
}

}  // namespace

void softmax_floats(const AxisSplit& split, bool logarithm, const float* input, float* output) {
  const int64_t strips = (split.inner + kLanes - 1) / kLanes;
  const int64_t task_size = split.length * std::min(split.inner, kLanes) + kLanes;
  parallel_ranges(split.outer * strips, kGrain / task_size, [&](int64_t begin, int64_t end) {
    (logarithm ? softmax_tasks<true> : softmax_tasks<false>)(split, begin, end, input, output);
  });
}

void normalize_floats(const RowNorm& norm, const float* input, const float* weight, const float* bias,
                      float* output) {
  parallel_ranges(norm.rows, kGrain / (norm.length + kLanes), [&](int64_t begin, int64_t end) {
    normalize_some_rows(norm, end - begin, input + begin * norm.length, weight, bias,
                        output + begin * norm.length);
  });
}

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {
namespace {

constexpr int64_t kDoublesGrain = 2048;

void softmax_column(int64_t length, int64_t stride, bool logarithm, const double* input, double* output) {
  const int64_t span = length * stride;
  double highest = -HUGE_VAL;
  for (int64_t i = 0; i < span; i += stride) highest = std::max(highest, input[i]);
  double total = 0;
  for (int64_t i = 0; i < span; i += stride) total += output[i] = std::exp(input[i] - highest);
  const double log_total = std::log(total);
  for (int64_t i = 0; i < span; i += stride) {
    output[i] = logarithm ? input[i] - highest - log_total : output[i] / total;
  }
}

void normalize_row(const RowNorm& norm, const double* input, const double* weight, const double* bias,
                   double* output) {
  const auto count = static_cast<double>(norm.length);
  const double mean = norm.subtracts_mean ? std::accumulate(input, input + norm.length, 0.0) / count : 0;
  double squares = 0;
  for (int64_t i = 0; i < norm.length; ++i) squares += (input[i] - mean) * (input[i] - mean);
  const double scale = 1 / std::sqrt(squares / count + norm.epsilon);
  for (int64_t i = 0; i < norm.length; ++i) {
    output[i] = (input[i] - mean) * scale * (weight ? weight[i] : 1) + (bias ? bias[i] : 0);
  }
}

}  // namespace

HWY_EXPORT(softmax_floats);
HWY_EXPORT(normalize_floats);

void softmax(const AxisSplit& split, bool logarithm, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(softmax_floats)(split, logarithm, input, output);
}

void softmax(const AxisSplit& split, bool logarithm, const double* input, double* output) {
  parallel_ranges(
      split.outer * split.inner, kDoublesGrain / (split.length + 1), [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t start = task / split.inner * split.length * split.inner + task % split.inner;
          softmax_column(split.length, split.inner, logarithm, input + start, output + start);
        }
      });
}

void normalize_rows(const RowNorm& norm, const float* input, const float* weight, const float* bias,
                    float* output) {
  HWY_DYNAMIC_DISPATCH(normalize_floats)(norm, input, weight, bias, output);
}

void normalize_rows(const RowNorm& norm, const double* input, const double* weight, const double* bias,
                    double* output) {
  parallel_ranges(norm.rows, kDoublesGrain / (norm.length + 1), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      normalize_row(norm, input + row * norm.length, weight, bias, output + row * norm.length);
    }
  });
}

}  // namespace rl::kernels
#endif
