// Each lane holds one query. Keys and values are then only ever broadcast, so they need no packing, and
// the softmax runs down the vectors with no sums across lanes. It is the online softmax: what has been
// gathered so far is scaled down whenever a higher score turns up.
#include "kernels/attention_block.h"

#include <algorithm>
#include <limits>

#include "kernels/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_block.cpp"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each target.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats d;
constexpr int64_t kLanes = hn::MaxLanes(d);

// A tile's sums, a row of the panel and one broadcast take 21 of 32 registers, or all of 16.
constexpr int kTileRows = 4;
constexpr int kMaxVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 3;
// Their scores fit the first-level cache beside a panel of queries or of results.
constexpr int64_t kKeysAtOnce = 64;
// The starting maximum. Being finite, it leaves a hidden key's weight zero rather than NaN.
constexpr float kLowest = std::numeric_limits<float>::lowest();

HWY_INLINE void prefetch_row(const float* row, int64_t width) {
  constexpr int64_t kFloatsInLine = 16;
  for (int64_t i = 0; i < width; i += kFloatsInLine) hwy::Prefetch(row + i);
}

HWY_INLINE Vector reciprocal_of_total(Vector total, const Attention& attention) {
  return hn::IfThenElse(hn::Eq(total, hn::Zero(d)), hn::Set(d, attention.blind_result),
                        hn::Div(hn::Set(d, 1), total));
}

// The loops over a tile must be unrolled for it to stay in registers.
#define RELIGHT_FOR_EACH(index, count) _Pragma("GCC unroll 4") for (int index = 0; index < (count); ++index)

template <int kVectors>
class QueriesInLanes {
 public:
  QueriesInLanes(const Attention& attention, const AttentionBlock& block)
      : attention_(attention),
        block_(block),
        queries_(block.workspace),
        scores_(queries_ + attention.width * kWidth),
        results_(scores_ + kKeysAtOnce * kWidth) {}

