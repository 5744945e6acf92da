#include "kernels/separable.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/parallel.h"
#include "kernels/paired_gemm.h"

namespace rl::kernels {
namespace {

// A band's wide rows take a part of the second-level cache, but must be enough to pay for a pass over the
// weights.
constexpr int64_t kBandBytes = 160 << 10;
constexpr int64_t kLeastBandPixels = 96;

struct Rows {
  int64_t begin;
  int64_t end;
  int64_t count() const { return end - begin; }
};

int64_t input_rows_for(const ConvolutionAxis& height, int64_t output_rows) {
  return std::min(height.input,
                  (output_rows - 1) * height.stride + (height.kernel - 1) * height.dilation + 1);
}

int64_t bands_in_image(const ConvolutionShape& shape) {
  const auto& [depth, height, width] = shape.axes;
  const int64_t row_bytes = height.stride * width.input * shape.in_channels * int64_t{sizeof(float)};
  const int64_t rows =
      std::max({kBandBytes / row_bytes, divide_up(kLeastBandPixels, width.output), int64_t{1}});
  const int64_t bands = round_up(divide_up(height.output, rows), divide_up(worker_count(), shape.batch));
  return std::min(bands, height.output);
}

void pointwise(const PointwiseStage& stage, Product<float> product, std::byte* paired) {
  if (product.rows == 0) return;
  product.left_stride = product.depth;
  product.packed = stage.packed;
  product.out_stride = product.columns;
  stage.pairing ? multiply_paired(product, *stage.pairing, paired) : multiply(product);
}

// For one worker, whose products use no others.
size_t paired_bytes_alone(const PointwiseStage& stage, int64_t rows, int64_t depth) {
  return stage.pairing ? aligned_size(paired_bytes(rows, depth) / worker_count()) : 0;
}

// Gives each task its worker's `bytes` of scratch memory, and keeps the kernels that it calls on that worker.
void for_each_band(int64_t bands, size_t bytes,
                   FunctionRef<void(int64_t band, int worker, std::byte* memory)> run) {
  std::byte* const memory = scratch(worker_count() * bytes);
  parallel_for(bands, [&](int64_t band, int worker) {
    Workers alone(1);
    const Workers::Scope scope(alone);
    run(band, worker, memory + worker * bytes);
  });
}

// The rows that a worker has expanded last.
struct alignas(system::kAlignment) Window {
  int64_t image;
  Rows rows;
};

class Block {
 public:
  Block(const SeparableShape& shape, const SeparableData& data)
      : shape_(shape),
        data_(data),
        height_(shape.depthwise.axes[1]),
        width_(shape.depthwise.axes[2]),
        channels_(shape.depthwise.in_channels),
        bands_(bands_in_image(shape.depthwise)) {
    const int64_t rows = divide_up(height_.output, bands_);
    const int64_t wide_pixels = input_rows_for(height_, rows) * width_.input;
    if (data.expand.packed) expanded_bytes_ = aligned_size(wide_pixels * channels_ * sizeof(float));
    if (data.project.packed) filtered_bytes_ = aligned_size(rows * width_.output * channels_ * sizeof(float));
    paired_bytes_ = std::max(paired_bytes_alone(data.expand, wide_pixels, shape.in_channels),
                             paired_bytes_alone(data.project, rows * width_.output, channels_));
  }

  int64_t tasks() const { return shape_.depthwise.batch * bands_; }
  size_t bytes_for_worker() const { return expanded_bytes_ + filtered_bytes_ + paired_bytes_; }

  void run(int64_t task, Window& window, std::byte* memory) const {
    const int64_t image = task / bands_;
    const Rows out = {height_.output * (task % bands_) / bands_,
                      height_.output * (task % bands_ + 1) / bands_};
    const int64_t first = std::clamp<int64_t>(height_.position(out.begin, 0), 0, height_.input);
    const Rows in = {first,
                     std::clamp(height_.position(out.end - 1, height_.kernel - 1) + 1, first, height_.input)};
    std::byte* const paired = memory + expanded_bytes_ + filtered_bytes_;
    const float* wide = input_row(image, in.begin);
    if (data_.expand.packed) wide = expand(image, in, window, reinterpret_cast<float*>(memory), paired);

    const int64_t pixel = (image * height_.output + out.begin) * width_.output;
    float* const result = data_.out + pixel * shape_.out_channels;
    float* const filtered =
        data_.project.packed ? reinterpret_cast<float*>(memory + expanded_bytes_) : result;
    depthwise_convolution<float>(band_shape(in, out),
                                 {wide, data_.taps, filtered, data_.epilogue.at(pixel, 0)});
    if (!data_.project.packed) return;
    pointwise(data_.project,
              {.rows = out.count() * width_.output,
               .columns = shape_.out_channels,
               .depth = channels_,
               .left = filtered,
               .out = result,
               .epilogue = data_.project.epilogue.at(pixel, 0)},
              paired);
  }

