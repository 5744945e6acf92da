#include <cmath>
#include <limits>

#include "base/convert.h"
#include "base/parallel.h"
#include "kernels/lane_program.h"
#include "kernels/strided_copy.h"
#include "kernels/targets.h"

namespace rl::kernels {
namespace {

using enum LaneCode;

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

struct UnaryCase {
  LaneOp op;
  double (*exact)(double);
  double absolute_error = 1e-37;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double ramp(double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; }

const UnaryCase kUnaryCases[] = {
    {{Clamp, -1, 2}, [](double x) { return std::clamp(x, -1.0, 2.0); }},
    {{Affine, 2, -0.0f}, [](double x) { return x * 2; }},
    {{Gelu}, [](double x) { return x / 2 * std::erfc(-x / std::sqrt(2.0)); }, 2e-7},
    {{GeluTanh}, [](double x) { return x * logistic(1.5957691216 * (x + 0.044715 * x * x * x)); }, 1e-7},
    {{Silu}, [](double x) { return x * logistic(x); }, 1e-8},
    {{Sigmoid}, logistic, 1e-9},
    {{Tanh}, std::tanh},
    {{HardSwish}, [](double x) { return x * ramp(x); }},
    {{HardSigmoid}, ramp},
    {{LeakyRelu, 0.25f}, [](double x) { return x > 0 ? x : x / 4; }},
    {{Elu, 2}, [](double x) { return x > 0 ? x : 2 * std::expm1(x); }},
    {{Softplus, 2, 20}, [](double x) { return x > 10 ? x : std::log1p(std::exp(2 * x)) / 2; }},
    {{Mish}, [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }},
    {{DivideBy, 3}, [](double x) { return x / 3; }},
    {{Reciprocal, 3}, [](double x) { return 3 / x; }},
    {{Abs}, std::fabs},
    {{Square}, [](double x) { return x * x; }},
    {{Cube}, [](double x) { return x * x * x; }},
    {{Sqrt}, std::sqrt},
    {{Rsqrt}, [](double x) { return 1 / std::sqrt(x); }},
    {{Floor}, std::floor},
    {{Ceil}, std::ceil},
    {{Trunc}, std::trunc},
    {{Round}, std::nearbyint},
    {{Exp}, std::exp, 3e-45},
    {{Expm1}, std::expm1},
    {{Log}, std::log},
    {{Log1p}, std::log1p},
    {{Erf}, std::erf},
    {{Sin}, std::sin},
    {{Cos}, std::cos},
};

std::vector<float> probing_values() {
  std::vector<float> values = {0,      -0.0f, 1,      -1,    kInfinity, -kInfinity, kNaN,
                               1e-42f, 3e38f, -3e38f, 88.7f, 2.5f,      -0.5f,      0.49999997f};
  for (const float scale : {1e-20f, 1e-4f, 1.0f, 7.0f, 110.0f, 2e4f, 1e30f}) {
    for (const float value : random_values(601, values.size())) values.push_back(value * scale);
  }
  return values;
}

bool agrees(float got, double exact, double absolute_error) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(rounded)) return std::isnan(got);
  return got == rounded || std::abs(got - exact) <= 4e-7 * std::abs(exact) + absolute_error;
}

TEST(Lanes, UnaryOpsAreAccurateOverTheWholeRange) {
  const std::vector<float> inputs = probing_values();
  for_each_target([&] {
    for (const UnaryCase& test : kUnaryCases) {
      std::vector<float> got = inputs;
      activate(test.op, got.data(), 1, std::ssize(got), 0);
      for (size_t i = 0; i < got.size(); ++i) {
        if (agrees(got[i], test.exact(inputs[i]), test.absolute_error)) continue;
        ADD_FAILURE() << "code " << int(test.op.code) << " of " << inputs[i] << " is " << got[i]
                      << ", off by " << got[i] - test.exact(inputs[i]);
        break;
      }
    }
  });
}

TEST(Lanes, ActivateLeavesTheGapsBetweenRowsAlone) {
  for_each_target([] {
    for (const int64_t length : {1, 7, 16, 35}) {
      std::vector<float> data(3 * 40, -1);
      activate({Abs}, data.data(), 3, length, 40);
      for (int64_t i = 0; i < 3 * 40; ++i) ASSERT_EQ(data[i], i % 40 < length ? 1 : -1);
    }
  });
}

TEST(Lanes, MaximumAndMinimumKeepANaNFromEitherSide) {
  const float x[] = {kNaN, 1, 1};
  const float y[] = {1, kNaN, 2};
  const LaneInput inputs[] = {{x, 0, false}, {y, 0, false}};
  for_each_target([&] {
    for (const LaneCode code : {Maximum, Minimum}) {
      float got[3];
      lane_function(code)({code}, inputs, got, 1, 3, 0);
      EXPECT_TRUE(std::isnan(got[0]) && std::isnan(got[1]));
      EXPECT_EQ(got[2], code == Maximum ? 2 : 1);
    }
  });
}

Tensor random_tensor(const Sizes& sizes, unsigned seed) {
  Tensor tensor = Tensor::empty(DType::Float32, sizes);
  std::ranges::copy(random_values(tensor.numel(), seed), tensor.mutable_data<float>());
  return tensor;
}

std::vector<float> elements(const Tensor& tensor, const Sizes& sizes) {
  const Tensor plain = Tensor::empty(DType::Float32, sizes);
  copy_elements(tensor, plain);
  return {plain.data<float>(), plain.data<float>() + plain.numel()};
}

void check_program(const Sizes& sizes, const Sizes& y_sizes) {
  const Tensor x = random_tensor(sizes, 1);
  const Tensor y = random_tensor(y_sizes, 2);
  const Tensor output = Tensor::empty(DType::Float32, sizes);
  const LaneInstruction instructions[] = {
      {{Abs}, {1}}, {{Mul}, {0, 2}}, {{Sub}, {0, 1}}, {{MulAdd}, {3, 4, 2}}, {{Add}, {5, 3}}};
  const float* inputs[] = {x.data<float>(), y.data<float>()};
  LaneProgram(StridedLoop({output, x, y}), 2, instructions).run(inputs, output.mutable_data<float>());
  const std::vector<float> ys = elements(y, sizes);
  for (int64_t i = 0; i < output.numel(); ++i) {
    const float product = inputs[0][i] * std::abs(ys[i]);
    ASSERT_NEAR(output.data<float>()[i], product * (inputs[0][i] - ys[i]) + std::abs(ys[i]) + product, 1e-6);
  }
}

TEST(LaneProgram, BroadcastsOverAwkwardShapes) {
  Workers workers(2);
  const Workers::Scope scope(workers);
  for_each_target([] {
    check_program({}, {});
    check_program({2500}, {1});
    check_program({3, 61, 37}, {37});
    check_program({3, 61, 37}, {61, 1});
    check_program({5, 3, 1100}, {5, 1, 1100});
    check_program({4, 3, 50, 33}, {4, 1, 50, 1});
  });
}

void check_copy(const Tensor& from, const Tensor& to) {
  StridedCopy(from, to).run(from.data(), to.mutable_data());
  ASSERT_TRUE(elements(to, to.sizes()) == elements(from, to.sizes())) << to_string(to.sizes());
}

TEST(StridedCopy, TransposesConvertsAndFills) {
  Workers workers(2);
  const Workers::Scope scope(workers);
  for_each_target([] {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
      for (const int64_t channels : {1, 3, 16, 70}) {
        const Sizes sizes = {2, channels, 531};
        const Tensor last = Tensor::empty(dtype, sizes, {channels * 531, 1, channels});
        check_copy(random_tensor(sizes, 3), last);
        check_copy(last, Tensor::empty(dtype, sizes));
        check_copy(random_tensor({channels, 1}, 4), Tensor::empty(dtype, sizes));
        check_copy(random_tensor({531}, 5), Tensor::empty(dtype, sizes, {channels * 1100, 1100, 2}));
      }
    }
  });
}

}  // namespace
}  // namespace rl::kernels
