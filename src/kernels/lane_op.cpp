#include "kernels/lane_op.h"

#include <array>
#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/lane_op.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/partial_vector-inl.h"
#include "kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using enum LaneCode;
constexpr D d;
constexpr int64_t kLanes = hn::MaxLanes(d);

HWY_INLINE V splat(float value) { return hn::Set(d, value); }

HWY_INLINE V hard_sigmoid(V x) {
  return hn::Mul(math::at_most(math::at_least(hn::Add(x, splat(3)), splat(0)), splat(6)), splat(1.0f / 6));
}

HWY_INLINE V leaky_relu(V x, V slope) { return hn::IfThenElse(hn::Gt(x, splat(0)), x, hn::Mul(x, slope)); }

HWY_INLINE V elu(V x, V alpha) {
  const V negative = math::expm1_in_range(math::at_most(math::at_least(x, splat(-20)), splat(0)));
  return hn::IfThenElse(hn::Gt(x, splat(0)), x, hn::Mul(negative, alpha));
}

HWY_INLINE V softplus(V x, V beta, V threshold) {
  const V scaled = hn::Mul(x, beta);
  return hn::IfThenElse(hn::Gt(scaled, threshold), x, hn::Div(math::log1p(math::exp(scaled)), beta));
}

// tanh(log(1 + e)) is n / (n + 2), where n = e * (e + 2).
HWY_INLINE V mish(V x) {
  const V e = math::exp(math::at_most(x, splat(20)));
  const V n = hn::Mul(e, hn::Add(e, splat(2)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2))));
}

HWY_NOINLINE V sine_by_lanes(V x, bool cosine) {
  HWY_ALIGN float lanes[kLanes];
  hn::Store(x, d, lanes);
  for (float& lane : lanes) lane = cosine ? std::cos(lane) : std::sin(lane);
  return hn::Load(d, lanes);
}

// Takes off a multiple of pi, in three parts. That is exact only with fused multiply-adds and a modest x.
template <bool kCosine>
HWY_INLINE V sine(V x) {
  if (!HWY_NATIVE_FMA || !hn::AllTrue(d, hn::Lt(hn::Abs(x), splat(30000)))) return sine_by_lanes(x, kCosine);
  const V phase = splat(kCosine ? 0.5f : 0.0f);
  const V rounded = hn::Add(hn::MulAdd(x, splat(0.318309886f), phase), splat(math::kRounder));
  const V turns = hn::Sub(hn::Sub(rounded, splat(math::kRounder)), phase);
  V r = hn::NegMulAdd(turns, splat(3.14159274f), x);
  r = hn::NegMulAdd(turns, splat(-8.74227766e-08f), r);
  r = hn::NegMulAdd(turns, splat(-3.43024902e-15f), r);
  const V square = hn::Mul(r, r);
  const V tail = math::polynomial(square, -0.166666582f, 0.00833304971f, -0.000198083057f, 2.60277602e-06f);
  const V sign = hn::BitCast(d, hn::ShiftLeft<31>(hn::BitCast(hn::RebindToSigned<D>(), rounded)));
  return hn::Xor(hn::MulAdd(hn::Mul(r, square), tail, r), sign);
}

template <LaneCode kCode>
HWY_INLINE V unary(V x, [[maybe_unused]] V a, [[maybe_unused]] V b) {
  if constexpr (kCode == Identity) return x;
  if constexpr (kCode == Clamp) return math::at_most(math::at_least(x, a), b);
  if constexpr (kCode == Affine) return hn::MulAdd(x, a, b);
  if constexpr (kCode == Gelu) return math::gelu(x);
  if constexpr (kCode == GeluTanh) return math::gelu_tanh(x);
  if constexpr (kCode == Silu) return math::silu(x);
  if constexpr (kCode == Sigmoid) return math::sigmoid(x);
  if constexpr (kCode == Tanh) return math::tanh(x);
  if constexpr (kCode == HardSwish) return hn::Mul(x, hard_sigmoid(x));
  if constexpr (kCode == HardSigmoid) return hard_sigmoid(x);
  if constexpr (kCode == LeakyRelu) return leaky_relu(x, a);
  if constexpr (kCode == Elu) return elu(x, a);
  if constexpr (kCode == Softplus) return softplus(x, a, b);
  if constexpr (kCode == Mish) return mish(x);
  if constexpr (kCode == DivideBy) return hn::Div(x, a);
  if constexpr (kCode == Reciprocal) return hn::Div(a, x);
  if constexpr (kCode == Abs) return hn::Abs(x);
  if constexpr (kCode == Square) return hn::Mul(x, x);
  if constexpr (kCode == Cube) return hn::Mul(hn::Mul(x, x), x);
  if constexpr (kCode == Sqrt) return hn::Sqrt(x);
  if constexpr (kCode == Rsqrt) return hn::Div(splat(1), hn::Sqrt(x));
  if constexpr (kCode == Floor) return hn::Floor(x);
  if constexpr (kCode == Ceil) return hn::Ceil(x);
  if constexpr (kCode == Trunc) return hn::Trunc(x);
  if constexpr (kCode == Round) return hn::Round(x);
  if constexpr (kCode == Exp) return math::exp(x);
  if constexpr (kCode == Expm1) return math::expm1(x);
  if constexpr (kCode == Log) return math::log(x);
  if constexpr (kCode == Log1p) return math::log1p(x);
  if constexpr (kCode == Erf) return math::erf(x);
  if constexpr (kCode == Sin || kCode == Cos) return sine < kCode == Cos > (x);
}

