#include "kernels/paired_gemm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/paired_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

using V = VectorOf<float>;
constexpr hn::ScalableTag<float> d;
constexpr int64_t kLanes = kLanesOf<float>;
// Beside the sums, a tile holds two rows of the panel, two elements and two factors.
constexpr int kPairedRows = 5;
// One turn takes a pair and a plain term.
constexpr int kTurn = 3;
// In the second half of each period, a pair is a1 a2 + b1 b2 - (b2 - a1) (b1 - a2) instead. Otherwise the
// a1 a2 of a positive operand would pile up in the sums and take their low bits.
constexpr int64_t kHalfPeriod = kPairingPeriod / 2;

// The sign with which the sums come to hold a[k] a[k + 1], and likewise for b.
constexpr auto kPairSigns = [] {
  std::array<float, kPairingPeriod> signs = {};
  for (int k = 0; k < kPairingPeriod; k += kTurn) signs[k] = k < kHalfPeriod ? 1 : -1;
  return signs;
}();

template <bool kAdds, int kRows, int kVectors>
HWY_INLINE void add_pairs(V (&sums)[kRows][kVectors], const float* const (&left)[kRows], int64_t k,
                          const float* right) {
  V first[kVectors];
  V second[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    first[v] = hn::LoadU(d, right + v * kLanes);
    second[v] = hn::LoadU(d, right + (kVectors + v) * kLanes);
  }
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    const V a1 = broadcast(left[r][k]);
    const V a2 = broadcast(left[r][k + 1]);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = kAdds ? hn::MulAdd(hn::Add(second[v], a1), hn::Add(first[v], a2), sums[r][v])
                         : hn::NegMulAdd(hn::Sub(second[v], a1), hn::Sub(first[v], a2), sums[r][v]);
    }
  }
}

struct Cursor {
  int64_t k;
  const float* right;
  const std::byte* ahead;
};

template <bool kAdds, int kRows, int kVectors>
HWY_INLINE void add_half_period(V (&sums)[kRows][kVectors], const float* const (&left)[kRows],
                                const Pass<float>& pass, int64_t paired_depth, Cursor& at) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t end = std::min(at.k + kHalfPeriod, paired_depth);
  HWY_UNROLL(1)
  for (; at.k < end; at.k += kTurn, at.right += kTurn * kWidth, at.ahead += pass.ahead_step) {
    add_pairs<kAdds>(sums, left, at.k, at.right);
    add_outer_product<float>(sums, left, at.k + 2, at.right + 2 * kWidth);
    fetch_ahead(at.ahead);
    fetch_ahead(at.ahead + pass.second_ahead);
  }
}

// Takes off the terms of the rows and the columns, and undoes the scaling.
template <int kRows, int kVectors>
HWY_INLINE void correct(V (&sums)[kRows][kVectors], const float* const (&left)[kRows],
                        const Product<float>& product) {
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    const V factor = broadcast(left[r][product.depth]);
    const V term = broadcast(left[r][product.depth + 1]);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] =
          hn::MulSub(hn::Sub(sums[r][v], hn::LoadU(d, product.column_terms + v * kLanes)), factor, term);
    }
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_pairs(Pass<float>& pass, int64_t row) {
  const Product<float>& product = pass.product;
  const float* left[kRows];
  V sums[kRows][kVectors];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    left[r] = product.left + (row + r) * product.left_stride;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
  }
  Cursor at = {0, product.packed, pass.ahead};
  for (const int64_t paired_depth = product.depth / kTurn * kTurn; at.k < paired_depth;) {
    add_half_period<true>(sums, left, pass, paired_depth, at);
    add_half_period<false>(sums, left, pass, paired_depth, at);
  }
  HWY_UNROLL(1)
  for (; at.k < product.depth; ++at.k, at.right += kVectors * kLanes)
    add_outer_product<float>(sums, left, at.k, at.right);
  pass.ahead = at.ahead;
  if (product.accumulate) add_output<float>(sums, product, row);
  if (product.column_terms) correct(sums, left, product);
  store_tile<float>(sums, product, row);
}

struct Tiles {
  static constexpr int kMostRows = kPairedRows;
  static constexpr int kTurnDepth = kTurn;
  template <int kRows, int kVectors>
  static constexpr auto kMultiply = multiply_pairs<kRows, kVectors>;
};

HWY_INLINE float total_of(V lanes) { return hn::GetLane(hn::SumOfLanes(d, lanes)); }

struct RowSums {
  float squares;
  float pairs;  // the signed a1 a2
};

