// Float32 functions on Highway vectors, good to a few units in the last place. NaN gives NaN, and
// infinities give what PyTorch gives. The coefficients are weighted minimax fits.
#if defined(RELIGHT_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RELIGHT_VECTOR_MATH_INL_H
#undef RELIGHT_VECTOR_MATH_INL_H
#else
#define RELIGHT_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375f;
inline constexpr float kLn2Low = -2.12194440e-4f;
// Adding this rounds a small float to an integer, which then sits in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23f;
// The same, but the low bits are then those of the exponent of two to that integer.
inline constexpr float kBiasedRounder = kRounder + 127;
inline constexpr float kLog2E = 1.44269504f;

template <class V>
HWY_INLINE V splat(float value) {
  return hn::Set(hn::DFromV<V>(), value);
}

// max(x, low) that keeps a NaN in x. An x86 maximum returns its second operand if either is NaN.
template <class V>
HWY_INLINE V at_least(V x, V low) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3) return hn::Max(low, x);
  return hn::IfThenElse(hn::Lt(x, low), low, x);
}

template <class V>
HWY_INLINE V at_most(V x, V high) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3) return hn::Min(high, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
}

// These keep a NaN in either operand.
template <class V>
HWY_INLINE V maximum(V x, V y) {
  return hn::IfThenElse(hn::IsNaN(y), y, at_least(x, y));
}

template <class V>
HWY_INLINE V minimum(V x, V y) {
  return hn::IfThenElse(hn::IsNaN(y), y, at_most(x, y));
}

// The constant term comes first.
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat<V>(constant);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat<V>(constant));
  }
}

// 2^n, given n + kBiasedRounder.
template <class V>
HWY_INLINE V power_of_biased(V biased) {
  const hn::DFromV<V> d;
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<decltype(d)>(), biased)));
}

// 2^n, for a whole n in [-126, 127].
template <class V>
HWY_INLINE V power_of_two(V n) {
  return power_of_biased(hn::Add(n, splat<V>(kBiasedRounder)));
}

// x * 2^n, for a whole n in [-252, 254].
template <class V>
HWY_INLINE V scaled(V x, V n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(V) == 64) return V{_mm512_scalef_ps(x.raw, n.raw)};
#endif
  const V half = hn::Sub(hn::MulAdd(n, splat<V>(0.5f), splat<V>(kRounder)), splat<V>(kRounder));
  return hn::Mul(hn::Mul(x, power_of_two(half)), power_of_two(hn::Sub(n, half)));
}

// Finds a whole n, and returns q, such that e^x = 2^n * (1 + q).
template <class V>
HWY_INLINE V reduce_exp(V x, V& n) {
  n = hn::Sub(hn::MulAdd(x, splat<V>(kLog2E), splat<V>(kRounder)), splat<V>(kRounder));
  const V r = hn::NegMulAdd(n, splat<V>(kLn2Low), hn::NegMulAdd(n, splat<V>(kLn2High), x));
  const V tail = polynomial(r, 0.49999997f, 0.166665435f, 0.0416672006f, 0.00836658012f, 0.00138825097f);
  return hn::MulAdd(hn::Mul(r, r), tail, r);
}

template <class V>
HWY_INLINE V exp(V x) {
  V n;
  const V q = reduce_exp(at_most(at_least(x, splat<V>(-105)), splat<V>(89)), n);
  return scaled(hn::Add(q, splat<V>(1)), n);
}

// e^x for x <= 0, as softmax needs it. What would be subnormal is zero, since many processors stall on
// subnormals and a masked score would meet that stall every time.
template <class V>
HWY_INLINE V exp_of_nonpositive(V x) {
  const auto vanishes = hn::Lt(x, splat<V>(-87));
  V n;
  const V q = reduce_exp(hn::IfThenZeroElse(vanishes, x), n);
  const V power = hn::IfThenZeroElse(vanishes, power_of_two(n));
  return hn::MulAdd(q, power, power);
}

// e^x - 1, for x in [-87, 88].
template <class V>
HWY_INLINE V expm1_in_range(V x) {
  V n;
  const V q = reduce_exp(x, n);
  const V power = power_of_two(n);
  return hn::MulAdd(q, power, hn::Sub(power, splat<V>(1)));
}

template <class V>
HWY_INLINE V expm1(V x) {
  const V small = expm1_in_range(at_most(at_least(x, splat<V>(-20)), splat<V>(20)));
  return hn::IfThenElse(hn::Gt(x, splat<V>(20)), exp(x), hn::CopySign(small, x));
}

