// Convolutions over one to three axes, in float and double. Outputs are channels-last with no gaps.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/gemm.h"

namespace rl::kernels {

struct Pairing;

// Tap t of output o reads the input at o * stride + t * dilation - padding, or zero outside of it.
struct ConvolutionAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t input_stride = 0;

  int64_t position(int64_t o, int64_t tap) const { return o * stride + tap * dilation - padding; }
  bool is_unused() const { return input == 1 && output == 1 && kernel == 1 && padding == 0; }
  bool is_inside(int64_t position) const { return position >= 0 && position < input; }
};

struct ConvolutionShape {
  int64_t batch = 1;
  int64_t groups = 1;
  int64_t in_channels = 1;  // of all groups
  int64_t out_channels = 1;
  int64_t batch_stride = 0;  // of the input
  int64_t channel_stride = 1;
  // Depth, height and width. A convolution over fewer axes leaves the first ones as they are.
  std::array<ConvolutionAxis, 3> axes;

  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  int64_t output_rows() const { return batch * axes[0].output * axes[1].output; }
  int64_t output_pixels() const { return output_rows() * axes[2].output; }
  bool is_depthwise() const { return groups > 1 && groups == in_channels && groups == out_channels; }
};

// The rows of the epilogue are the output's pixels.
template <class T>
struct ConvolutionData {
  const T* input = nullptr;
  const T* weights = nullptr;
  T* out = nullptr;
  Epilogue<T> epilogue;
  const Pairing* pairing = nullptr;  // of the weights, if the direct kernel is to use it
};

// A matrix product whose left operand is gathered from the input. An input that needs padding, or whose
// channels are not adjacent, is copied to scratch() first.
// The weights are one packed matrix of [tap, in channel] x [out channel] for each group.
class DirectConvolution {
 public:
  // With ByChannel the weights' rows are [in channel, tap] instead, which is slower.
  enum class Order : uint8_t { ByTap, ByChannel };

  explicit DirectConvolution(const ConvolutionShape& shape, Order order = Order::ByTap);

  template <class T>
  void run(const ConvolutionData<T>& data) const;

 private:
  ConvolutionShape shape_;
  ConvolutionShape source_;  // of what the product reads: the input or its copy
  bool copies_input_;
  int64_t pixel_stride_ = 0;
  std::vector<int64_t> pixel_offsets_;  // empty if the pixels are evenly spaced
  std::vector<int64_t> run_offsets_;
};

// Needs adjacent channels. The weights are [tap, channel].
template <class T>
void depthwise_convolution(const ConvolutionShape& shape, const ConvolutionData<T>& data);

// The second half of a transposed convolution, in which the roles of an axis's `input` and `output` are
// those of the convolution that it transposes. `products` is [batch, output pixel, group, tap, in channel],
// and each is added to the input pixel that the tap would read. `sums` is [batch, input pixel, in channel].
template <class T>
void sum_taps(const ConvolutionShape& shape, const T* products, const T* bias, T* sums);

}  // namespace rl::kernels
