// Applies an Epilogue to sums that are still in registers.
#if defined(RELIGHT_KERNELS_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RELIGHT_KERNELS_EPILOGUE_INL_H
#undef RELIGHT_KERNELS_EPILOGUE_INL_H
#else
#define RELIGHT_KERNELS_EPILOGUE_INL_H
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "kernels/gemm.h"
#include "kernels/partial_vector-inl.h"
#include "kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {

template <class T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;

template <class T>
inline constexpr int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());

inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

// Into the second-level cache. The address need not be valid.
HWY_INLINE void fetch_ahead([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address, 0, 2);
#endif
}

// These two touch only the first `count` elements, or one whole vector if that is less.
template <class T>
HWY_INLINE VectorOf<T> load_some(const T* from, int64_t count) {
  const hn::ScalableTag<T> d;
  return count >= kLanesOf<T> ? hn::LoadU(d, from) : load_first(d, from, count);
}

template <class T>
HWY_INLINE void store_some(VectorOf<T> value, T* to, int64_t count) {
  const hn::ScalableTag<T> d;
  count >= kLanesOf<T> ? hn::StoreU(value, d, to) : store_first(value, d, to, count);
}

HWY_INLINE bool clamps_in_registers(const LaneOp& op) { return op.code == LaneCode::Clamp && op.a <= op.b; }

template <class V>
HWY_INLINE V clamp_between(V value, V low, V high) {
  return math::at_most(math::at_least(value, low), high);
}

// All of the epilogue but finish_activation(), for `count` columns of one row.
template <class T>
HWY_INLINE VectorOf<T> finish_vector(VectorOf<T> sum, const Epilogue<T>& epilogue, int64_t row,
                                     int64_t column, int64_t count) {
  const hn::ScalableTag<T> d;
  if (epilogue.scale) sum = hn::Mul(sum, load_some(epilogue.scale + column, count));
  if (epilogue.bias) sum = hn::Add(sum, load_some(epilogue.bias + column, count));
  if (epilogue.residual) {
    sum = hn::Add(sum, load_some(epilogue.residual + row * epilogue.residual_stride + column, count));
  }
  if (!clamps_in_registers(epilogue.activation)) return sum;
  return clamp_between(sum, hn::Set(d, epilogue.activation.a), hn::Set(d, epilogue.activation.b));
}

template <bool kClamps, class T, int kRows, int kVectors>
HWY_INLINE void store_rows(VectorOf<T> (&sums)[kRows][kVectors], const LaneOp& clamp, int64_t rows, T* out,
                           int64_t out_stride) {
  const hn::ScalableTag<T> d;
  const auto low = hn::Set(d, clamp.a);
  const auto high = hn::Set(d, clamp.b);
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r, out += out_stride) {
    if (r >= rows) break;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(kClamps ? clamp_between(sums[r][v], low, high) : sums[r][v], d, out + v * kLanesOf<T>);
    }
  }
}

// The same for a tile of whole vectors, with each test made once. Stores the first `rows` rows.
template <class T, int kRows, int kVectors>
HWY_INLINE void finish_tile(VectorOf<T> (&sums)[kRows][kVectors], const Epilogue<T>& epilogue, int64_t rows,
                            T* out, int64_t out_stride) {
  const hn::ScalableTag<T> d;
  if (epilogue.scale || epilogue.bias) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const auto scale = epilogue.scale ? hn::LoadU(d, epilogue.scale + v * kLanesOf<T>) : hn::Set(d, 1);
      const auto bias = epilogue.bias ? hn::LoadU(d, epilogue.bias + v * kLanesOf<T>) : hn::Zero(d);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) sums[r][v] = hn::MulAdd(sums[r][v], scale, bias);
    }
  }
  if (const T* residual = epilogue.residual) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r, residual += epilogue.residual_stride) {
      if (r >= rows) break;
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = hn::Add(sums[r][v], hn::LoadU(d, residual + v * kLanesOf<T>));
    }
  }
  if (!clamps_in_registers(epilogue.activation)) return store_rows<false>(sums, {}, rows, out, out_stride);
  store_rows<true>(sums, epilogue.activation, rows, out, out_stride);
}

// Applies an activation that was too long for the registers, while the output is still in the cache.
template <class T>
HWY_INLINE void finish_activation(const LaneOp& op, T* out, int64_t rows, int64_t columns, int64_t stride) {
  if constexpr (std::is_same_v<T, float>) {
    if (op.code != LaneCode::Identity && !clamps_in_registers(op)) activate(op, out, rows, columns, stride);
  }
}

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