template <LaneCode kCode>
HWY_INLINE V evaluate(V x, [[maybe_unused]] V y, [[maybe_unused]] V z, [[maybe_unused]] V a,
                      [[maybe_unused]] V b) {
  if constexpr (arity(kCode) == 1) return unary<kCode>(x, a, b);
  if constexpr (kCode == Add) return hn::Add(x, y);
  if constexpr (kCode == Mul) return hn::Mul(x, y);
  if constexpr (kCode == Sub) return hn::Sub(x, y);
  if constexpr (kCode == Div) return hn::Div(x, y);
  if constexpr (kCode == AddScaled) return hn::MulAdd(a, y, x);
  if constexpr (kCode == Maximum) return math::maximum(x, y);
  if constexpr (kCode == Minimum) return math::minimum(x, y);
  if constexpr (kCode == Prelu) return leaky_relu(x, y);
  if constexpr (kCode == Fill) return hn::IfThenElse(hn::Eq(y, splat(0)), x, a);
  if constexpr (kCode == MulAdd) return hn::MulAdd(x, y, z);
  if constexpr (kCode == Select) return hn::IfThenElse(hn::Eq(z, splat(0)), y, x);
}

// One row of an input. A repeated element is spread over `spread` and read with a step of zero, so that
// one loop serves every kind of broadcasting.
class RowReader {
 public:
  HWY_INLINE RowReader(const LaneInput& input, int64_t row, float* spread)
      : at_(input.data + row * input.row_stride) {
    if (!input.repeats) return;
    hn::Store(splat(*at_), d, spread);
    at_ = spread;
    step_ = 0;
  }

  HWY_INLINE V next() { return hn::LoadU(d, std::exchange(at_, at_ + step_)); }
  HWY_INLINE V last(int64_t count) const { return load_first(d, at_, count); }

 private:
  const float* at_;
  int64_t step_ = kLanes;
};

template <LaneCode kCode>
void run(LaneOp op, const LaneInput* inputs, float* output, int64_t rows, int64_t length,
         int64_t row_stride) {
  constexpr bool kReadsY = arity(kCode) > 1;
  constexpr bool kReadsZ = arity(kCode) > 2;
  const V a = splat(op.a);
  const V b = splat(op.b);
  constexpr LaneInput kUnused{};
  const LaneInput copies[] = {inputs[0], kReadsY ? inputs[1] : kUnused, kReadsZ ? inputs[2] : kUnused};
  HWY_ALIGN float spread[3][kLanes];
  for (int64_t row = 0; row < rows; ++row, output += row_stride) {
    RowReader x(copies[0], row, spread[0]);
    RowReader y(copies[1], row, spread[1]);
    RowReader z(copies[2], row, spread[2]);
    int64_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      const V result = evaluate<kCode>(x.next(), kReadsY ? y.next() : a, kReadsZ ? z.next() : a, a, b);
      hn::StoreU(result, d, output + i);
    }
    if (const int64_t rest = length - i) {
      const V result =
          evaluate<kCode>(x.last(rest), kReadsY ? y.last(rest) : a, kReadsZ ? z.last(rest) : a, a, b);
      store_first(result, d, output + i, rest);
    }
  }
}

template <int... kCodes>
constexpr std::array<LaneFunction, kLaneCodes> list_functions(std::integer_sequence<int, kCodes...>) {
  return {&run<static_cast<LaneCode>(kCodes)>...};
}

constexpr auto kFunctions = list_functions(std::make_integer_sequence<int, kLaneCodes>());

}  // namespace

LaneFunction find_lane_function(LaneCode code) { return kFunctions[static_cast<size_t>(code)]; }

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(find_lane_function);

LaneFunction lane_function(LaneCode code) { return HWY_DYNAMIC_DISPATCH(find_lane_function)(code); }

void activate(LaneOp op, float* data, int64_t rows, int64_t length, int64_t stride) {
  if (op.code == LaneCode::Identity) return;
  if (stride == length) length *= std::exchange(rows, 1);
  const LaneInput input{data, stride, false};
  lane_function(op.code)(op, &input, data, rows, length, stride);
}

}  // namespace rl::kernels
#endif
