#include "kernels/quantize.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantize.cpp"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each target.
#include <hwy/highway.h>

#include "kernels/partial_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {

// The range always holds zero, so the zeros that fill the last vector change nothing.
void find_range(const float* values, int64_t count, float* lowest, float* highest) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto low = hn::Zero(d);
  auto high = hn::Zero(d);
  for (int64_t i = 0; i < count; i += lanes) {
    const auto x = i + lanes <= count ? hn::LoadU(d, values + i) : load_first(d, values + i, count - i);
    low = hn::Min(x, low);
    high = hn::Max(x, high);
  }
  *lowest = hn::GetLane(hn::MinOfLanes(d, low));
  *highest = hn::GetLane(hn::MaxOfLanes(d, high));
}

void round_to_levels(const float* values, int64_t count, float scale, float zero_point, float* levels) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto inverse = hn::Set(d, 1 / scale);
  const auto zero = hn::Set(d, zero_point);
  const auto top = hn::Set(d, 255);
  for (int64_t i = 0; i < count; i += lanes) {
    const bool is_whole = i + lanes <= count;
    const auto x = is_whole ? hn::LoadU(d, values + i) : load_first(d, values + i, count - i);
    // Clamped by selection, which keeps a NaN on every target.
    auto integers = hn::Round(hn::MulAdd(x, inverse, zero));
    integers = hn::IfThenElse(hn::Gt(integers, top), top, integers);
    integers = hn::IfThenZeroElse(hn::Lt(integers, hn::Zero(d)), integers);
    const auto result = hn::Sub(integers, zero);
    is_whole ? hn::StoreU(result, d, levels + i) : store_first(result, d, levels + i, count - i);
  }
}

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {
namespace {

// PyTorch widens a range that would have a smaller scale than this, and gives an empty one the other.
constexpr float kSmallestScale = 6.1e-5F;
constexpr float kScaleOfZeros = 0.1F;

}  // namespace

HWY_EXPORT(find_range);
HWY_EXPORT(round_to_levels);

float quantize_dynamic(const float* values, int64_t count, bool reduce_range, float* levels) {
  float lowest = 0;
  float highest = 0;
  HWY_DYNAMIC_DISPATCH(find_range)(values, count, &lowest, &highest);
  const double top = reduce_range ? 127 : 255;
  const double exact = (double{highest} - lowest) / top;
  const bool is_empty = std::isinf(1 / static_cast<float>(exact));
  const float scale = is_empty ? kScaleOfZeros : std::max(static_cast<float>(exact), kSmallestScale);
  const double zero_point = is_empty ? 0 : std::nearbyint(std::clamp(-lowest / exact, 0.0, top));
  HWY_DYNAMIC_DISPATCH(round_to_levels)(values, count, scale, static_cast<float>(zero_point), levels);
  return scale;
}

}  // namespace rl::kernels
#endif
