// Chooses a kernel for a convolution whose arguments have been checked.
#pragma once

#include "ops/products.h"

namespace rl::ops {

// The lists have one entry for each spatial axis.
struct ConvolutionOptions {
  Sizes stride;
  Sizes padding;
  Sizes dilation;
  int64_t groups = 1;
};

struct ConvolutionOperands {
  Tensor input;
  Tensor weight;
  EpilogueTensors epilogue;  // its residual has the result's shape
  Tensor result;
};

// `tensor` in `dtype` as [pixels, channels]. Copies only if it must.
Tensor as_pixels(const Tensor& tensor, DType dtype, Steps& steps);

void bind_convolution(ConvolutionOperands operands, const ConvolutionOptions& options, Steps& steps);
// Of the epilogue, takes only the bias.
void bind_transposed_convolution(ConvolutionOperands operands, const ConvolutionOptions& options,
                                 Steps& steps);

}  // namespace rl::ops