  void run() {
    load_queries();
    RELIGHT_FOR_EACH(v, kVectors) {
      highest_[v] = hn::Set(d, kLowest);
      total_[v] = hn::Zero(d);
    }
    const int64_t keys = block_.bias.keys;
    int64_t first = 0;
    do {
      const int64_t count = std::min(kKeysAtOnce, keys - first);
      score(first, count);
      if (block_.bias.values) add_bias(first, count);
      if (attention_.mask_kind == MaskKind::Causal) hide_later_keys(first, count);
      exponentiate(count);
      gather_values(first, count, first + count == keys);
      first += count;
    } while (first < keys);
    transpose(results_, kWidth, block_.output, attention_.output.row_stride, attention_.value_width,
              block_.queries);
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;
  using Tile = Vector[kTileRows][kVectors];

  // tile[r] += the sum over k of factors[r][k * stride] * panel[k]
  static HWY_INLINE void accumulate(Tile& tile, const float* const (&factors)[kTileRows], int64_t stride,
                                    const float* panel, int64_t depth) {
    for (int64_t at = 0; depth > 0; --depth, at += stride, panel += kWidth) {
      Vector row[kVectors];
      RELIGHT_FOR_EACH(v, kVectors) row[v] = hn::Load(d, panel + v * kLanes);
      RELIGHT_FOR_EACH(r, kTileRows) {
        const Vector factor = hn::Set(d, factors[r][at]);
        RELIGHT_FOR_EACH(v, kVectors) tile[r][v] = hn::MulAdd(factor, row[v], tile[r][v]);
      }
    }
  }

  static HWY_INLINE void store(const Tile& tile, float* panel) {
    RELIGHT_FOR_EACH(r, kTileRows) {
      RELIGHT_FOR_EACH(v, kVectors) hn::Store(tile[r][v], d, panel + r * kWidth + v * kLanes);
    }
  }

  void load_queries() {
    const int64_t width = attention_.width;
    if (block_.queries < kWidth) {
      for (int64_t i = 1; i <= width; ++i) hn::Store(hn::Zero(d), d, queries_ + i * kWidth - kLanes);
    }
    transpose(block_.query, attention_.query.row_stride, queries_, kWidth, block_.queries, width);
    const Vector scale = hn::Set(d, attention_.scale);
    for (float *item = queries_, *end = scores_; item < end; item += kLanes) {
      hn::Store(hn::Mul(hn::Load(d, item), scale), d, item);
    }
  }

  // The last tile repeats its last key, and likewise the last column of the values below.
  HWY_NOINLINE void score(int64_t first, int64_t count) {
    const int64_t last = block_.bias.keys - 1;
    const int64_t stride = attention_.key.row_stride;
    for (int64_t i = 0; i < count; i += kTileRows) {
      const float* keys[kTileRows];
      Tile tile;
      RELIGHT_FOR_EACH(r, kTileRows) {
        const int64_t key = std::min(first + i + r, last);
        keys[r] = block_.key + key * stride;
        prefetch_row(block_.key + std::min(key + kTileRows, last) * stride, attention_.width);
        prefetch_row(block_.value + key * attention_.value.row_stride, attention_.value_width);
        RELIGHT_FOR_EACH(v, kVectors) tile[r][v] = hn::Zero(d);
      }
      accumulate(tile, keys, 1, queries_, attention_.width);
      store(tile, scores_ + i * kWidth);
    }
  }

  void add_bias(int64_t first, int64_t count) {
    const ScoreBias bias = block_.bias;
    float* scores = scores_;
    for (int64_t key = first; key < first + count; ++key, scores += kWidth) {
      const float* values = bias.values + key * bias.key_stride;
      RELIGHT_FOR_EACH(v, kVectors) {
        const Vector added = bias.per_query ? hn::LoadU(d, values + v * kLanes) : hn::Set(d, *values);
        hn::Store(hn::Add(hn::Load(d, scores + v * kLanes), added), d, scores + v * kLanes);
      }
    }
  }

  void hide_later_keys(int64_t first, int64_t count) {
    for (int64_t key = std::max(first, block_.first_query + 1); key < first + count; ++key) {
      const Vector own_lane = hn::Set(d, static_cast<float>(key - block_.first_query));
      RELIGHT_FOR_EACH(v, kVectors) {
        float* scores = scores_ + (key - first) * kWidth + v * kLanes;
        const auto earlier = hn::Lt(hn::Iota(d, v * kLanes), own_lane);
        hn::Store(hn::IfThenElse(earlier, hn::Set(d, -math::kInfinity), hn::Load(d, scores)), d, scores);
      }
    }
  }

  // A NaN may be missed by the maximum, but it reaches the total.
  HWY_NOINLINE void exponentiate(int64_t count) {
    float* const end = scores_ + count * kWidth;
    Vector highest[kVectors];
    Vector total[kVectors];
    RELIGHT_FOR_EACH(v, kVectors) highest[v] = highest_[v];
    for (const float* scores = scores_; scores < end; scores += kWidth) {
      RELIGHT_FOR_EACH(v, kVectors) highest[v] = hn::Max(highest[v], hn::Load(d, scores + v * kLanes));
    }
    RELIGHT_FOR_EACH(v, kVectors) total[v] = hn::Zero(d);
    for (float* scores = scores_; scores < end; scores += kWidth) {
      RELIGHT_FOR_EACH(v, kVectors) {
        const Vector weight = math::exp_of_nonpositive(hn::Sub(hn::Load(d, scores + v * kLanes), highest[v]));
        hn::Store(weight, d, scores + v * kLanes);
        total[v] = hn::Add(total[v], weight);
      }
    }
    for (int v = 0; v < kVectors; ++v) {
      fading_[v] = math::exp_of_nonpositive(hn::Sub(highest_[v], highest[v]));
      total_[v] = hn::MulAdd(total_[v], fading_[v], total[v]);
      highest_[v] = highest[v];
    }
  }

  HWY_NOINLINE void gather_values(int64_t first, int64_t count, bool is_last) {
    const int64_t stride = attention_.value.row_stride;
    const int64_t width = attention_.value_width;
    Vector shares[kVectors];
    RELIGHT_FOR_EACH(v, kVectors) shares[v] = reciprocal_of_total(total_[v], attention_);
    for (int64_t column = 0; column < width; column += kTileRows) {
      float* results = results_ + column * kWidth;
      const float* values[kTileRows];
      Tile tile;
      RELIGHT_FOR_EACH(r, kTileRows) {
        values[r] = count ? block_.value + first * stride + std::min(column + r, width - 1) : nullptr;
        RELIGHT_FOR_EACH(v, kVectors) {
          tile[r][v] =
              first == 0 ? hn::Zero(d) : hn::Mul(hn::Load(d, results + r * kWidth + v * kLanes), fading_[v]);
        }
      }
      accumulate(tile, values, stride, scores_, count);
      if (is_last) {
        RELIGHT_FOR_EACH(r, kTileRows)
        RELIGHT_FOR_EACH(v, kVectors) tile[r][v] = hn::Mul(tile[r][v], shares[v]);
      }
      store(tile, results);
    }
  }

  const Attention& attention_;
  const AttentionBlock& block_;
  // Panels, whose rows have a lane for each query.
  float* queries_;
  float* scores_;
  float* results_;
  Vector highest_[kVectors];
  Vector total_[kVectors];
  Vector fading_[kVectors];  // by which the latest keys scale down the earlier ones
};

// For too few queries to fill the lanes, as when text is generated. The lanes run along a row instead,
// and the widths must be whole vectors.
class LoneQuery {
 public:
  LoneQuery(const Attention& attention, const AttentionBlock& block, int64_t index)
      : attention_(attention), block_(block), index_(index), scores_(block.workspace) {}

