#include <algorithm>

#include "base/parallel.h"
#include "kernels/convolution.h"
#include "kernels/gemm_panel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

// Neighbours in a row that share their inputs. With seven taps and one input they fill 15 registers.
constexpr int kPixels = 7;
// An input of this size is still in the second-level cache.
constexpr int64_t kCachedElements = 256 << 10;

// The taps of one output that fall inside the input.
struct TapRange {
  TapRange(const ConvolutionAxis& axis, int64_t output) {
    const int64_t start = axis.position(output, 0);
    begin = start >= 0 ? 0 : divide_up(-start, axis.dilation);
    end = axis.is_inside(axis.position(output, axis.kernel - 1)) ? axis.kernel
          : start >= axis.input                                  ? 0
                                : std::min(axis.kernel, divide_up(axis.input - start, axis.dilation));
  }
  int64_t begin;
  int64_t end;
};

// One row of the output, and the rows of the input that it reads in one plane.
template <class T>
struct Row {
  const ConvolutionShape& shape;
  const T* input;
  const T* weights;
  int64_t input_rows;
  int64_t input_row_stride;
  T* out;
  Epilogue<T> epilogue;
  const T* upcoming;  // the input rows that the next output row adds, if they are worth fetching
};

// Bit i of `inside` says whether the i-th input column exists.
template <int kKernel, int kStride, int kVectors>
HWY_INLINE void add_input_row(VectorOf<float> (&sums)[kPixels][kVectors], const float* input,
                              int64_t input_stride, uint32_t inside, const float* weights, int64_t channels) {
  const hn::ScalableTag<float> d;
  VectorOf<float> taps[kKernel][kVectors];
  HWY_UNROLL(16)
  for (int i = 0; i < kKernel * kVectors; ++i) {
    taps[i / kVectors][i % kVectors] =
        hn::LoadU(d, weights + i / kVectors * channels + i % kVectors * kLanesOf<float>);
  }
  HWY_UNROLL(24)
  for (int column = 0; column < (kPixels - 1) * kStride + kKernel; ++column, input += input_stride) {
    if (!(inside >> column & 1)) continue;
    HWY_UNROLL(2)
    for (int v = 0; v < kVectors; ++v) {
      const auto value = hn::LoadU(d, input + v * kLanesOf<float>);
      HWY_UNROLL(8)
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int tap = column - pixel * kStride;
        if (tap >= 0 && tap < kKernel) sums[pixel][v] = hn::MulAdd(value, taps[tap][v], sums[pixel][v]);
      }
    }
  }
}

template <int64_t kCount>
HWY_INLINE void fetch_floats(const float* first) {
  HWY_UNROLL(8)
  for (int64_t i = 0; i < kCount; i += system::kAlignment / sizeof(float)) fetch_ahead(first + i);
}