 private:
  const float* input_row(int64_t image, int64_t row) const {
    return data_.input + (image * height_.input + row) * width_.input * shape_.in_channels;
  }

  // A worker's bands usually follow one another, and then share the rows between them.
  const float* expand(int64_t image, Rows rows, Window& window, float* wide, std::byte* paired) const {
    const int64_t length = width_.input * channels_;
    const bool follows = window.image == image && window.rows.begin <= rows.begin;
    const int64_t kept = follows ? std::clamp<int64_t>(window.rows.end - rows.begin, 0, rows.count()) : 0;
    if (kept)
      std::memmove(wide, wide + (rows.begin - window.rows.begin) * length, kept * length * sizeof(float));
    window = {image, rows};
    pointwise(data_.expand,
              {.rows = (rows.count() - kept) * width_.input,
               .columns = channels_,
               .depth = shape_.in_channels,
               .left = input_row(image, rows.begin + kept),
               .out = wide + kept * length,
               .epilogue = data_.expand.epilogue},
              paired);
    return wide;
  }

  ConvolutionShape band_shape(Rows in, Rows out) const {
    ConvolutionShape band = shape_.depthwise;
    band.batch = 1;
    band.axes[1].padding = in.begin - height_.position(out.begin, 0);
    band.axes[1].input = in.count();
    band.axes[1].output = out.count();
    return band;
  }

  const SeparableShape& shape_;
  const SeparableData& data_;
  const ConvolutionAxis& height_;
  const ConvolutionAxis& width_;
  int64_t channels_;
  int64_t bands_;
  size_t expanded_bytes_ = 0;
  size_t filtered_bytes_ = 0;
  size_t paired_bytes_ = 0;
};

}  // namespace

int64_t separable_band_pixels(const SeparableShape& shape, bool expands) {
  constexpr double kMostRepeatedWork = 1.45;
  const ConvolutionAxis& height = shape.depthwise.axes[1];
  const int64_t bands = bands_in_image(shape.depthwise);
  const int64_t shares = divide_up(worker_count(), shape.depthwise.batch);
  // The first and last shares have padding on one side.
  const int64_t reach =
      input_rows_for(height, divide_up(height.output, shares)) - (shares == 2 ? height.padding : 0);
  const bool is_wasteful =
      expands && static_cast<double>(reach * shares) > kMostRepeatedWork * static_cast<double>(height.input);
  return bands < shares || is_wasteful ? 0 : height.output / bands * shape.depthwise.axes[2].output;
}

void separable_block(const SeparableShape& shape, const SeparableData& data) {
  const Block block(shape, data);
  std::array<Window, Workers::kMaxThreads> windows;
  for (int worker = 0; worker < worker_count(); ++worker) windows[worker].image = -1;
  for_each_band(block.tasks(), block.bytes_for_worker(), [&](int64_t band, int worker, std::byte* memory) {
    block.run(band, windows[worker], memory);
  });
}

int64_t gated_band_pixels(const GatedProjection& shape) {
  const int64_t wanted =
      std::max(kBandBytes / (shape.in_channels * int64_t{sizeof(float)}), kLeastBandPixels);
  return divide_up(shape.pixels,
                   round_up(divide_up(shape.pixels, wanted), divide_up(worker_count(), shape.batch)));
}

void project_gated(const GatedProjection& shape, const float* input, const float* gates,
                   const PointwiseStage& stage, float* out) {
  const int64_t band_pixels = gated_band_pixels(shape);
  const int64_t bands = divide_up(shape.pixels, band_pixels);
  const int64_t channels = shape.in_channels;
  const size_t scaled_bytes = aligned_size(band_pixels * channels * sizeof(float));
  const size_t bytes = scaled_bytes + paired_bytes_alone(stage, band_pixels, channels);
  for_each_band(shape.batch * bands, bytes, [&](int64_t band, int, std::byte* memory) {
    const int64_t first = band % bands * band_pixels;
    const int64_t pixel = band / bands * shape.pixels + first;
    const int64_t rows = std::min(band_pixels, shape.pixels - first);
    auto* const scaled = reinterpret_cast<float*>(memory);
    const LaneInput factors[] = {{input + pixel * channels, channels, false},
                                 {gates + band / bands * channels, 0, false}};
    lane_function(LaneCode::Mul)({LaneCode::Mul}, factors, scaled, rows, channels, channels);
    pointwise(stage,
              {.rows = rows,
               .columns = shape.out_channels,
               .depth = channels,
               .left = scaled,
               .out = out + pixel * shape.out_channels,
               .epilogue = stage.epilogue.at(pixel, 0)},
              memory + scaled_bytes);
  });
}

}  // namespace rl::kernels
