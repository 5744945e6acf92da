// A depthwise convolution with a pointwise one before it, after it or both, a band of rows at a time.
// The wide tensors between them then stay in one core's cache, and only the narrow ends cross between cores.
#pragma once

#include "kernels/convolution.h"

namespace rl::kernels {

struct PointwiseStage {
  const float* packed = nullptr;  // null if the block lacks this stage
  const Pairing* pairing = nullptr;
  Epilogue<float> epilogue;
};

// The input and the output are channels-last with no gaps. Only the last stage may have a residual.
struct SeparableData {
  const float* input = nullptr;
  float* out = nullptr;
  PointwiseStage expand;
  const float* taps = nullptr;
  Epilogue<float> epilogue;  // of the depthwise stage
  PointwiseStage project;
};

struct SeparableShape {
  ConvolutionShape depthwise;  // over two axes, with an input that has no gaps
  int64_t in_channels = 0;
  int64_t out_channels = 0;
};

// The output pixels of one band, for the present workers. Zero if the rows that neighbouring workers would
// both have to expand cost more than the bands save.
int64_t separable_band_pixels(const SeparableShape& shape, bool expands);

void separable_block(const SeparableShape& shape, const SeparableData& data);

// The end of a block with squeeze and excitation: each image's channels are scaled, then projected.
struct GatedProjection {
  int64_t batch = 0;
  int64_t pixels = 0;  // of an image
  int64_t in_channels = 0;
  int64_t out_channels = 0;
};

int64_t gated_band_pixels(const GatedProjection& shape);

// `gates` is [batch, in channel].
void project_gated(const GatedProjection& shape, const float* input, const float* gates,
                   const PointwiseStage& stage, float* out);

}  // namespace rl::kernels
