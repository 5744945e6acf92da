#include "kernels/attention.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "targets.h"

namespace rl::kernels {
namespace {

constexpr int64_t kHeads = 2;

// Two heads side by side in each row, as a linear layer leaves them. They share the mask.
class Problem {
 public:
  Problem(int64_t queries, int64_t keys, int64_t width, int64_t value_width)
      : attention{.batch = {kHeads},
                  .queries = queries,
                  .keys = keys,
                  .width = width,
                  .value_width = value_width,
                  .scale = 0.9f,
                  .query = heads_of(width),
                  .key = heads_of(width),
                  .value = heads_of(value_width),
                  .mask = {.strides = {0}, .row_stride = keys},
                  .output = heads_of(value_width)},
        query(random_values(queries * kHeads * width, 1)),
        key(random_values(keys * kHeads * width, 2)),
        value(random_values(keys * kHeads * value_width, 3)),
        bias(queries * keys) {}

  template <class Bias>
  Problem& masked(MaskKind kind, Bias bias_at) {
    attention.mask_kind = kind;
    for (int64_t i = 0; i < std::ssize(bias); ++i) bias[i] = bias_at(i / attention.keys, i % attention.keys);
    return *this;
  }

  void check() const {
    SCOPED_TRACE(testing::Message() << attention.queries << " queries, " << attention.keys << " keys");
    std::vector<float> expected;
    for (int64_t row = 0; row < attention.queries; ++row) {
      for (int64_t head = 0; head < kHeads; ++head) append_plain_result(row, head, expected);
    }
    std::vector<uint8_t> seen;
    for (const float item : bias) seen.push_back(item == 0);
    const void* mask = bias.data();
    if (attention.mask_kind == MaskKind::Boolean) mask = seen.data();
    for_each_target([&] {
      std::vector<float> output(expected.size(), kInfinity);
      attend(attention, {query.data(), key.data(), value.data(), mask, output.data()});
      EXPECT_THAT(output, testing::Pointwise(testing::NanSensitiveFloatNear(5e-6f), expected));
    });
  }

  Attention attention;
  std::vector<float> query;
  std::vector<float> key;
  std::vector<float> value;
  std::vector<float> bias;

 private:
  static MatrixBatch heads_of(int64_t width) { return {.strides = {width}, .row_stride = kHeads * width}; }

  void append_plain_result(int64_t row, int64_t head, std::vector<float>& results) const {
    const int64_t width = attention.width;
    std::vector<double> scores;
    double highest = std::numeric_limits<double>::lowest();
    for (int64_t k = 0; k < attention.keys; ++k) {
      double dot = 0;
      for (int64_t i = 0; i < width; ++i) {
        dot += query[(row * kHeads + head) * width + i] * key[(k * kHeads + head) * width + i];
      }
      scores.push_back(dot * attention.scale + bias[row * attention.keys + k]);
      highest = std::max(highest, scores.back());
    }
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - highest);
    for (int64_t i = 0; i < attention.value_width; ++i) {
      double sum = 0;
      for (int64_t k = 0; k < attention.keys; ++k) {
        sum += scores[k] * value[(k * kHeads + head) * attention.value_width + i];
      }
      results.push_back(total == 0 ? 0 : static_cast<float>(sum / total));
    }
  }
};

std::vector<Problem> awkward_problems() {
  return {{1, 1, 1, 1},    {1, 131, 32, 16}, {3, 65, 16, 32}, {2, 7, 5, 3},   {17, 64, 8, 4},
          {33, 5, 19, 21}, {67, 130, 4, 17}, {64, 3, 16, 16}, {5, 0, 16, 16}, {4, 9, 0, 16}};
}

TEST(Attention, MatchesAPlainLoop) {
  for (const Problem& problem : awkward_problems()) problem.check();
}

TEST(Attention, CausalQueriesSeeNoLaterKeys) {
  const auto bias = [](int64_t row, int64_t key) { return key > row ? -kInfinity : 0; };
  for (Problem& problem : awkward_problems()) problem.masked(MaskKind::Causal, bias).check();
}

TEST(Attention, PaddingIsHiddenAtEitherEnd) {
  const auto bias = [](int64_t, int64_t key) { return key < 2 || key > 100 ? -kInfinity : 0; };
  for (Problem& problem : awkward_problems()) problem.masked(MaskKind::Boolean, bias).check();
}

TEST(Attention, QueriesThatSeeNothingGiveZeros) {
  const auto bias = [](int64_t row, int64_t key) {
    return row % 3 == 1 || (row + key) % 5 == 0 ? -kInfinity : 0;
  };
  for (Problem& problem : awkward_problems()) problem.masked(MaskKind::Boolean, bias).check();
}

TEST(Attention, LateHighScoresOutweighEarlyOnes) {
  const auto bias = [](int64_t row, int64_t key) {
    return key < 64 ? -200.0f * (row % 2) : 0.5f * (key % 3);
  };
  for (Problem problem : {Problem(2, 131, 16, 16), Problem(21, 70, 5, 6)}) {
    problem.masked(MaskKind::Additive, bias).check();
  }
}

// Transformers hides keys this way, and a row of nothing else is then averaged.
TEST(Attention, TheLowestFloatIsAFiniteBias) {
  const auto bias = [](int64_t row, int64_t key) {
    return key >= row ? std::numeric_limits<float>::lowest() : 0;
  };
  for (Problem& problem : awkward_problems()) problem.masked(MaskKind::Additive, bias).check();
}

TEST(Attention, ANanSpoilsOnlyItsOwnQuery) {
  for (Problem problem : {Problem(2, 70, 16, 16), Problem(20, 70, 3, 3)}) {
    problem.query[1] = std::numeric_limits<float>::quiet_NaN();
    problem.check();
  }
}

TEST(Attention, ThreadsShareTheBlocks) {
  Workers workers(3);
  const Workers::Scope scope(workers);
  const auto bias = [](int64_t row, int64_t key) { return std::abs(row - key) > 20 ? -kInfinity : 0; };
  Problem(150, 90, 8, 8).masked(MaskKind::Boolean, bias).check();
}

}  // namespace
}  // namespace rl::kernels
