// For each of the 36 points, [tile, in channel] x [in channel, out channel] is a matrix product. A task
// takes a block of tiles and some out channels through all three transforms, within one core's cache.
#include "kernels/winograd.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/parallel.h"
#include "kernels/gemm_panel.h"
#include "kernels/winograd_transforms.h"

namespace rl::kernels {
namespace {

// A block's transformed inputs and sums then take some 600 KB for 64 channels.
constexpr int64_t kMostTiles = 32;
// So few weights stay in the cache from one block of tiles to the next.
constexpr int64_t kCachedWeights = 64 << 10;
// One cache line between points, which would otherwise all fall in the same cache set.
constexpr int64_t kSkew = system::kAlignment / sizeof(float);

int64_t tiles_along(const ConvolutionAxis& axis) { return divide_up(axis.output, kTileSide); }
int64_t tile_count(const ConvolutionShape& shape) {
  return shape.batch * tiles_along(shape.axes[1]) * tiles_along(shape.axes[2]);
}

// How the work is cut up, and the layout of a worker's scratch memory, in floats.
struct Blocking {
  Blocking(const ConvolutionShape& shape, int64_t workers)
      : tiles(tile_count(shape)),
        tile_blocks(divide_up(tiles, kMostTiles)),
        column_blocks(divide_up(shape.out_channels, kBlockChannels)) {
    if (tile_blocks * column_blocks % workers != 0) {
      tile_blocks = std::min(tiles, round_up(tile_blocks, workers / std::gcd(workers, column_blocks)));
    }
    block_size = divide_up(tiles, tile_blocks) * kTileStride;
    filter_point = kBlockChannels * panel_width<float>() + kSkew;
    inputs = round_up(shape.in_channels, kSkew);
    sums = inputs + divide_up(shape.in_channels, kBlockChannels) * block_size;
    filters = sums + block_size;
    size = filters + kPointSide * filter_point;
  }

  int64_t tiles;
  int64_t tile_blocks;
  int64_t column_blocks;
  int64_t block_size;    // of a block's transformed tiles, for one block of channels
  int64_t filter_point;  // the distance between the points of transformed filters
  // After a row of zeros that stands for padding, these start here:
  int64_t inputs;
  int64_t sums;
  int64_t filters;
  int64_t size;
};

struct TilePlace {
  TilePlace(const ConvolutionShape& shape, int64_t tile) {
    const int64_t across = tiles_along(shape.axes[2]);
    const int64_t down = tiles_along(shape.axes[1]);
    x = tile % across * kTileSide;
    y = tile / across % down * kTileSide;
    image = tile / across / down;
  }
  int64_t image;
  int64_t y;
  int64_t x;
};

class TileBlock {
 public:
  TileBlock(const ConvolutionShape& shape, const ConvolutionData<float>& data, const Blocking& blocking,
            int64_t block, float* memory)
      : shape_(shape),
        data_(data),
        blocking_(blocking),
        memory_(memory),
        first_(blocking.tiles * block / blocking.tile_blocks),
        count_(blocking.tiles * (block + 1) / blocking.tile_blocks - first_) {}

  void transform_inputs() const {
    std::fill_n(memory_, shape_.in_channels, 0.0f);
    for (int64_t tile = 0; tile < count_; ++tile) {
      const Patch patch = patch_of(TilePlace(shape_, first_ + tile));
      for (int64_t channel = 0; channel < shape_.in_channels; channel += kBlockChannels) {
        transforms_.input(patch, channel, std::min(channel + kBlockChannels, shape_.in_channels),
                          inputs_of(channel) + tile * kTileStride);
      }
    }
  }

  void multiply(int64_t begin, int64_t end) const {
    for (int64_t channel = 0; channel < shape_.in_channels; channel += kBlockChannels) {
      for (int64_t column = begin; column < end; column += kernel_.width) {
        const Upcoming upcoming = upcoming_after(channel, column, begin, end);
        for (int row = 0; row < kPointSide; ++row) {
          multiply_row(row, channel, filters_at(channel, column), column - begin,
                       upcoming.part(row, upcoming.bytes / kPointSide));
        }
      }
    }
  }

