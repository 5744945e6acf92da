#include "kernels/row_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/row_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/partial_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

// Reads a row whose stride is one or zero.
template <class T>
struct Reader {
  static constexpr hn::ScalableTag<T> d{};

  HWY_INLINE Reader(const Rows<const T>& rows, int64_t row)
      : first(rows.data + row * rows.row_stride), repeats(rows.stride == 0) {}
  HWY_INLINE auto at(int64_t i) const { return repeats ? hn::Set(d, *first) : hn::LoadU(d, first + i); }
  HWY_INLINE auto last(int64_t i, int64_t count) const {
    return repeats ? hn::IfThenElseZero(hn::FirstN(d, count), hn::Set(d, *first))
                   : load_first(d, first + i, count);
  }

  const T* first;
  bool repeats;
};

template <class T>
void add_scattered_products(Rows<const T> x, Rows<const T> y, Rows<T> out, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < length; ++i) {
      out.data[row * out.row_stride + i * out.stride] +=
          x.data[row * x.row_stride + i * x.stride] * y.data[row * y.row_stride + i * y.stride];
    }
  }
}

template <class T>
void add_products_of(Rows<const T> x, Rows<const T> y, Rows<T> out, int64_t rows, int64_t length) {
  constexpr hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  if (x.stride > 1 || y.stride > 1 || out.stride > 1) return add_scattered_products(x, y, out, rows, length);
  const int64_t whole = length / kLanes * kLanes;
  const int64_t rest = length - whole;
  for (int64_t row = 0; row < rows; ++row) {
    const Reader<T> a(x, row);
    const Reader<T> b(y, row);
    T* const to = out.data + row * out.row_stride;
    if (out.stride == 0) {
      auto total = rest ? hn::Mul(a.last(whole, rest), b.last(whole, rest)) : hn::Zero(d);
      for (int64_t i = 0; i < whole; i += kLanes) total = hn::MulAdd(a.at(i), b.at(i), total);
      *to += hn::GetLane(hn::SumOfLanes(d, total));
      continue;
    }
    for (int64_t i = 0; i < whole; i += kLanes)
      hn::StoreU(hn::MulAdd(a.at(i), b.at(i), hn::LoadU(d, to + i)), d, to + i);
    if (rest) {
      const auto sums = hn::MulAdd(a.last(whole, rest), b.last(whole, rest), load_first(d, to + whole, rest));
      store_first(sums, d, to + whole, rest);
    }
  }
}

using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;

// e^x is 2^k e^r, with r within half of ln 2, where fourteen terms of the series leave less than 1e-17.
HWY_INLINE V sigmoid(V x) {
  constexpr D d;
  constexpr double kLimit = 708;
  constexpr double kRounder = 0x1.8p52 + 1023;  // leaves k and the exponent's bias in the lowest bits
  const V limit = hn::Set(d, kLimit);
  const V power = hn::IfThenElse(hn::Gt(x, limit), hn::Neg(limit), hn::Neg(x));
  const V rounded = hn::MulAdd(power, hn::Set(d, 1.4426950408889634), hn::Set(d, kRounder));
  const V k = hn::Sub(rounded, hn::Set(d, kRounder));
  const V r = hn::NegMulAdd(k, hn::Set(d, 1.90821492927058770002e-10),
                            hn::NegMulAdd(k, hn::Set(d, 6.93147180369123816490e-01), power));
  V series = hn::Zero(d);
  double factorial = 6227020800;
#pragma GCC unroll 14
  for (int term = 13; term >= 0; factorial /= term, --term)
    series = hn::MulAdd(series, r, hn::Set(d, 1 / factorial));
  const V scale = hn::BitCast(d, hn::ShiftLeft<52>(hn::BitCast(hn::RebindToUnsigned<D>(), rounded)));
  const V one = hn::Set(d, 1);
  return hn::IfThenZeroElse(hn::Gt(power, limit), hn::Div(one, hn::MulAdd(series, scale, one)));
}

template <LaneCode kCode>
HWY_INLINE V evaluate(V x, [[maybe_unused]] V y) {
  if constexpr (kCode == LaneCode::Add) return hn::Add(x, y);
  if constexpr (kCode == LaneCode::Sub) return hn::Sub(x, y);
  if constexpr (kCode == LaneCode::Mul) return hn::Mul(x, y);
  if constexpr (kCode == LaneCode::Div) return hn::Div(x, y);
  if constexpr (kCode == LaneCode::Sigmoid) return sigmoid(x);
  if constexpr (kCode == LaneCode::Silu) return hn::Mul(x, sigmoid(x));
}

template <LaneCode kCode>
void map_rows(Rows<const double> x, Rows<const double> y, Rows<double> out, int64_t rows, int64_t length) {
  constexpr D d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t whole = length / kLanes * kLanes;
  const int64_t rest = length - whole;
  for (int64_t row = 0; row < rows; ++row) {
    const Reader<double> a(x, row);
    const Reader<double> b(y, row);
    double* const to = out.data + row * out.row_stride;
    for (int64_t i = 0; i < whole; i += kLanes) hn::StoreU(evaluate<kCode>(a.at(i), b.at(i)), d, to + i);
    if (rest) store_first(evaluate<kCode>(a.last(whole, rest), b.last(whole, rest)), d, to + whole, rest);
  }
}

}  // namespace

void map_double_rows(LaneCode code, Rows<const double> x, Rows<const double> y, Rows<double> out,
                     int64_t rows, int64_t length) {
  using enum LaneCode;
  switch (code) {
    case Add: return map_rows<Add>(x, y, out, rows, length);
    case Sub: return map_rows<Sub>(x, y, out, rows, length);
    case Mul: return map_rows<Mul>(x, y, out, rows, length);
    case Div: return map_rows<Div>(x, y, out, rows, length);
    case Sigmoid: return map_rows<Sigmoid>(x, y, out, rows, length);
    default: return map_rows<Silu>(x, y, out, rows, length);
  }
}

void add_float_products(Rows<const float> x, Rows<const float> y, Rows<float> out, int64_t rows,
                        int64_t length) {
  add_products_of(x, y, out, rows, length);
}

void add_double_products(Rows<const double> x, Rows<const double> y, Rows<double> out, int64_t rows,
                         int64_t length) {
  add_products_of(x, y, out, rows, length);
}

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(map_double_rows);
HWY_EXPORT(add_float_products);
HWY_EXPORT(add_double_products);

void map_doubles(LaneCode code, Rows<const double> x, Rows<const double> y, Rows<double> out, int64_t rows,
                 int64_t length) {
  HWY_DYNAMIC_DISPATCH(map_double_rows)(code, x, y, out, rows, length);
}

void add_products(Rows<const float> x, Rows<const float> y, Rows<float> out, int64_t rows, int64_t length) {
  HWY_DYNAMIC_DISPATCH(add_float_products)(x, y, out, rows, length);
}

void add_products(Rows<const double> x, Rows<const double> y, Rows<double> out, int64_t rows,
                  int64_t length) {
  HWY_DYNAMIC_DISPATCH(add_double_products)(x, y, out, rows, length);
}

}  // namespace rl::kernels
#endif
