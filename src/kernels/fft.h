// Discrete Fourier transforms of any length, over the rows of a matrix.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace rl::kernels {

enum class FftData : uint8_t {
  Real,
  Complex,
  Half,  // the first length / 2 + 1 complex numbers of a sequence whose others are their conjugates
};

struct FftShape {
  int64_t rows = 0;
  int64_t length = 1;
  int64_t input_length = 0;  // a longer row is cut short, and a shorter one ends in zeros
  FftData input = FftData::Complex;
  FftData output = FftData::Complex;
  bool is_inverse = false;
  double scale = 1;
};

// A block of rows as two planes of [length][width], so that a vector's lanes share their twiddle factor.
template <class T>
struct FftPlanes {
  T* real;
  T* imag;
};

// For float and double. Complex numbers are pairs, and rows have no gaps.
template <class T>
class Fft {
 public:
  explicit Fft(const FftShape& shape);

  void run(const T* input, T* output) const;

 private:
  struct Block;

  void prepare_chirp();
  void load(const T* rows, Block& block) const;
  void transform(Block& block) const;
  void convolve_with_chirp(Block& block) const;
  void store(Block& block, T* rows) const;

  FftShape shape_;
  int64_t
      padded_length_;  // has only small prime factors; if the length has others, this is for Bluestein's way
  std::vector<std::complex<T>> roots_;
  std::vector<std::complex<T>> chirp_;
  std::vector<std::complex<T>> chirp_spectrum_;
};

}  // namespace rl::kernels
