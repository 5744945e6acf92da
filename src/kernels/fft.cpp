#include "kernels/fft.h"

#include <algorithm>
#include <numbers>

#include "base/parallel.h"
#include "kernels/fft_passes.h"
#include "kernels/transpose.h"

namespace rl::kernels {
namespace {

bool has_only_small_factors(int64_t length) {
  for (const int radix : kFftRadices) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

int64_t padded_length_for(int64_t length) {
  if (has_only_small_factors(length)) return length;
  int64_t padded = 2 * length - 1;
  while (!has_only_small_factors(padded)) ++padded;
  return padded;
}

// exp(-2 pi i part / whole)
std::complex<double> root_of_unity(int64_t part, int64_t whole) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
}

// Enough rows to fill the vectors of the first pass, unless the planes would then outgrow the cache.
int64_t rows_in_block(int64_t length) {
  if (length <= 256) return 16;
  return length <= 8192 ? 8 : 1;
}

int64_t numbers_in_row(FftData data, int64_t length) {
  if (data == FftData::Half) return 2 * (length / 2 + 1);
  return data == FftData::Real ? length : 2 * length;
}

void transpose(const double* from, int64_t from_stride, double* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

using kernels::transpose;

// The copies of a constant size are what compilers turn into vector code.
template <class T>
void copy_scaled(const T* __restrict from, T scale, T* __restrict to, int64_t count) {
  constexpr int64_t kChunk = 8;
  for (; count >= kChunk; count -= kChunk, from += kChunk, to += kChunk) {
    for (int64_t i = 0; i < kChunk; ++i) to[i] = from[i] * scale;
  }
  for (int64_t i = 0; i < count; ++i) to[i] = from[i] * scale;
}

}  // namespace

// Each pass moves the numbers from `now` to `spare`, and then the two change places.
template <class T>
struct Fft<T>::Block {
  static int64_t plane_size(int64_t length, int64_t width) {
    return (length * width / kFftSlack + 2) * kFftSlack;
  }

  Block(T* memory, int64_t plane, int64_t width)
      : now{memory, memory + plane}, spare{memory + 2 * plane, memory + 3 * plane}, width(width) {}

  // Both spare planes as one.
  T* pairs() const { return std::min(spare.real, spare.imag); }
  // Doing this before and after a transform inverts it.
  void swap_parts() { std::swap(now.real, now.imag); }

  void multiply(const std::vector<std::complex<T>>& factors) {
    fft_product(FftProduct<T>{std::ssize(factors), width, factors.data(), now, spare});
    std::swap(now, spare);
  }

  void clear(int64_t begin, int64_t end) const {
    std::fill(now.real + begin * width, now.real + end * width, T(0));
    std::fill(now.imag + begin * width, now.imag + end * width, T(0));
  }

