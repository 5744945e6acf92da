// The vector loops of a Fourier transform. Each reads one pair of planes and writes another, and may touch
// kFftSlack elements beyond their ends.
#pragma once

#include "kernels/fft.h"

namespace rl::kernels {

inline constexpr int64_t kFftSlack = 16;
inline constexpr int kFftRadices[] = {4, 2, 3, 5, 7};

// One pass of Stockham's transform, which needs no reordering at the end.
template <class T>
struct FftPass {
  int radix;
  int64_t count;  // the length, over this radix and those before it
  int64_t done;   // the product of the radices before it
  int64_t width;
  const std::complex<T>* roots;  // exp(-2 pi i k / length) for each k
  FftPlanes<T> from;
  FftPlanes<T> to;
};

void fft_pass(const FftPass<float>& pass);
void fft_pass(const FftPass<double>& pass);

// to[i][column] = from[i][column] * factors[i]
template <class T>
struct FftProduct {
  int64_t count;
  int64_t width;
  const std::complex<T>* factors;
  FftPlanes<T> from;
  FftPlanes<T> to;
};

void fft_product(const FftProduct<float>& product);
void fft_product(const FftProduct<double>& product);

}  // namespace rl::kernels
