// Folds a run of floats into one, for reductions and for the kernels that normalise rows.
#if defined(RELIGHT_FOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RELIGHT_FOLD_INL_H
#undef RELIGHT_FOLD_INL_H
#else
#define RELIGHT_FOLD_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/partial_vector-inl.h"
#include "kernels/reduce.h"
#include "kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {

template <Reducer kReducer>
struct Fold {
  using D = hn::ScalableTag<float>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  // A sum of more terms than this is split in halves, so that its error grows only logarithmically.
  static constexpr int64_t kLongestChain = 64;

  static HWY_INLINE V start() {
    if constexpr (kReducer == Reducer::Max) return hn::Set(D(), -math::kInfinity);
    if constexpr (kReducer == Reducer::Min) return hn::Set(D(), math::kInfinity);
    return hn::Zero(D());
  }

  static HWY_INLINE V merge(V a, V b) {
    if constexpr (kReducer == Reducer::Max) return math::maximum(a, b);
    if constexpr (kReducer == Reducer::Min) return math::minimum(a, b);
    return hn::Add(a, b);
  }

  static HWY_INLINE V take(V total, V x, [[maybe_unused]] V centre) {
    if constexpr (kReducer == Reducer::SumOfSquares) {
      return hn::MulAdd(hn::Sub(x, centre), hn::Sub(x, centre), total);
    }
    return merge(total, kReducer == Reducer::SumOfMagnitudes ? hn::Abs(x) : x);
  }

  // Gives the result in every lane.
  static HWY_INLINE V run(const float* data, int64_t length, V centre = hn::Zero(D())) {
    const V lanes =
        length > 4 * kLanes * kLongestChain ? halves(data, length, centre) : chains(data, length, centre);
    if constexpr (kReducer != Reducer::Max && kReducer != Reducer::Min) return hn::SumOfLanes(D(), lanes);
    if (!hn::AllFalse(D(), hn::IsNaN(lanes))) return hn::Set(D(), math::kNaN);
    // Highway 1.2's portable code starts from the most extreme finite float.
    if (HWY_TARGET == HWY_EMU128 && hn::AllTrue(D(), hn::Eq(lanes, start()))) return lanes;
    return kReducer == Reducer::Max ? hn::MaxOfLanes(D(), lanes) : hn::MinOfLanes(D(), lanes);
  }

 private:
  // Four chains hide the latency of an addition.
  static HWY_INLINE V chains(const float* data, int64_t length, V centre) {
    V totals[] = {start(), start(), start(), start()};
    int64_t i = 0;
    for (; i + 4 * kLanes <= length; i += 4 * kLanes) {
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) totals[k] = take(totals[k], hn::LoadU(D(), data + i + k * kLanes), centre);
    }
    for (; i + kLanes <= length; i += kLanes) totals[0] = take(totals[0], hn::LoadU(D(), data + i), centre);
    if (const int64_t rest = length - i) {
      const V taken = take(totals[1], load_first(D(), data + i, rest), centre);
      totals[1] = hn::IfThenElse(hn::FirstN(D(), rest), taken, totals[1]);
    }
    return merge(merge(totals[0], totals[1]), merge(totals[2], totals[3]));
  }

  static HWY_NOINLINE V halves(const float* data, int64_t length, V centre) {
    if (length <= 4 * kLanes * kLongestChain) return chains(data, length, centre);
    const int64_t half = length / (2 * kLanes) * kLanes;
    const V first = halves(data, half, centre);
    return merge(first, halves(data + half, length - half, centre));
  }
};

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
