// A quantized tensor is a Tensor to the type system, and at run time an object of one built-in class.
// So plans take it apart and rebuild it as they do any object, and no ordinary operator can misread it.
#pragma once

#include "base/value.h"

namespace rl::ir {

// PyTorch's numbers for the two dtypes.
inline constexpr int64_t kQInt8 = 12;
inline constexpr int64_t kQUInt8 = 13;

// Stands for levels * scale. Any part may be a stand-in.
struct Quantized {
  // Float32: the integers less the zero point, so that zero means zero to padding and to relu.
  Value levels;
  // A float and an int; or, with one for each channel, float32 tensors that broadcast to the levels.
  Value scale;
  Value zero_point;
  Value dtype;
};

bool is_quantized(const Value& value);
Value to_value(const Quantized& tensor);
// Throws on any other value.
Quantized quantized_of(const Value& value);

}  // namespace rl::ir
