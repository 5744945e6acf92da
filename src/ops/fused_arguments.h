#pragma once

#include <cstdint>

namespace rl::ops::fused {

// Positions among the arguments of relight::convolution. Those before kStride are relight::linear's too.
enum Argument : uint8_t {
  kInput,
  kWeight,
  kScale,
  kBias,
  kResidual,
  kActivation,
  kActivationA,
  kActivationB,
  kStride,
  kPadding,
  kDilation,
  kGroups
};

}  // namespace rl::ops::fused
