// For each row of the output, first folds the input rows in its window into one, which stays in the cache,
// and then filters along that row.
#include "kernels/window_filter.h"

#include <algorithm>

#include "base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/window_filter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/partial_vector-inl.h"
#include "kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr D d;
constexpr int64_t kLanes = hn::MaxLanes(d);

// One window whose taps are runs of floats.
struct Taps {
  const float* first;
  int64_t count;
  int64_t stride;
  const float* weights;
  int64_t weight_stride;
};

// Reads a row at any places. Those of neighbouring windows mostly lie within two vectors, and to permute
// these is several times as quick as to gather.
class RowPicker {
 public:
  using Ints = hn::RebindToSigned<D>;

  HWY_INLINE RowPicker(const float* row, int64_t length, int32_t first)
      : row_(row),
        first_(first),
        low_(load_from(row, length, first)),
        high_(load_from(row, length, first + kLanes)) {}

  HWY_INLINE V at(hn::Vec<Ints> places, hn::Mask<Ints> live) const {
    const Ints ints;
    const auto near = hn::IfThenElseZero(live, hn::Sub(places, hn::Set(ints, first_)));
    if (!hn::AllTrue(ints, hn::Eq(hn::And(near, hn::Set(ints, -2 * kLanes)), hn::Zero(ints)))) {
      return hn::GatherIndex(d, row_, hn::IfThenElseZero(live, places));
    }
    const auto lanes = hn::IndicesFromVec(d, hn::And(near, hn::Set(ints, kLanes - 1)));
    return hn::IfThenElse(hn::RebindMask(d, hn::Lt(near, hn::Set(ints, kLanes))),
                          hn::TableLookupLanes(low_, lanes), hn::TableLookupLanes(high_, lanes));
  }

 private:
  static HWY_INLINE V load_from(const float* row, int64_t length, int64_t start) {
    return start < length ? load_first(d, row + start, std::min(kLanes, length - start)) : hn::Zero(d);
  }

  const float* row_;
  int32_t first_;
  V low_;
  V high_;
};

template <bool kMaximum>
class Filter {
 public:
  explicit Filter(const WindowFilter& filter) : filter_(filter), windows_(filter.windows()) {}

