// torch.memory_format, with PyTorch's numbers.
#pragma once

#include "ops/args.h"

namespace rl::ops {

enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

MemoryFormat memory_format_or(Args args, size_t index, MemoryFormat otherwise);
// The format that a tensor's strides most resemble, gaps or not. Never Preserve.
MemoryFormat suggested_format(const TensorSpec& spec);
// A new tensor in any format but Preserve. Throws if the format is for another rank.
TensorSpec in_format(DType dtype, const Shape& sizes, MemoryFormat format);
// A new tensor of the model's shape, in any format.
TensorSpec shaped_like(const TensorSpec& model, DType dtype, MemoryFormat format);

// Reads the arguments `dtype` and `layout`, from `index` on. The device, which follows, is of no account.
DType dtype_option(Args args, size_t index, DType otherwise);
// Those parameters, as most schemas spell them.
inline constexpr const char* kTensorOptions =
    "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None";

}  // namespace rl::ops
