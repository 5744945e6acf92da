#include "kernels/convolution.h"

#include <algorithm>
#include <optional>

#include "base/parallel.h"
#include "base/tensor.h"
#include "kernels/paired_gemm.h"

namespace rl::kernels {
namespace {

constexpr int64_t kElementsForTask = 16 << 10;

int64_t padded_extent(const ConvolutionAxis& axis) {
  return axis.position(axis.output - 1, axis.kernel - 1) + axis.padding + 1;
}

bool needs_copy(const ConvolutionShape& shape) {
  if (shape.channel_stride != 1 && shape.in_channels > 1) return true;
  return std::ranges::any_of(shape.axes, [](const ConvolutionAxis& axis) {
    return axis.padding != 0 || padded_extent(axis) > axis.input;
  });
}

// The same convolution of a channels-last input that holds its padding.
ConvolutionShape with_padding_inside(ConvolutionShape shape) {
  int64_t stride = shape.in_channels;
  for (int i = 2; i >= 0; --i) {
    ConvolutionAxis& axis = shape.axes[i];
    axis.input = padded_extent(axis);
    axis.padding = 0;
    axis.input_stride = stride;
    stride = element_count({stride, axis.input});
  }
  shape.channel_stride = 1;
  shape.batch_stride = stride;
  element_count({shape.batch, stride, sizeof(double)});  // throws on overflow
  return shape;
}

struct Dimension {
  int64_t count;
  int64_t step;
};

// The distance between the points of a grid, if it is always the same.
std::optional<int64_t> even_spacing(std::span<const Dimension> grid) {
  int64_t spacing = 0;
  int64_t points = 1;
  for (auto dimension = grid.rbegin(); dimension != grid.rend(); ++dimension) {
    if (dimension->count == 1) continue;
    if (points == 1) spacing = dimension->step;
    if (dimension->step != spacing * points) return std::nullopt;
    points *= dimension->count;
  }
  return spacing;
}

std::vector<int64_t> offsets_of(std::span<const Dimension> grid) {
  std::vector<int64_t> offsets = {0};
  for (const Dimension& dimension : grid) {
    std::vector<int64_t> finer;
    finer.reserve(offsets.size() * dimension.count);
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < dimension.count; ++i) finer.push_back(offset + i * dimension.step);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

// Taps whose channels follow one another in memory make one run.
std::vector<int64_t> run_offsets_of(const ConvolutionShape& source, DirectConvolution::Order order) {
  const auto along = [&](size_t i) {
    return Dimension{source.axes[i].kernel, source.axes[i].dilation * source.axes[i].input_stride};
  };
  if (order == DirectConvolution::Order::ByChannel) {
    return offsets_of(
        std::array{Dimension{source.in_channels / source.groups, 1}, along(0), along(1), along(2)});
  }
  const std::array taps = {along(0), along(1), along(2)};
  size_t outer = taps.size();
  for (int64_t run = source.in_channels / source.groups; outer > 0; --outer) {
    if (taps[outer - 1].count > 1 && taps[outer - 1].step != run) break;
    run *= taps[outer - 1].count;
  }
  return outer == 0 ? std::vector<int64_t>() : offsets_of(std::span(taps).first(outer));
}

template <class T>
void copy_pixels(const ConvolutionShape& shape, const T* from, int64_t pixels, T* to) {
  const int64_t channels = shape.in_channels;
  const int64_t stride = shape.axes[2].input_stride;
  const int64_t channel_stride = shape.channel_stride;
  if (stride == channels && (channel_stride == 1 || channels == 1)) {
    std::copy_n(from, pixels * channels, to);
  } else if (channels == 3) {
    for (int64_t x = 0; x < pixels; ++x, from += stride, to += 3) {
      to[0] = from[0];
      to[1] = from[channel_stride];
      to[2] = from[2 * channel_stride];
    }
  } else {
    for (int64_t x = 0; x < pixels; ++x, from += stride, to += channels) {
      for (int64_t c = 0; c < channels; ++c) to[c] = from[c * channel_stride];
    }
  }
}

template <class T>
void copy_padded_row(const ConvolutionShape& shape, const ConvolutionShape& padded, const T* input,
                     int64_t row, T* to) {
  const auto& [depth, height, width] = shape.axes;
  const int64_t y = row % padded.axes[1].input - height.padding;
  const int64_t plane = row / padded.axes[1].input;
  const int64_t z = plane % padded.axes[0].input - depth.padding;
  const int64_t extent = padded.axes[2].input;
  const bool is_inside = depth.is_inside(z) && height.is_inside(y);
  const int64_t begin = is_inside ? std::clamp<int64_t>(width.padding, 0, extent) : extent;
  const int64_t end = std::clamp(width.padding + width.input, begin, extent);
  std::fill(to, to + begin * shape.in_channels, T{0});
  std::fill(to + end * shape.in_channels, to + extent * shape.in_channels, T{0});
  if (begin == end) return;
  const T* from = input + plane / padded.axes[0].input * shape.batch_stride + z * depth.input_stride +
                  y * height.input_stride + (begin - width.padding) * width.input_stride;
  copy_pixels(shape, from, end - begin, to + begin * shape.in_channels);
}

template <class T>
const T* padded_copy(const ConvolutionShape& shape, const ConvolutionShape& padded, const T* input, T* copy) {
  const int64_t rows = padded.batch * padded.axes[0].input * padded.axes[1].input;
  const int64_t length = padded.axes[1].input_stride;
  parallel_ranges(rows, divide_up(kElementsForTask, length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      copy_padded_row(shape, padded, input, row, copy + row * length);
  });
  return copy;
}

// The output of the transposed convolution's forward twin whose `tap` reads `position`, or -1.
int64_t reader_of(const ConvolutionAxis& axis, int64_t position, int64_t tap) {
  const int64_t start = position + axis.padding - tap * axis.dilation;
  return start >= 0 && start % axis.stride == 0 && start / axis.stride < axis.output ? start / axis.stride
                                                                                     : -1;
}

// Adds one tap of one row of products to a row of sums.
template <class T>
void add_tap(const ConvolutionShape& shape, const T* products, int64_t tap_x, T* sums) {
  const ConvolutionAxis& width = shape.axes[2];
  const int64_t channels = shape.in_channels / shape.groups;
  const int64_t group_stride = shape.taps() * channels;
  for (int64_t x = 0; x < width.output; ++x, products += shape.groups * group_stride) {
    const int64_t position = width.position(x, tap_x);
    if (!width.is_inside(position)) continue;
    T* to = sums + position * shape.in_channels;
    for (int64_t group = 0; group < shape.groups; ++group) {
      for (int64_t c = 0; c < channels; ++c) *to++ += products[group * group_stride + c];
    }
  }
}

template <class T>
void sum_row(const ConvolutionShape& shape, const T* products, int64_t row, T* sums) {
  const auto& [depth, height, width] = shape.axes;
  const int64_t plane = row / height.input;
  for (int64_t tap = 0; tap < shape.taps(); ++tap) {
    const int64_t z = reader_of(depth, plane % depth.input, tap / width.kernel / height.kernel);
    const int64_t y = reader_of(height, row % height.input, tap / width.kernel % height.kernel);
    if (z < 0 || y < 0) continue;
    const int64_t pixel = ((plane / depth.input * depth.output + z) * height.output + y) * width.output;
    const int64_t offset =
        pixel * shape.taps() * shape.in_channels + tap * (shape.in_channels / shape.groups);
    add_tap(shape, products + offset, tap % width.kernel, sums);
  }
}

}  // namespace

DirectConvolution::DirectConvolution(const ConvolutionShape& shape, Order order)
    : shape_(shape), source_(shape), copies_input_(needs_copy(shape)) {
  if (copies_input_) source_ = with_padding_inside(shape);
  std::array<Dimension, 4> pixels = {{{source_.batch, source_.batch_stride}}};
  for (size_t i = 0; i < source_.axes.size(); ++i) {
    pixels[i + 1] = {source_.axes[i].output, source_.axes[i].stride * source_.axes[i].input_stride};
  }
  if (const auto spacing = even_spacing(pixels)) {
    pixel_stride_ = *spacing;
  } else {
    pixel_offsets_ = offsets_of(pixels);
  }
  run_offsets_ = run_offsets_of(source_, order);
}

template <class T>
void DirectConvolution::run(const ConvolutionData<T>& data) const {
  const int64_t channels = shape_.in_channels / shape_.groups;
  const size_t copy_bytes =
      copies_input_ ? aligned_size(source_.batch * source_.batch_stride * sizeof(T)) : 0;
  const size_t paired = data.pairing ? paired_bytes(shape_.output_pixels(), shape_.taps() * channels) : 0;
  std::byte* const memory = scratch(copy_bytes + paired);
  const Product<T> product = {
      .rows = shape_.output_pixels(),
      .columns = shape_.out_channels / shape_.groups,
      .depth = shape_.taps() * channels,
      .left =
          copies_input_ ? padded_copy(shape_, source_, data.input, reinterpret_cast<T*>(memory)) : data.input,
      .left_stride = pixel_stride_,
      .packed = data.weights,
      .out = data.out,
      .out_stride = shape_.out_channels,
      .epilogue = data.epilogue,
      .row_offsets = pixel_offsets_.empty() ? nullptr : pixel_offsets_.data(),
      .run_offsets = run_offsets_,
  };
  if constexpr (std::is_same_v<T, float>) {
    if (data.pairing) return multiply_paired(product, *data.pairing, memory + copy_bytes);
  }
  multiply(product, {.count = shape_.groups,
                     .left_stride = channels,
                     .packed_stride = packed_size<T>(product.depth, product.columns),
                     .out_stride = product.columns,
                     .epilogue_columns = product.columns});
}

template <class T>
void sum_taps(const ConvolutionShape& shape, const T* products, const T* bias, T* sums) {
  const int64_t length = shape.axes[2].input * shape.in_channels;
  const int64_t rows = shape.batch * shape.axes[0].input * shape.axes[1].input;
  parallel_ranges(rows, divide_up(kElementsForTask, length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* to = sums + row * length;
      for (int64_t x = 0; x < length; x += shape.in_channels) {
        bias ? std::copy_n(bias, shape.in_channels, to + x) : std::fill_n(to + x, shape.in_channels, T{0});
      }
      sum_row(shape, products, row, to);
    }
  });
}

template void DirectConvolution::run(const ConvolutionData<float>&) const;
template void DirectConvolution::run(const ConvolutionData<double>&) const;
template void sum_taps(const ConvolutionShape&, const float*, const float*, float*);
template void sum_taps(const ConvolutionShape&, const double*, const double*, double*);

}  // namespace rl::kernels
