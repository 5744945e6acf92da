// The general path of elementwise operators, which serves every dtype with three instances of a function.
#pragma once

#include <complex>
#include <span>
#include <type_traits>
#include <utility>

#include "base/value.h"
#include "ops/steps.h"

namespace rl::ops {

using Complex128 = std::complex<double>;

// The dtype of bool, int64_t, float, double or Complex128.
template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, bool>      ? DType::Bool
                                  : std::is_same_v<T, int64_t> ? DType::Int64
                                  : std::is_same_v<T, float>   ? DType::Float32
                                  : std::is_same_v<T, double>  ? DType::Float64
                                                               : DType::Complex128;

// int64, float64 or complex128: the one that holds every value of `dtype`.
constexpr DType widest(DType dtype) {
  if (is_integral(dtype)) return DType::Int64;
  return is_floating(dtype) ? DType::Float64 : DType::Complex128;
}

// float32 for the 16-bit floats, in which PyTorch does no arithmetic. Otherwise `dtype`.
constexpr DType arithmetic_dtype(DType dtype) {
  return is_floating(dtype) && element_size(dtype) == 2 ? DType::Float32 : dtype;
}

// The dtype of a complex number's parts. Otherwise `dtype`.
constexpr DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}

// A scalar function applied along arrays.
struct ScalarLoop {
  static constexpr size_t kMaxArity = 4;

  void (*run)(const void* const* operands, void* results, int64_t count) = nullptr;
  size_t arity = 0;
  DType operand = DType::Float64;
  DType result = DType::Float64;
};

// Made from a lambda that takes one to four Ts, captures nothing, and returns a T, a bool or a double.
template <class T>
class LoopOver : public ScalarLoop {
 public:
  constexpr LoopOver() = default;
  template <class F>
  constexpr LoopOver(F) : ScalarLoop(describe<F>(std::make_index_sequence<arity_of<F>()>())) {}

 private:
  template <class F>
  static constexpr size_t arity_of() {
    if (std::is_invocable_v<F, T>) return 1;
    if (std::is_invocable_v<F, T, T>) return 2;
    return std::is_invocable_v<F, T, T, T> ? 3 : 4;
  }

  template <class F, size_t... kOperands>
  static constexpr ScalarLoop describe(std::index_sequence<kOperands...>) {
    using Result = decltype(F()((void(kOperands), T())...));
    const auto loop = [](const void* const* operands, void* results, int64_t count) {
      const T* const arrays[] = {static_cast<const T*>(operands[kOperands])...};
      for (int64_t i = 0; i < count; ++i) static_cast<Result*>(results)[i] = F()(arrays[kOperands][i]...);
    };
    return {loop, sizeof...(kOperands), kDTypeOf<T>, kDTypeOf<Result>};
  }
};

// Signed overflow is undefined in C++, and wraps in PyTorch.
constexpr int64_t wrapping_add(int64_t x, int64_t y) {
  return static_cast<int64_t>(static_cast<uint64_t>(x) + static_cast<uint64_t>(y));
}
constexpr int64_t wrapping_mul(int64_t x, int64_t y) {
  return static_cast<int64_t>(static_cast<uint64_t>(x) * static_cast<uint64_t>(y));
}
constexpr int64_t wrapping_neg(int64_t x) { return wrapping_mul(x, -1); }

// A 0-d tensor that holds a number, cast as PyTorch casts it.
Tensor number_as_tensor(const Value& number, DType dtype);

// Adds a step that runs `loop` over tensors and numbers that broadcast to `output`. Each is first cast to
// `common`, so that it rounds and wraps as it does in PyTorch.
void bind_scalar_loop(const ScalarLoop& loop, std::span<const Value> operands, DType common,
                      const Tensor& output, Steps& steps);

}  // namespace rl::ops