// Does whole groups of kVectors from `channel` on, and returns where it stopped. The columns in
// kSurelyInside need no test.
template <int kKernel, int kStride, int kVectors, uint32_t kSurelyInside>
HWY_NOINLINE int64_t convolve_channels(const Row<float>& row, int64_t x, uint32_t inside, int64_t channel) {
  constexpr int64_t kStep = kVectors * kLanesOf<float>;
  const ConvolutionAxis& width = row.shape.axes[2];
  const int64_t channels = row.shape.out_channels;
  const int64_t pixels = std::min<int64_t>(kPixels, width.output - x);
  const int64_t input_stride = width.input_stride;
  const float* const input = row.input + width.position(x, 0) * input_stride;
  const Epilogue<float> epilogue = row.epilogue.at(x, 0);
  float* const out = row.out + x * channels;
  for (; channel + kStep <= channels; channel += kStep) {
    VectorOf<float> sums[kPixels][kVectors];
    HWY_UNROLL(16)
    for (int i = 0; i < kPixels * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = hn::Zero(hn::ScalableTag<float>());
    for (int64_t y = 0; y < row.input_rows; ++y) {
      add_input_row<kKernel, kStride>(sums, input + y * row.input_row_stride + channel, input_stride,
                                      inside | kSurelyInside, row.weights + y * kKernel * channels + channel,
                                      channels);
    }
    if (row.upcoming) {
      const int64_t done = x * channels + channel * kPixels;
      fetch_floats<kStride * kStride * kPixels * kStep>(row.upcoming + kStride * kStride * done);
      fetch_floats<kPixels * kStep>(row.out + width.output * channels + done);
    }
    finish_tile<float>(sums, epilogue.at(0, channel), pixels, out + channel, channels);
  }
  return channel;
}

template <int kKernel, int kStride, uint32_t kSurelyInside>
HWY_INLINE void convolve_pixels(const Row<float>& row, int64_t x, uint32_t inside) {
  const int64_t channels = row.shape.out_channels;
  int64_t done = 0;
  if constexpr (2 * (kPixels + kKernel + 2) < kRegisters)
    done = convolve_channels<kKernel, kStride, 2, kSurelyInside>(row, x, inside, 0);
  // The last vector overlaps the one before it rather than being partial.
  while (done < channels) {
    done = convolve_channels<kKernel, kStride, 1, kSurelyInside>(row, x, inside,
                                                                 std::min(done, channels - kLanesOf<float>));
  }
}

template <int kKernel, int kStride>
void convolve_row(const Row<float>& row) {
  constexpr int64_t kColumns = (kPixels - 1) * kStride + kKernel;
  // The usual padding, half a kernel, leaves these columns alone.
  constexpr uint32_t kMiddle = (1u << (kColumns - kKernel / 2)) - (1u << kKernel / 2);
  const ConvolutionAxis& width = row.shape.axes[2];
  for (int64_t x = 0; x < width.output; x += kPixels) {
    const int64_t start = width.position(x, 0);
    const int64_t begin = std::clamp<int64_t>(-start, 0, kColumns);
    const int64_t end = std::clamp<int64_t>(width.input - start, begin, kColumns);
    const uint32_t inside = (1u << end) - (1u << begin);
    if ((inside & kMiddle) == kMiddle) {
      convolve_pixels<kKernel, kStride, kMiddle>(row, x, inside);
    } else {
      convolve_pixels<kKernel, kStride, 0>(row, x, inside);
    }
    const int64_t length = std::min<int64_t>(kPixels, width.output - x) * row.shape.out_channels;
    finish_activation(row.epilogue.activation, row.out + x * row.shape.out_channels, 1, length, 0);
  }
}

using RowKernel = void (*)(const Row<float>&);

// Null unless the shape has a kernel of its own.
RowKernel unrolled_kernel(const ConvolutionShape& shape) {
  const auto& [depth, height, width] = shape.axes;
  if (!depth.is_unused() || width.dilation != 1 || width.stride > 2 || shape.out_channels < kLanesOf<float>)
    return nullptr;
  switch (width.kernel) {
    case 3: return width.stride == 1 ? convolve_row<3, 1> : convolve_row<3, 2>;
    case 5: return width.stride == 1 ? convolve_row<5, 1> : convolve_row<5, 2>;
    case 7: return width.stride == 1 ? convolve_row<7, 1> : convolve_row<7, 2>;
    default: return nullptr;
  }
}

void convolve_unrolled(RowKernel kernel, const ConvolutionShape& shape, const ConvolutionData<float>& data,
                       int64_t row) {
  const auto& [depth, height, width] = shape.axes;
  const int64_t y = row % height.output;
  const TapRange taps(height, y);
  const float* const image = data.input + row / height.output * shape.batch_stride;
  // The processor's own prefetching loses track of so many short runs.
  const bool fetches = shape.batch * height.input * width.input * shape.in_channels > kCachedElements;
  kernel({.shape = shape,
          .input = image + height.position(y, taps.begin) * height.input_stride,
          .weights = data.weights + taps.begin * width.kernel * shape.out_channels,
          .input_rows = taps.end - taps.begin,
          .input_row_stride = height.dilation * height.input_stride,
          .out = data.out + row * width.output * shape.out_channels,
          .epilogue = data.epilogue.at(row * width.output, 0),
          .upcoming = fetches ? image + height.position(y, height.kernel) * height.input_stride : nullptr});
}

// Any shape, one pixel at a time.
template <class T>
void convolve_pixel(const ConvolutionShape& shape, const ConvolutionData<T>& data, int64_t row, int64_t x) {
  const auto& [depth, height, width] = shape.axes;
  const int64_t channels = shape.out_channels;
  const int64_t plane = row / height.output;
  const int64_t y = row % height.output;
  const int64_t z = plane % depth.output;
  const TapRange taps_z(depth, z), taps_y(height, y), taps_x(width, x);
  const T* const image = data.input + plane / depth.output * shape.batch_stride;
  const int64_t pixel = row * width.output + x;
  for (int64_t channel = 0; channel < channels; channel += kLanesOf<T>) {
    const int64_t count = channels - channel;
    auto sum = hn::Zero(hn::ScalableTag<T>());
    for (int64_t i = taps_z.begin; i < taps_z.end; ++i) {
      for (int64_t j = taps_y.begin; j < taps_y.end; ++j) {
        const T* input = image + depth.position(z, i) * depth.input_stride +
                         height.position(y, j) * height.input_stride + channel;
        const T* weights = data.weights + (i * height.kernel + j) * width.kernel * channels + channel;
        for (int64_t k = taps_x.begin; k < taps_x.end; ++k) {
          sum = hn::MulAdd(load_some(input + width.position(x, k) * width.input_stride, count),
                           load_some(weights + k * channels, count), sum);
        }
      }
    }
    store_some(finish_vector(sum, data.epilogue, pixel, channel, count),
               data.out + pixel * channels + channel, count);
  }
}

template <class T>
void convolve_any(const ConvolutionShape& shape, const ConvolutionData<T>& data, int64_t row) {
  const int64_t length = shape.axes[2].output * shape.out_channels;
  for (int64_t x = 0; x < shape.axes[2].output; ++x) convolve_pixel(shape, data, row, x);
  finish_activation(data.epilogue.activation, data.out + row * length, 1, length, 0);
}

void depthwise_float_rows(const ConvolutionShape& shape, const ConvolutionData<float>& data, int64_t begin,
                          int64_t end) {
  const RowKernel kernel = unrolled_kernel(shape);
  for (int64_t row = begin; row < end; ++row) {
    kernel ? convolve_unrolled(kernel, shape, data, row) : convolve_any(shape, data, row);
  }
}

void depthwise_double_rows(const ConvolutionShape& shape, const ConvolutionData<double>& data, int64_t begin,
                           int64_t end) {
  for (int64_t row = begin; row < end; ++row) convolve_any(shape, data, row);
}

}  // namespace
}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(depthwise_float_rows);
HWY_EXPORT(depthwise_double_rows);

template <class T>
void depthwise_convolution(const ConvolutionShape& shape, const ConvolutionData<T>& data) {
  constexpr int64_t kMultiplyAddsForTask = 50'000;
  const int64_t row_work = shape.axes[2].output * shape.out_channels * shape.taps();
  parallel_ranges(shape.output_rows(), divide_up(kMultiplyAddsForTask, row_work),
                  [&](int64_t begin, int64_t end) {
                    if constexpr (std::is_same_v<T, float>) {
                      HWY_DYNAMIC_DISPATCH(depthwise_float_rows)(shape, data, begin, end);
                    } else {
                      HWY_DYNAMIC_DISPATCH(depthwise_double_rows)(shape, data, begin, end);
                    }
                  });
}

template void depthwise_convolution(const ConvolutionShape&, const ConvolutionData<float>&);
template void depthwise_convolution(const ConvolutionShape&, const ConvolutionData<double>&);

}  // namespace rl::kernels
#endif
