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

constexpr int64_t kTaps = 9;
constexpr int64_t kTaskChannels = 64;
constexpr int64_t kBlockChannels = 64;
constexpr int64_t kMostTiles = 56;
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
        column_blocks(divide_up(shape.out_channels, kTaskChannels)) {
    if (tile_blocks * column_blocks % workers != 0) {
      tile_blocks = std::min(tiles, round_up(tile_blocks, workers / std::gcd(workers, column_blocks)));
    }
    const int64_t block_tiles = divide_up(tiles, tile_blocks);
    input_point = block_tiles * kBlockChannels + kSkew;
    filter_point = kBlockChannels * panel_width<float>() + kSkew;
    sum_point = block_tiles * kTaskChannels + kSkew;
    inputs = round_up(shape.in_channels, kSkew);
    filters = inputs + divide_up(shape.in_channels, kBlockChannels) * kPoints * input_point;
    sums = filters + kPointSide * filter_point;
    size = sums + kPoints * sum_point;
  }

  int64_t tiles;
  int64_t tile_blocks;
  int64_t column_blocks;
  // Distances between points.
  int64_t input_point;
  int64_t filter_point;
  int64_t sum_point;
  // After a row of zeros that stands for padding, these start here:
  int64_t inputs;   // [block of channels, point, tile, channel]
  int64_t filters;  // [point of one row, in channel, out channel of one panel]
  int64_t sums;     // [point, tile, out channel]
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
                          inputs_of(channel) + tile * kBlockChannels, blocking_.input_point);
      }
    }
  }

  void multiply(int64_t begin, int64_t end) const {
    for (int64_t channel = 0; channel < shape_.in_channels; channel += kBlockChannels) {
      for (int64_t column = begin; column < end; column += kernel_.width) {
        const bool has_more_columns = column + kernel_.width < end;
        const bool has_more_channels = channel + kBlockChannels < shape_.in_channels;
        const Weights next = has_more_columns    ? weights_at(channel, column + kernel_.width)
                             : has_more_channels ? weights_at(channel + kBlockChannels, begin)
                                                 : weights_at(0, end < shape_.out_channels ? end : 0);
        multiply_panel(channel, weights_at(channel, column), next, column - begin);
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
      is_finite &= transforms_.output(memory_ + blocking_.sums + tile * kTaskChannels, blocking_.sum_point,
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
  // A block of in channels of one panel: [depth, width] for each tap.
  struct Weights {
    const float* data;
    int64_t depth;
    int64_t width;
    int64_t tap_stride;
  };

  Weights weights_at(int64_t channel, int64_t column) const {
    const int64_t width = std::min(kernel_.width, shape_.out_channels - column);
    return {data_.weights + column * kTaps * shape_.in_channels + channel * width,
            std::min(kBlockChannels, shape_.in_channels - channel), width, shape_.in_channels * width};
  }

  float* inputs_of(int64_t channel) const {
    return memory_ + blocking_.inputs + channel / kBlockChannels * kPoints * blocking_.input_point;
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

  // Each of the 36 products fetches a quarter of one tap of the next weights.
  void multiply_panel(int64_t channel, const Weights& weights, const Weights& next, int64_t column) const {
    constexpr int kPointsForTap = kPoints / kTaps;
    const int64_t quarter = next.depth * next.width / kPointsForTap;
    float* const filters = memory_ + blocking_.filters;
    Product<float> product = {.rows = count_,
                              .columns = weights.width,
                              .depth = weights.depth,
                              .left = inputs_of(channel),
                              .left_stride = kBlockChannels,
                              .out = memory_ + blocking_.sums + column,
                              .out_stride = kTaskChannels,
                              .accumulate = channel > 0};
    for (int point = 0; point < kPoints; ++point) {
      if (point % kPointSide == 0) {
        transforms_.filter_row(point / kPointSide, weights.data, weights.tap_stride,
                               weights.depth * weights.width, filters, blocking_.filter_point);
      }
      product.packed = filters + point % kPointSide * blocking_.filter_point;
      const float* upcoming =
          next.data + point / kPointsForTap * next.tap_stride + point % kPointsForTap * quarter;
      kernel_.multiply(product, {upcoming, static_cast<size_t>(quarter)});
      product.left += blocking_.input_point;
      product.out += blocking_.sum_point;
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
  return cost < 0.9 * kTaps * inputs * outputs * static_cast<double>(shape.output_pixels());
}

bool winograd_convolution(const ConvolutionShape& shape, const ConvolutionData<float>& data) {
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
    const int64_t begin = task % blocking.column_blocks * kTaskChannels;
    const int64_t end = std::min(begin + kTaskChannels, shape.out_channels);
    block.multiply(begin, end);
    if (!block.transform_outputs(begin, end)) is_finite = false;
  });
  return is_finite;
}

}  // namespace rl::kernels