HWY_INLINE RowSums sum_row(const float* row, int64_t depth) {
  constexpr int kVectors = kPairingPeriod / kLanes;
  V squares[kVectors] = {hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  V pairs[kVectors] = {hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  int64_t k = 0;
  while (k + kPairingPeriod < depth) {
    HWY_UNROLL(3)
    for (int v = 0; v < kVectors; ++v, k += kLanes) {
      const V values = hn::LoadU(d, row + k);
      squares[v] = hn::MulAdd(values, values, squares[v]);
      pairs[v] = hn::MulAdd(values, hn::LoadU(d, row + k + 1), pairs[v]);
    }
  }
  const int64_t paired_depth = depth / kTurn * kTurn;
  V signed_pairs = hn::Zero(d);
  HWY_UNROLL(3)
  for (int v = 0; v < kVectors; ++v, k += kLanes) {
    if (k < depth) {
      const V values = load_some(row + k, depth - k);
      squares[v] = hn::MulAdd(values, values, squares[v]);
      pairs[v] =
          hn::MulAdd(values, load_some(row + k + 1, std::max<int64_t>(paired_depth - k - 1, 0)), pairs[v]);
    }
    signed_pairs = hn::MulAdd(pairs[v], hn::LoadU(d, &kPairSigns[v * kLanes]), signed_pairs);
  }
  return {total_of(hn::Add(hn::Add(squares[0], squares[1]), squares[2])), total_of(signed_pairs)};
}

// Writes the scaled row, then the inverse of the scale, then that times the scaled row's pairs. `to` may be
// `row`.
HWY_INLINE bool scale_row(const float* row, int64_t depth, RowSums sums, float wanted_squares, float* to) {
  // Beyond these, squares overflow or lose bits.
  const bool is_in_range = sums.squares >= 0x1p-60f && sums.squares <= 0x1p60f;
  if (!is_in_range && std::any_of(row, row + depth, [](float value) { return value != 0; })) return false;
  // Half the difference of the exponents, rounded.
  const int32_t exponent =
      (std::bit_cast<int32_t>(wanted_squares) - std::bit_cast<int32_t>(sums.squares) + (1 << 23)) >> 24;
  const float scale = is_in_range ? std::bit_cast<float>((127 + exponent) << 23) : 0;
  const V scales = hn::Set(d, scale);
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) hn::Store(hn::Mul(hn::LoadU(d, row + k), scales), d, to + k);
  if (k < depth) hn::Store(hn::Mul(load_first(d, row + k, depth - k), scales), d, to + k);
  to[depth] = is_in_range ? std::bit_cast<float>((127 - exponent) << 23) : 0;
  to[depth + 1] = sums.pairs * scale;
  return true;
}

// Writes up to a vector beyond the row.
HWY_INLINE const float* gather_row(const float* first, std::span<const int64_t> runs, int64_t length,
                                   float* row) {
  float* to = row;
  for (const int64_t offset : runs) {
    int64_t k = 0;
    for (; k + kLanes <= length; k += kLanes) hn::StoreU(hn::LoadU(d, first + offset + k), d, to + k);
    if (k < length) hn::StoreU(load_first(d, first + offset + k, length - k), d, to + k);
    to += length;
  }
  return row;
}

bool balance(const Product<float>& given, const Pairing& pairing, float* memory) {
  const Product<float> product = given;  // a copy, which the stores cannot be thought to change
  const int64_t depth = product.depth;
  const int64_t stride = balanced_stride(depth);
  const std::span<const int64_t> runs = product.run_offsets;
  const int64_t run_length = runs.empty() ? depth : depth / std::ssize(runs);
  // Each stage waits for the one before, so it takes several rows: as many as stay in the first-level cache.
  constexpr int64_t kMostRows = 8;
  const int64_t group = std::clamp<int64_t>(2048 / depth, 1, kMostRows);
  const float* rows[kMostRows];
  RowSums sums[kMostRows];
  for (int64_t first = 0; first < product.rows; first += group, memory += group * stride) {
    const int64_t count = std::min(group, product.rows - first);
    for (int64_t i = 0; i < count; ++i) {
      rows[i] = product.row(first + i);
      if (!runs.empty()) rows[i] = gather_row(rows[i], runs, run_length, memory + i * stride);
    }
    for (int64_t i = 0; i < count; ++i) sums[i] = sum_row(rows[i], depth);
    for (int64_t i = 0; i < count; ++i) {
      if (!scale_row(rows[i], depth, sums[i], pairing.column_squares, memory + i * stride)) return false;
    }
  }
  return true;
}

// Sums over a matrix of weights.
struct Survey {
  std::vector<float> row_squares;
  std::vector<float> column_squares;
  std::vector<float> column_terms;
  double magnitudes = 0;
  int64_t zeros = 0;
};

void survey_panel(const float* panel, int64_t depth, int64_t column, int64_t columns, Survey& survey) {
  const int64_t width = round_up(columns, kLanes);
  float* const squares = &survey.column_squares[column];
  float* const terms = &survey.column_terms[column];
  V magnitudes = hn::Zero(d);
  int64_t zeros = depth * (columns - width);
  for (int64_t k = 0; k < depth; ++k, panel += width) {
    const float sign = k + kTurn <= depth ? kPairSigns[k % kPairingPeriod] : 0;
    V row = hn::Zero(d);
    for (int64_t c = 0; c < width; c += kLanes) {
      const V weights = hn::LoadU(d, panel + c);
      row = hn::MulAdd(weights, weights, row);
      magnitudes = hn::Add(magnitudes, hn::Abs(weights));
      zeros += static_cast<int64_t>(hn::CountTrue(d, hn::Eq(weights, hn::Zero(d))));
      hn::StoreU(hn::MulAdd(weights, weights, hn::LoadU(d, squares + c)), d, squares + c);
      if (sign == 0) continue;
      const V next = hn::Mul(hn::LoadU(d, panel + width + c), hn::Set(d, sign));
      hn::StoreU(hn::MulAdd(weights, next, hn::LoadU(d, terms + c)), d, terms + c);
    }
    survey.row_squares[k] += total_of(row);
  }
  survey.magnitudes += total_of(magnitudes);
  survey.zeros += zeros;
}

// Whether no sum of squares is far from the mean: by a factor of 8 in the weights.
bool is_even(std::span<const float> squares, double total) {
  constexpr double kRange = 64;
  const double mean = total / static_cast<double>(squares.size());
  return std::ranges::all_of(
      squares, [&](float square) { return square * kRange >= mean && square <= mean * kRange; });
}

// In a sparse or uneven matrix, a small output can depend on small inputs alone. Pairs would bring it the
// rounding errors of the large ones.
std::optional<Pairing> pair(const float* packed, int64_t depth, int64_t columns) {
  constexpr int64_t kWidth = kTileVectors * kLanes;
  const std::vector<float> zeros(round_up(columns, kLanes));
  Survey survey = {std::vector<float>(depth), zeros, zeros};
  for (int64_t column = 0; column < columns; column += kWidth) {
    survey_panel(packed + column * depth, depth, column, std::min(kWidth, columns - column), survey);
  }
  const auto count = static_cast<double>(depth * columns);
  const double total = std::accumulate(survey.row_squares.begin(), survey.row_squares.end(), 0.0);
  const double mean_square = total / count;
  // Normally distributed weights have a mean magnitude of 0.8 of their root mean square.
  const bool is_dense =
      survey.magnitudes / count >= 0.6 * std::sqrt(mean_square) && survey.zeros * 100 <= depth * columns;
  const bool is_in_range = mean_square >= 0x1p-40 && mean_square <= 0x1p40;
  if (!is_dense || !is_in_range || !is_even(survey.row_squares, total) ||
      !is_even(std::span(survey.column_squares).first(columns), total)) {
    return std::nullopt;
  }
  return Pairing{static_cast<float>(total / static_cast<double>(columns)), std::move(survey.column_terms)};
}

const PairedKernel* find_paired_kernel() {
  static constexpr PairedKernel kKernel = {
      {kLanes, kTileVectors * kLanes, kPairedRows, multiply_panel<float, Tiles>}, pair, balance};
  return &kKernel;
}

#else

const PairedKernel* find_paired_kernel() { return nullptr; }

#endif

}  // namespace
}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {
namespace {

// AMD's cores with AVX-512 have two adders beside their two multiply-add units. Intel's add on the latter.
bool has_separate_adders() {
#if HWY_ARCH_X86 && defined(__GNUC__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

HWY_EXPORT(find_paired_kernel);

}  // namespace

const PairedKernel* paired_kernel() { return HWY_DYNAMIC_DISPATCH(find_paired_kernel)(); }

bool pairing_pays(int64_t rows, int64_t columns, int64_t depth) {
  // With fewer rows the weights' traffic decides, and deeper rows would take too much scratch memory.
  constexpr int64_t kLeastRows = 12;
  constexpr int64_t kMostDepth = 8192;
  if (!has_separate_adders() || !paired_kernel() || rows < kLeastRows || depth > kMostDepth) return false;
  // In tenths of a cycle for each row.
  const int64_t vectors = divide_up(columns, paired_kernel()->panel.lanes);
  const int64_t saved = 3 * depth * vectors;
  const int64_t spent = 400 + 9 * depth + 12 * vectors;
  return saved > spent;
}

}  // namespace rl::kernels
#endif