  void run() {
    const bool causal = attention_.mask_kind == MaskKind::Causal;
    const int64_t keys =
        causal ? std::min(block_.bias.keys, block_.first_query + index_ + 1) : block_.bias.keys;
    float* output = block_.output + index_ * attention_.output.row_stride;
    std::fill_n(output, attention_.value_width, 0);
    for (int64_t first = 0; first < keys; first += kKeysAtOnce) {
      const int64_t count = std::min(kKeysAtOnce, keys - first);
      score(first, count);
      gather_values(first, count, exponentiate(), output);
    }
    const Vector share = reciprocal_of_total(hn::SumOfLanes(d, total_), attention_);
    for (int64_t i = 0; i < attention_.value_width; i += kLanes) {
      hn::StoreU(hn::Mul(hn::LoadU(d, output + i), share), d, output + i);
    }
  }

 private:
  void score(int64_t first, int64_t count) {
    const float* query = block_.query + index_ * attention_.query.row_stride;
    const ScoreBias& bias = block_.bias;
    for (int64_t key = first; key < first + count; ++key) {
      const float* row = block_.key + key * attention_.key.row_stride;
      Vector sum = hn::Zero(d);
      for (int64_t i = 0; i < attention_.width; i += kLanes) {
        sum = hn::MulAdd(hn::LoadU(d, query + i), hn::LoadU(d, row + i), sum);
      }
      const float added =
          bias.values ? bias.values[key * bias.key_stride + (bias.per_query ? index_ : 0)] : 0;
      scores_[key - first] = hn::GetLane(hn::SumOfLanes(d, sum)) * attention_.scale + added;
    }
    std::fill(scores_ + count, scores_ + kKeysAtOnce, -math::kInfinity);
  }

  // Returns the factor by which these keys scale down the earlier ones.
  Vector exponentiate() {
    Vector highest = highest_;
    for (int64_t i = 0; i < kKeysAtOnce; i += kLanes) highest = hn::Max(highest, hn::Load(d, scores_ + i));
    highest = hn::MaxOfLanes(d, highest);
    const Vector fading = math::exp_of_nonpositive(hn::Sub(highest_, highest));
    highest_ = highest;
    total_ = hn::Mul(total_, fading);
    for (int64_t i = 0; i < kKeysAtOnce; i += kLanes) {
      const Vector weights = math::exp_of_nonpositive(hn::Sub(hn::Load(d, scores_ + i), highest));
      hn::Store(weights, d, scores_ + i);
      total_ = hn::Add(total_, weights);
    }
    return fading;
  }

  // Two sums take turns, so that neither waits for its last multiply-add.
  void gather_values(int64_t first, int64_t count, Vector fading, float* output) const {
    const int64_t stride = attention_.value.row_stride;
    for (int64_t column = 0; column < attention_.value_width; column += kLanes) {
      const float* values = block_.value + first * stride + column;
      Vector sum = hn::Mul(hn::LoadU(d, output + column), fading);
      Vector other = hn::Zero(d);
      for (int64_t i = 0; i < count; ++i) {
        const Vector next = hn::MulAdd(hn::Set(d, scores_[i]), hn::LoadU(d, values + i * stride), sum);
        sum = other;
        other = next;
      }
      hn::StoreU(hn::Add(sum, other), d, output + column);
    }
  }

  const Attention& attention_;
  const AttentionBlock& block_;
  int64_t index_;
  float* scores_;
  Vector highest_ = hn::Set(d, kLowest);
  Vector total_ = hn::Zero(d);  // spread over the lanes
};

template <int kVectors>
void run_in_lanes(const Attention& attention, const AttentionBlock& block) {
  if constexpr (kVectors > 1) {
    if (block.queries <= (kVectors - 1) * kLanes) return run_in_lanes<kVectors - 1>(attention, block);
  }
  QueriesInLanes<kVectors>(attention, block).run();
}

void run_block(const Attention& attention, const AttentionBlock& block) {
  if (block.queries > kLanes / 4 || attention.width % kLanes != 0 || attention.value_width % kLanes != 0) {
    return run_in_lanes<kMaxVectors>(attention, block);
  }
  for (int64_t index = 0; index < block.queries; ++index) LoneQuery(attention, block, index).run();
}

#undef RELIGHT_FOR_EACH

}  // namespace

AttentionKernel describe_attention() { return {kLanes, kMaxVectors * kLanes, kKeysAtOnce, run_block}; }

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(describe_attention);

AttentionKernel attention_kernel() { return HWY_DYNAMIC_DISPATCH(describe_attention)(); }

}  // namespace rl::kernels
#endif