  void run_rows(int64_t begin, int64_t end, const float* input, float* buffer, float* output) const {
    const auto& [depth, height, width] = windows_.axes;
    const int64_t plane_size = depth.input_size * height.input_size * width.input_size * windows_.channels;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t slice = row / height.size();
      const float* plane = input + slice / depth.size() * plane_size;
      const float* folded = fold_rows(plane, slice % depth.size(), row % height.size(), buffer);
      float* result = output + row * width.size() * windows_.channels;
      windows_.channels == 1 ? filter_one_channel(folded, result) : filter_channels(folded, result);
    }
  }

 private:
  static HWY_INLINE V start() { return hn::Set(d, kMaximum ? -math::kInfinity : 0); }
  static HWY_INLINE V take(V total, V x, V weight) {
    return kMaximum ? math::maximum(total, x) : hn::MulAdd(x, weight, total);
  }
  static HWY_INLINE float weight_of(const Taps& taps, int64_t tap) {
    return kMaximum ? 1 : taps.weights[tap * taps.weight_stride];
  }

  HWY_INLINE Taps taps_of(size_t axis, int64_t window, const float* data, int64_t run) const {
    const AxisWindows& along = windows_.axes[axis];
    return {data + along.starts[window] * run, along.counts[window], along.step * run,
            kMaximum ? nullptr : filter_.weights(axis) + window, along.weight_stride()};
  }

  // Four whole vectors from `offset` on, or `width` floats of one.
  template <int kVectors>
  static HWY_INLINE void fold_part(const Taps& taps, float factor, bool resumes, int64_t offset,
                                   int64_t width, float* output) {
    V totals[kVectors];
#pragma GCC unroll 4
    for (int k = 0; k < kVectors; ++k) {
      totals[k] = resumes ? load_first(d, output + offset + k * kLanes, width) : start();
    }
    const float* at = taps.first + offset;
    for (int64_t tap = 0; tap < taps.count; ++tap, at += taps.stride) {
      const V weight = hn::Set(d, factor * weight_of(taps, tap));
#pragma GCC unroll 4
      for (int k = 0; k < kVectors; ++k) {
        totals[k] =
            take(totals[k], kVectors > 1 ? hn::LoadU(d, at + k * kLanes) : load_first(d, at, width), weight);
      }
    }
    if (width < kLanes) return store_first(totals[0], d, output + offset, width);
#pragma GCC unroll 4
    for (int k = 0; k < kVectors; ++k) hn::StoreU(totals[k], d, output + offset + k * kLanes);
  }

  static HWY_INLINE void fold(const Taps& taps, float factor, bool resumes, int64_t length, float* output) {
    int64_t i = 0;
    for (; i + 4 * kLanes <= length; i += 4 * kLanes) fold_part<4>(taps, factor, resumes, i, kLanes, output);
    for (; i < length; i += kLanes)
      fold_part<1>(taps, factor, resumes, i, std::min(kLanes, length - i), output);
  }

  const float* fold_rows(const float* plane, int64_t z, int64_t y, float* buffer) const {
    const int64_t length = windows_.axes[2].input_size * windows_.channels;
    const Taps slices = taps_of(0, z, plane, windows_.axes[1].input_size * length);
    Taps rows = taps_of(1, y, slices.first, length);
    if (slices.count == 1 && rows.count == 1 && weight_of(slices, 0) * weight_of(rows, 0) == 1)
      return rows.first;
    if (slices.count == 0) std::fill_n(buffer, length, hn::GetLane(start()));
    for (int64_t slice = 0; slice < slices.count; ++slice, rows.first += slices.stride) {
      fold(rows, weight_of(slices, slice), slice > 0, length, buffer);
    }
    return buffer;
  }

  void filter_channels(const float* row, float* output) const {
    const int64_t channels = windows_.channels;
    const int64_t width = windows_.axes[2].size();
    for (int64_t x = 0; x < width; ++x)
      fold(taps_of(2, x, row, channels), 1, false, channels, output + x * channels);
  }

  void filter_one_channel(const float* row, float* output) const {
    const hn::RebindToSigned<D> ints;
    const AxisWindows& along = windows_.axes[2];
    for (int64_t x = 0; x < along.size(); x += kLanes) {
      const int64_t width = std::min(kLanes, along.size() - x);
      const auto counts = load_first(ints, along.counts.data() + x, width);
      auto places = load_first(ints, along.starts.data() + x, width);
      const RowPicker picker(row, along.input_size, along.starts[x]);
      V total = start();
      for (int32_t tap = 0;; ++tap) {
        const auto live = hn::Lt(hn::Set(ints, tap), counts);
        if (hn::AllFalse(ints, live)) break;
        const V taps = picker.at(places, live);
        const V weights =
            kMaximum ? total : load_first(d, filter_.weights(2) + tap * along.weight_stride() + x, width);
        total = hn::IfThenElse(hn::RebindMask(d, live), take(total, taps, weights), total);
        places = hn::Add(places, hn::Set(ints, static_cast<int32_t>(along.step)));
      }
      store_first(total, d, output + x, width);
    }
  }

  const WindowFilter& filter_;
  const Windows& windows_;
};

}  // namespace

void filter_rows(const WindowFilter& filter, int64_t begin, int64_t end, const float* input, float* buffer,
                 float* output) {
  if (filter.windows().takes_maximum) return Filter<true>(filter).run_rows(begin, end, input, buffer, output);
  Filter<false>(filter).run_rows(begin, end, input, buffer, output);
}

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(filter_rows);

WindowFilter::WindowFilter(Windows windows) : windows_(std::move(windows)) {
  for (size_t axis = 0; axis < weights_.size(); ++axis) {
    weights_[axis].assign(windows_.axes[axis].weights.begin(), windows_.axes[axis].weights.end());
  }
}

void WindowFilter::run(const float* input, float* output) const {
  constexpr int64_t kGrain = 1 << 14;
  const auto& [depth, height, width] = windows_.axes;
  const int64_t rows = windows_.planes * depth.size() * height.size();
  const int64_t rows_per_task = kGrain / ((width.input_size + width.size()) * windows_.channels) + 1;
  const size_t buffer_bytes = aligned_size(width.input_size * windows_.channels * sizeof(float));
  std::byte* buffers = scratch(buffer_bytes * worker_count());
  parallel_for((rows + rows_per_task - 1) / rows_per_task, [&](int64_t task, int worker) {
    const int64_t begin = task * rows_per_task;
    auto* buffer = reinterpret_cast<float*>(buffers + worker * buffer_bytes);
    HWY_DYNAMIC_DISPATCH(filter_rows)(*this, begin, std::min(begin + rows_per_task, rows), input, buffer,
                                      output);
  });
}

}  // namespace rl::kernels
#endif