  bool transform_outputs(int64_t begin, int64_t end) const {
    const int64_t height = shape_.axes[1].output;
    const int64_t width = shape_.axes[2].output;
    bool is_finite = true;
    for (int64_t tile = 0; tile < count_; ++tile) {
      const TilePlace place(shape_, first_ + tile);
      const int64_t pixel = (place.image * height + place.y) * width + place.x;
      is_finite &= transforms_.output(memory_ + blocking_.sums + tile * kTileStride,
                                      {.out = data_.out + pixel * shape_.out_channels + begin,
                                       .epilogue = data_.epilogue.at(pixel, begin),
                                       .height = std::min<int64_t>(kTileSide, height - place.y),
                                       .width = std::min<int64_t>(kTileSide, width - place.x),
                                       .channels = end - begin,
                                       .pixel_stride = shape_.out_channels,
                                       .image_width = width});
    }
    return is_finite;
  }

 private:
  Filters filters_at(int64_t channel, int64_t column) const {
    const int64_t width = std::min(kernel_.width, shape_.out_channels - column);
    return {data_.weights + (column * shape_.in_channels + channel * width) * kFilterTaps,
            std::min(kBlockChannels, shape_.in_channels - channel), width};
  }

  Upcoming upcoming_after(int64_t channel, int64_t column, int64_t begin, int64_t end) const {
    const bool is_last = channel + kBlockChannels >= shape_.in_channels;
    if (is_last && shape_.in_channels * shape_.out_channels * kFilterTaps <= kCachedWeights) {
      const Upcoming pixels = upcoming_pixels();
      return pixels.part((column - begin) / kernel_.width,
                         pixels.bytes / divide_up(end - begin, kernel_.width));
    }
    const Filters next = column + kernel_.width < end ? filters_at(channel, column + kernel_.width)
                         : is_last                    ? filters_at(0, end < shape_.out_channels ? end : 0)
                                                      : filters_at(channel + kBlockChannels, begin);
    return Upcoming::halves_of(std::span(next.data, next.depth * kFilterTaps * next.width));
  }

  // The rows of pixels that this block writes, and their residual or else about the next block's input.
  Upcoming upcoming_pixels() const {
    const int64_t width = shape_.axes[2].output;
    const auto first_pixel = [&](int64_t tile) {
      const TilePlace place(shape_, tile);
      return (place.image * shape_.axes[1].output + place.y) * width;
    };
    const int64_t begin = first_pixel(first_);
    const int64_t end = first_pixel(first_ + count_ - 1) + kTileSide * width;
    const float* residual = data_.epilogue.at(begin, 0).residual;
    return {reinterpret_cast<const std::byte*>(data_.out + begin * shape_.out_channels),
            reinterpret_cast<const std::byte*>(residual ? residual
                                                        : data_.input + end * shape_.axes[2].input_stride),
            (end - begin) * shape_.out_channels * int64_t{sizeof(float)}};
  }

  float* inputs_of(int64_t channel) const {
    return memory_ + blocking_.inputs + channel / kBlockChannels * blocking_.block_size;
  }

  Patch patch_of(const TilePlace& place) const {
    const auto& [depth, height, width] = shape_.axes;
    const float* image = data_.input + place.image * shape_.batch_stride;
    Patch patch;
    for (int i = 0; i < kPoints; ++i) {
      const int64_t y = height.position(place.y, i / kPointSide);
      const int64_t x = width.position(place.x, i % kPointSide);
      const bool is_inside = height.is_inside(y) && width.is_inside(x);
      patch[i] = is_inside ? image + y * height.input_stride + x * width.input_stride : memory_;
    }
    return patch;
  }

