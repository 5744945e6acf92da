#include "kernels/fft_passes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fft_passes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct ComplexLanes {
  static constexpr hn::ScalableTag<T> d{};
  static constexpr int64_t kCount = hn::MaxLanes(d);
  static_assert(kCount <= kFftSlack);

  static HWY_INLINE ComplexLanes load(FftPlanes<T> from, int64_t at) {
    return {hn::LoadU(d, from.real + at), hn::LoadU(d, from.imag + at)};
  }
  HWY_INLINE void store(FftPlanes<T> to, int64_t at) const {
    hn::StoreU(real, d, to.real + at);
    hn::StoreU(imag, d, to.imag + at);
  }
  HWY_INLINE ComplexLanes plus(ComplexLanes z) const {
    return {hn::Add(real, z.real), hn::Add(imag, z.imag)};
  }
  HWY_INLINE ComplexLanes minus(ComplexLanes z) const {
    return {hn::Sub(real, z.real), hn::Sub(imag, z.imag)};
  }
  HWY_INLINE ComplexLanes plus_i(ComplexLanes z) const {
    return {hn::Sub(real, z.imag), hn::Add(imag, z.real)};
  }
  HWY_INLINE ComplexLanes minus_i(ComplexLanes z) const {
    return {hn::Add(real, z.imag), hn::Sub(imag, z.real)};
  }
  HWY_INLINE ComplexLanes plus_scaled(ComplexLanes z, T factor) const {
    return {hn::MulAdd(z.real, hn::Set(d, factor), real), hn::MulAdd(z.imag, hn::Set(d, factor), imag)};
  }
  HWY_INLINE ComplexLanes times(const std::complex<T>& factor) const {
    const auto a = hn::Set(d, factor.real());
    const auto b = hn::Set(d, factor.imag());
    return {hn::NegMulAdd(imag, b, hn::Mul(real, a)), hn::MulAdd(real, b, hn::Mul(imag, a))};
  }

  hn::Vec<hn::ScalableTag<T>> real;
  hn::Vec<hn::ScalableTag<T>> imag;
};

// Terms j and kRadix - j have conjugate roots, which halves the work. roots[k * step] is the k-th of them.
template <int kRadix, class T>
HWY_INLINE void odd_butterfly(ComplexLanes<T> (&x)[kRadix], const std::complex<T>* roots, int64_t step) {
  constexpr int kHalf = kRadix / 2;
  const ComplexLanes<T> first = x[0];
  ComplexLanes<T> sums[kHalf];
  ComplexLanes<T> differences[kHalf];
#pragma GCC unroll 3
  for (int j = 1; j <= kHalf; ++j) {
    sums[j - 1] = x[j].plus(x[kRadix - j]);
    differences[j - 1] = x[j].minus(x[kRadix - j]);
    x[0] = x[0].plus(sums[j - 1]);
  }
#pragma GCC unroll 3
  for (int k = 1; k <= kHalf; ++k) {
    ComplexLanes<T> even = first;
    ComplexLanes<T> odd = {hn::Zero(first.d), hn::Zero(first.d)};
#pragma GCC unroll 3
    for (int j = 1; j <= kHalf; ++j) {
      const std::complex<T>& root = roots[j * k % kRadix * step];
      even = even.plus_scaled(sums[j - 1], root.real());
      odd = odd.plus_scaled(differences[j - 1], root.imag());
    }
    x[k] = even.plus_i(odd);
    x[kRadix - k] = even.minus_i(odd);
  }
}

template <int kRadix, class T>
HWY_INLINE void butterfly(ComplexLanes<T> (&x)[kRadix], [[maybe_unused]] const std::complex<T>* roots,
                          [[maybe_unused]] int64_t step) {
  if constexpr (kRadix == 2) {
    const auto sum = x[0].plus(x[1]);
    x[1] = x[0].minus(x[1]);
    x[0] = sum;
  } else if constexpr (kRadix == 4) {
    const auto even_sum = x[0].plus(x[2]);
    const auto even_difference = x[0].minus(x[2]);
    const auto odd_sum = x[1].plus(x[3]);
    const auto odd_difference = x[1].minus(x[3]);
    x[0] = even_sum.plus(odd_sum);
    x[1] = even_difference.minus_i(odd_difference);
    x[2] = even_sum.minus(odd_sum);
    x[3] = even_difference.plus_i(odd_difference);
  } else {
    odd_butterfly(x, roots, step);
  }
}

// A run's last vector is stored first and whole: what it spills into the next runs is overwritten later.
template <int kRadix, class T>
void pass_of_radix(const FftPass<T> pass) {
  using Lanes = ComplexLanes<T>;
  const int64_t run = pass.done * pass.width;
  for (int64_t i = 0; i < pass.count; ++i) {
    for (int64_t at = (run - 1) / Lanes::kCount * Lanes::kCount; at >= 0; at -= Lanes::kCount) {
      Lanes x[kRadix];
#pragma GCC unroll 7
      for (int j = 0; j < kRadix; ++j) x[j] = Lanes::load(pass.from, (i + j * pass.count) * run + at);
      butterfly(x, pass.roots, pass.count * pass.done);
      x[0].store(pass.to, i * kRadix * run + at);
#pragma GCC unroll 6
      for (int k = 1; k < kRadix; ++k) {
        x[k].times(pass.roots[i * k * pass.done]).store(pass.to, (i * kRadix + k) * run + at);
      }
    }
  }
}

template <class T>
void run_pass(const FftPass<T>& pass) {
  switch (pass.radix) {
    case 2: return pass_of_radix<2>(pass);
    case 3: return pass_of_radix<3>(pass);
    case 4: return pass_of_radix<4>(pass);
    case 5: return pass_of_radix<5>(pass);
    default: return pass_of_radix<7>(pass);
  }
}

template <class T>
void run_product(const FftProduct<T> product) {
  using Lanes = ComplexLanes<T>;
  for (int64_t i = 0; i < product.count; ++i) {
    for (int64_t at = i * product.width; at < (i + 1) * product.width; at += Lanes::kCount) {
      Lanes::load(product.from, at).times(product.factors[i]).store(product.to, at);
    }
  }
}

}  // namespace

void fft_pass_of_floats(const FftPass<float>& pass) { run_pass(pass); }
void fft_pass_of_doubles(const FftPass<double>& pass) { run_pass(pass); }
void fft_product_of_floats(const FftProduct<float>& product) { run_product(product); }
void fft_product_of_doubles(const FftProduct<double>& product) { run_product(product); }

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(fft_pass_of_floats);
HWY_EXPORT(fft_pass_of_doubles);
HWY_EXPORT(fft_product_of_floats);
HWY_EXPORT(fft_product_of_doubles);

void fft_pass(const FftPass<float>& pass) { HWY_DYNAMIC_DISPATCH(fft_pass_of_floats)(pass); }
void fft_pass(const FftPass<double>& pass) { HWY_DYNAMIC_DISPATCH(fft_pass_of_doubles)(pass); }
void fft_product(const FftProduct<float>& product) { HWY_DYNAMIC_DISPATCH(fft_product_of_floats)(product); }
void fft_product(const FftProduct<double>& product) { HWY_DYNAMIC_DISPATCH(fft_product_of_doubles)(product); }

}  // namespace rl::kernels
#endif