template <class V>
HWY_INLINE V log(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const auto subnormal = hn::Lt(x, splat<V>(0x1p-126f));
  const auto bits = hn::BitCast(ints, hn::IfThenElse(subnormal, hn::Mul(x, splat<V>(0x1p23f)), x));
  // x = 2^n * (1 + f), with 1 + f between the square roots of a half and of two.
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(ints, splat<V>(0.707106781f))));
  const V f = hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent))), splat<V>(1));
  const V n = hn::Sub(hn::ConvertTo(d, exponent), hn::IfThenElseZero(subnormal, splat<V>(23)));
  const V tail = polynomial(f, -0.499999911f, 0.333339512f, -0.250017554f, 0.199620724f, -0.165705085f,
                            0.149179757f, -0.143075168f, 0.0873482972f);
  const V low = hn::MulAdd(n, splat<V>(kLn2Low), hn::MulAdd(hn::Mul(f, f), tail, f));
  const V finite = hn::MulAdd(n, splat<V>(kLn2High), low);
  const V not_positive = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), splat<V>(-kInfinity), splat<V>(kNaN));
  const V positive = hn::IfThenElse(hn::Lt(x, splat<V>(kInfinity)), finite, x);
  return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), positive, not_positive);
}

// The ratio of x to what survives of it in 1 + x makes up for the rounding of that sum.
template <class V>
HWY_INLINE V log1p(V x) {
  const V sum = hn::Add(x, splat<V>(1));
  const V corrected = hn::Mul(log(sum), hn::Div(x, hn::Sub(sum, splat<V>(1))));
  return hn::IfThenElse(hn::Or(hn::Eq(sum, splat<V>(1)), hn::Eq(x, splat<V>(kInfinity))), x, corrected);
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V magnitude = at_most(hn::Abs(x), splat<V>(10));
  const V grown = expm1_in_range(hn::Add(magnitude, magnitude));
  return hn::CopySign(hn::Div(grown, hn::Add(grown, splat<V>(2))), x);
}

// 2^f, for f in [-1/2, 1/2].
template <class V>
HWY_INLINE V exp2_of_fraction(V f) {
  return polynomial(f, 1.0f, 0.693147004f, 0.240222424f, 0.0555073358f, 0.00967151299f, 0.00132647261f);
}

// 1 + e^-x, whose reciprocal is the sigmoid. Its relative error grows to 1e-6 where e^-x nears overflow,
// which saves the second step of the range reduction. 2^128 is infinity, as it should be here.
template <class V>
HWY_INLINE V sigmoid_divisor(V x) {
  const V bounded = at_most(at_least(x, splat<V>(-89)), splat<V>(20));
  const V biased = hn::MulAdd(bounded, splat<V>(-kLog2E), splat<V>(kBiasedRounder));
  const V fraction = hn::MulAdd(bounded, splat<V>(-kLog2E), hn::Sub(splat<V>(kBiasedRounder), biased));
  return hn::MulAdd(exp2_of_fraction(fraction), power_of_biased(biased), splat<V>(1));
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return hn::Div(splat<V>(1), sigmoid_divisor(x));
}

template <class V>
HWY_INLINE V silu(V x) {
  return hn::Div(x, sigmoid_divisor(x));
}

// 1 - e^(x * P(x)), where x * P(x) fits log(erfc(x)).
template <class V>
HWY_INLINE V erf(V x) {
  const V a = at_most(hn::Abs(x), splat<V>(4));
  const V slope = polynomial(a, -1.12837923f, -0.636616468f, -0.102814414f, 0.0193217155f, -0.000205715754f,
                             -0.0012517469f, 0.000381000747f, -4.0707946e-05f);
  return hn::CopySign(expm1_in_range(hn::Mul(a, slope)), x);
}

// x * Phi(x). The normal distribution's tail is 2^P(|x|), which needs no division. As in PyTorch, the
// error for x < -1 is small in absolute terms only.
template <class V>
HWY_INLINE V gelu(V x) {
  const V t = polynomial(hn::Abs(x), -1.0f, -1.15111625f, -0.459095448f, -0.0528658293f, 0.00761185167f,
                         -0.00055614661f, -1.55463003e-05f, 4.37378822e-06f);
  const V biased = hn::Add(t, splat<V>(kBiasedRounder));
  const V fraction = exp2_of_fraction(hn::Sub(t, hn::Sub(biased, splat<V>(kBiasedRounder))));
  const V tail =
      hn::IfThenZeroElse(hn::Gt(hn::Abs(x), splat<V>(6)), hn::Mul(fraction, power_of_biased(biased)));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat<V>(0)), tail, hn::Sub(splat<V>(1), tail)));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), where u = sqrt(2 / pi) * (x + 0.044715 x^3).
template <class V>
HWY_INLINE V gelu_tanh(V x) {
  return hn::Div(x, sigmoid_divisor(hn::Mul(x, polynomial(hn::Mul(x, x), 1.59576912f, 0.0713548163f))));
}

}  // namespace rl::kernels::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