  FftPlanes<T> now;
  FftPlanes<T> spare;
  int64_t width;
};

template <class T>
Fft<T>::Fft(const FftShape& shape)
    : shape_(shape), padded_length_(padded_length_for(shape.length)), roots_(padded_length_, 1) {
  for (int64_t k = 1; 2 * k <= padded_length_; ++k) {
    roots_[k] = std::complex<T>(root_of_unity(k, padded_length_));
    roots_[padded_length_ - k] = std::conj(roots_[k]);
  }
  if (padded_length_ != shape.length) prepare_chirp();
}

template <class T>
void Fft<T>::prepare_chirp() {
  const int64_t plane = Block::plane_size(padded_length_, 1);
  std::vector<T> memory(4 * plane);
  Block block(memory.data(), plane, 1);
  int64_t square = 0;
  for (int64_t k = 0; k < shape_.length; ++k) {
    chirp_.emplace_back(root_of_unity(square, 2 * shape_.length));
    square = (square + 2 * k + 1) % (2 * shape_.length);
    for (const int64_t at : {k, (padded_length_ - k) % padded_length_}) {
      block.now.real[at] = chirp_[k].real();
      block.now.imag[at] = -chirp_[k].imag();
    }
  }
  transform(block);
  for (int64_t k = 0; k < padded_length_; ++k) {
    chirp_spectrum_.push_back(std::complex(block.now.real[k], block.now.imag[k]) /
                              static_cast<T>(padded_length_));
  }
}

template <class T>
void Fft<T>::load(const T* rows, Block& block) const {
  const int64_t width = block.width;
  const int64_t length = shape_.length;
  const int64_t count =
      std::min(shape_.input_length, shape_.input == FftData::Half ? length / 2 + 1 : length);
  const auto [real, imag] = block.now;
  block.clear(count, length);
  if (shape_.input == FftData::Real) {
    transpose(rows, shape_.input_length, real, width, width, count);
    std::fill_n(imag, count * width, T(0));
    return;
  }
  transpose(rows, 2 * shape_.input_length, block.pairs(), width, width, 2 * count);
  for (int64_t i = 0; i < count; ++i) {
    const T* pair = block.pairs() + 2 * i * width;
    copy_scaled(pair, T(1), real + i * width, width);
    copy_scaled(pair + width, T(1), imag + i * width, width);
    if (shape_.input != FftData::Half) continue;
    if (i == 0 || 2 * i == length) {
      std::fill_n(imag + i * width, width, T(0));
    } else {
      copy_scaled(pair, T(1), real + (length - i) * width, width);
      copy_scaled(pair + width, T(-1), imag + (length - i) * width, width);
    }
  }
}

template <class T>
void Fft<T>::transform(Block& block) const {
  int64_t count = padded_length_;
  int64_t done = 1;
  for (const int radix : kFftRadices) {
    for (; count % radix == 0; done *= radix) {
      count /= radix;
      fft_pass(FftPass<T>{radix, count, done, block.width, roots_.data(), block.now, block.spare});
      std::swap(block.now, block.spare);
    }
  }
}

// As 2jk = j^2 + k^2 - (k - j)^2, a transform is a convolution, and that may be padded to a handy length.
template <class T>
void Fft<T>::convolve_with_chirp(Block& block) const {
  block.multiply(chirp_);
  block.clear(shape_.length, padded_length_);
  transform(block);
  block.multiply(chirp_spectrum_);
  block.swap_parts();
  transform(block);
  block.swap_parts();
  block.multiply(chirp_);
}

template <class T>
void Fft<T>::store(Block& block, T* rows) const {
  const int64_t width = block.width;
  const int64_t count = numbers_in_row(shape_.output, shape_.length);
  const auto scale = static_cast<T>(shape_.scale);
  if (shape_.output == FftData::Real) {
    copy_scaled(block.now.real, scale, block.pairs(), count * width);
  } else {
    // These are zero for real rows, and the sign of a rounding error would turn a phase by a full circle.
    for (const int64_t i : {int64_t{0}, shape_.length % 2 ? 0 : shape_.length / 2}) {
      if (shape_.input == FftData::Real) std::fill_n(block.now.imag + i * width, width, T(0));
    }
    for (int64_t i = 0; 2 * i < count; ++i) {
      copy_scaled(block.now.real + i * width, scale, block.pairs() + 2 * i * width, width);
      copy_scaled(block.now.imag + i * width, scale, block.pairs() + (2 * i + 1) * width, width);
    }
  }
  transpose(block.pairs(), width, rows, count, count, width);
}

template <class T>
void Fft<T>::run(const T* input, T* output) const {
  constexpr int64_t kPointsInTask = 1 << 13;
  const int64_t width = std::min(shape_.rows, rows_in_block(padded_length_));
  const int64_t task_rows = width * std::max<int64_t>(kPointsInTask / (padded_length_ * width), 1);
  const int64_t plane = Block::plane_size(padded_length_, width);
  const int64_t input_stride = shape_.input_length * (shape_.input == FftData::Real ? 1 : 2);
  T* memory = reinterpret_cast<T*>(scratch(worker_count() * plane * 4 * sizeof(T)));
  parallel_for((shape_.rows + task_rows - 1) / task_rows, [&](int64_t task, int worker) {
    const int64_t end = std::min(shape_.rows, (task + 1) * task_rows);
    for (int64_t row = task * task_rows; row < end; row += width) {
      Block block(memory + worker * plane * 4, plane, std::min(width, end - row));
      load(input + row * input_stride, block);
      if (shape_.is_inverse) block.swap_parts();
      chirp_.empty() ? transform(block) : convolve_with_chirp(block);
      if (shape_.is_inverse) block.swap_parts();
      store(block, output + row * numbers_in_row(shape_.output, shape_.length));
    }
  });
}

template class Fft<float>;
template class Fft<double>;

}  // namespace rl::kernels
