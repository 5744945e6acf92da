// What a file may hold that is no strided tensor and no object with source. Each keeps its data, so
// that the model opens and only the operators that need it are refused.
#pragma once

#include <string>

#include "base/value.h"

namespace rl::ir {

// A Tensor to the type system that ordinary operators cannot read: sparse, meta, or of an unknown dtype.
struct OpaqueTensor : Capsule {
  explicit OpaqueTensor(std::string variety, Values parts = {})
      : variety(std::move(variety)), parts(std::move(parts)) {}
  std::string describe() const override { return variety + " tensor"; }

  std::string variety;  // "sparse"
  Values parts;         // as the file gives them
};

// An instance of one of PyTorch's C++ classes, such as packed weights, as its __getstate__ gave it.
struct NativeObject : Capsule {
  NativeObject(std::string class_name, Value state)
      : class_name(std::move(class_name)), state(std::move(state)) {}
  std::string describe() const override { return class_name; }

  std::string class_name;  // "__torch__.torch.classes.quantized.LinearPackedParamsBase"
  Value state;
};

}  // namespace rl::ir
