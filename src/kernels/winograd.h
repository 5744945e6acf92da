// 3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3), which needs a quarter of the multiplications.
//
// Transformed weights are four times as large, and reading them from memory would take longer than
// making them. So they are made in the cache, a block at a time, on each run.
#pragma once

#include "kernels/convolution.h"

namespace rl::kernels {

bool winograd_applies(const ConvolutionShape& shape);
// Whether it also beats the direct kernel.
bool winograd_pays(const ConvolutionShape& shape);

// The weights are a packed matrix of [in channel, tap] x [out channel]. Uses scratch(). The transforms would
// spread an infinity or a NaN to neighbouring outputs, so the direct kernel takes over if one turns up.
void winograd_convolution(const ConvolutionShape& shape, const ConvolutionData<float>& data);

}  // namespace rl::kernels