  void multiply_row(int row, int64_t channel, const Filters& filters, int64_t column,
                    const Upcoming& upcoming) const {
    const int64_t few = transforms_.filters_times_tiles && count_ >= kFewTiles ? kFewTiles : 0;
    const FilterPoints points = {row, count_ > few ? memory_ + blocking_.filters : nullptr,
                                 blocking_.filter_point};
    const float* const inputs = inputs_of(channel);
    float* const sums = memory_ + blocking_.sums + column;
    if (few) {
      transforms_.filters_times_tiles(
          filters, points, {inputs, sums, channel > 0, points.data ? upcoming.part(0, 0) : upcoming});
    } else {
      transforms_.filters(filters, points);
    }
    for (int x = 0; x < kPointSide && points.data; ++x) {
      const int64_t offset = few * kTileStride + (row * kPointSide + x) * kBlockChannels;
      kernel_.multiply({count_ - few, filters.width, filters.depth, inputs + offset, kTileStride,
                        points.data + x * points.stride, sums + offset, kTileStride, channel > 0},
                       upcoming.part(x, upcoming.bytes / kPointSide));
    }
  }

  const PanelKernel<float>& kernel_ = panel_kernel<float>();
  const WinogradTransforms& transforms_ = winograd_transforms();
  const ConvolutionShape& shape_;
  const ConvolutionData<float>& data_;
  const Blocking& blocking_;
  float* memory_;
  int64_t first_;
  int64_t count_;
};

}  // namespace

bool winograd_applies(const ConvolutionShape& shape) {
  const auto is_plain = [](const ConvolutionAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const int64_t lanes = panel_kernel<float>().lanes;
  return shape.axes[0].is_unused() && is_plain(shape.axes[1]) && is_plain(shape.axes[2]) &&
         shape.groups == 1 && shape.channel_stride == 1 && shape.in_channels % lanes == 0 &&
         shape.out_channels % lanes == 0;
}

bool winograd_pays(const ConvolutionShape& shape) {
  if (!winograd_applies(shape)) return false;
  // What each transform costs, in multiply-adds.
  constexpr double kInputCost = 300;
  constexpr double kFilterCost = 150;
  constexpr double kOutputCost = 250;
  const auto tiles = static_cast<double>(tile_count(shape));
  const auto inputs = static_cast<double>(shape.in_channels);
  const auto outputs = static_cast<double>(shape.out_channels);
  const double cost =
      tiles * (kInputCost * inputs + kPoints * inputs * outputs + kOutputCost * outputs) +
      kFilterCost * inputs * outputs * static_cast<double>(divide_up(tile_count(shape), kMostTiles));
  return cost < 0.9 * kFilterTaps * inputs * outputs * static_cast<double>(shape.output_pixels());
}

void winograd_convolution(const ConvolutionShape& shape, const ConvolutionData<float>& data) {
  const int workers = worker_count();
  const Blocking blocking(shape, workers);
  auto* const memory = reinterpret_cast<float*>(scratch(workers * blocking.size * sizeof(float)));
  // A worker's next task is usually on the same tiles, which it has transformed already.
  std::array<int64_t, Workers::kMaxThreads> transformed;
  std::fill_n(transformed.begin(), workers, -1);
  std::atomic<bool> is_finite = true;
  parallel_for(blocking.tile_blocks * blocking.column_blocks, [&](int64_t task, int worker) {
    const int64_t index = task / blocking.column_blocks;
    const TileBlock block(shape, data, blocking, index, memory + worker * blocking.size);
    if (std::exchange(transformed[worker], index) != index) block.transform_inputs();
    const int64_t begin = task % blocking.column_blocks * kBlockChannels;
    const int64_t end = std::min(begin + kBlockChannels, shape.out_channels);
    block.multiply(begin, end);
    if (!block.transform_outputs(begin, end)) is_finite = false;
  });
  if (!is_finite) DirectConvolution(shape, DirectConvolution::Order::ByChannel).run(data);
}

}  // namespace rl::kernels
