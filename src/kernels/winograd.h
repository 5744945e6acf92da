// 3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3), which needs a quarter of the multiplications.
//
// Transformed weights are four times as large, and reading them from memory would take longer than
// making them. So they are made in the cache, a block at a time, from the direct kernel's packed weights.
#pragma once

#include "kernels/convolution.h"

namespace rl::kernels {

bool winograd_applies(const ConvolutionShape& shape);
// Whether it also beats the direct kernel.
bool winograd_pays(const ConvolutionShape& shape);

// Takes the weights of DirectConvolution, and uses scratch(). Returns false if a sum was not finite: the
// transforms spread that to neighbouring outputs, so the caller must run the direct kernel instead.
[[nodiscard]] bool winograd_convolution(const ConvolutionShape& shape, const ConvolutionData<float>& data);

}  // namespace rl::kernels
