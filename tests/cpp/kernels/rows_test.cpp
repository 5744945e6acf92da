#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "kernels/normalize.h"
#include "kernels/targets.h"
#include "kernels/window_filter.h"

namespace rl::kernels {
namespace {

constexpr AxisSplit kSplits[] = {{1, 1, 1},     {3, 7, 1}, {5, 64, 1},   {2, 5003, 1},
                                 {1, 70001, 1}, {2, 9, 3}, {2, 131, 83}, {3, 1, 128}};

std::vector<double> widened(const std::vector<float>& values) { return {values.begin(), values.end()}; }

void expect_close(const std::vector<float>& got, const std::vector<double>& want,
                  double absolute_error = 2e-6) {
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    ASSERT_NEAR(got[i], want[i], absolute_error + 4e-6 * std::abs(want[i]))
        << "at " << i << " of " << want.size();
  }
}

double take(Reducer reducer, double total, double x) {
  switch (reducer) {
    case Reducer::Sum: return total + x;
    case Reducer::SumOfMagnitudes: return total + std::abs(x);
    case Reducer::SumOfSquares: return total + (x - 0.5) * (x - 0.5);
    case Reducer::Max: return std::isnan(x) ? x : std::max(total, x);
    default: return std::isnan(x) ? x : std::min(total, x);
  }
}

void check_reduce(Reducer reducer, const AxisSplit& split) {
  std::vector<float> input = random_values(split.outer * split.length * split.inner, 1);
  if (split.outer > 1) input[input.size() / 3] = std::nanf("");
  const double start = reducer == Reducer::Max ? -2 : reducer == Reducer::Min ? 2 : 0;
  std::vector<double> want(split.outer * split.inner, start);
  for (int64_t i = 0; i < std::ssize(input); ++i) {
    double& total = want[i / split.inner / split.length * split.inner + i % split.inner];
    total = take(reducer, total, input[i]);
  }
  for (double& total : want) total /= 4;
  for_each_target([&] {
    std::vector<float> got(want.size(), 0.5);
    reduce({.reducer = reducer, .divisor = 4, .is_centred = true}, split, input.data(), got.data());
    expect_close(got, want, 2e-7 * std::sqrt(split.length));
  });
}

TEST(Reduce, AgreesWithAPlainLoop) {
  Workers workers(2);
  const Workers::Scope scope(workers);
  using enum Reducer;
  for (const Reducer reducer : {Sum, SumOfMagnitudes, SumOfSquares, Max, Min}) {
    for (const AxisSplit& split : kSplits) check_reduce(reducer, split);
  }
}

TEST(Reduce, KeepsALongSumAccurate) {
  const std::vector<float> input(3'000'000, 0.1f);
  for_each_target([&] {
    std::vector<float> got(3);
    reduce({}, {1, 1'000'000, 3}, input.data(), got.data());
    expect_close(got, {1e5, 1e5, 1e5});
    reduce({}, {1, 3'000'000, 1}, input.data(), got.data());
    expect_close(got, {3e5});
  });
}

TEST(Softmax, AgreesWithAPlainLoop) {
  for (const AxisSplit& split : kSplits) {
    std::vector<float> input = random_values(split.outer * split.length * split.inner, 2);
    for (float& value : input) value = value * 8 + 1000;
    input.back() = -HUGE_VALF;
    for (const bool logarithm : {false, true}) {
      std::vector<double> want(input.size());
      softmax(split, logarithm, widened(input).data(), want.data());
      for_each_target([&] {
        std::vector<float> got(input.size());
        softmax(split, logarithm, input.data(), got.data());
        expect_close(got, want);
      });
    }
  }
}

TEST(NormalizeRows, AgreesWithAPlainLoop) {
  for (const RowNorm norm :
       {RowNorm{3, 1, 1e-5, true}, {4, 21, 1e-5, true}, {2, 768, 1e-5, true}, {2, 99, 0.1, false}}) {
    const std::vector<float> input = random_values(norm.rows * norm.length, 3);
    const std::vector<float> weight = random_values(norm.length, 4);
    const std::vector<float> bias = random_values(norm.length, 5);
    std::vector<double> want(input.size());
    normalize_rows(norm, widened(input).data(), widened(weight).data(), widened(bias).data(), want.data());
    for_each_target([&] {
      std::vector<float> got(input.size());
      normalize_rows(norm, input.data(), weight.data(), bias.data(), got.data());
      expect_close(got, want);
    });
  }
}

// Windows of zero to three taps, two apart.
AxisWindows uneven_windows(int64_t input_size, int count, bool weighs_each_tap) {
  AxisWindows axis{.input_size = input_size, .step = 2};
  for (int i = 0; i < count; ++i) {
    axis.counts.push_back((i + 1) % 4);
    axis.starts.push_back(i * 5 % static_cast<int>(input_size - 4));
  }
  axis.weights = widened(random_values(weighs_each_tap ? 3 * count : count, count));
  return axis;
}

TEST(WindowFilter, AgreesWithAPlainLoop) {
  Workers workers(2);
  const Workers::Scope scope(workers);
  for (const int64_t channels : {1, 3, 83}) {
    for (const bool takes_maximum : {false, true}) {
      const Windows windows{
          2,
          channels,
          {uneven_windows(5, 4, true), uneven_windows(6, 3, false), uneven_windows(23, 19, true)},
          takes_maximum};
      std::vector<float> input = random_values(2 * 5 * 6 * 23 * channels, 6);
      input[0] = std::nanf("");
      std::vector<double> want(2 * 4 * 3 * 19 * channels);
      filter_windows(windows, widened(input).data(), want.data(), nullptr);
      for_each_target([&] {
        std::vector<float> got(want.size());
        WindowFilter(windows).run(input.data(), got.data());
        expect_close(got, want);
      });
    }
  }
}

}  // namespace
}  // namespace rl::kernels
