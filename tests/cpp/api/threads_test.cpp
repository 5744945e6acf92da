// Under ThreadSanitizer, these also show that threads share nothing unguarded.
#include <gmock/gmock.h>

#include <numeric>
#include <thread>

#include "relight/relight.h"

namespace relight {
namespace {

constexpr int kThreads = 8;
constexpr int kCalls = 6;

Tensor ramp(const std::vector<int64_t>& shape) {
  const Tensor tensor = Tensor::zeros(DType::Float32, shape);
  for (int64_t i = 0; i < tensor.numel(); ++i)
    tensor.mutable_data<float>()[i] = static_cast<float>(i % 7 - 3) / 8;
  return tensor;
}

// Its weights are packed on first use, and its state is written in place.
Module recurrent_model() {
  Module model("m", {.threads = 2},
               {{"filters", ramp({16, 4, 3, 3})}, {"weight", ramp({16, 16})}, {"state", ramp({1, 16})}});
  model.define(R"(
def forward(self, x):
    features = torch.conv2d(x, self.filters, None, [1, 1], [1, 1]).relu().mean([2, 3])
    self.state.add_(torch.linear(features + self.state, self.weight).tanh())
    return float(self.state.sum())
)");
  return model;
}

std::vector<double> results_of_calls(const Module& model, int64_t side) {
  std::vector<double> results(kCalls);
  for (double& result : results) result = model({ramp({1, 4, side, side})}).to_float();
  return results;
}

void on_threads(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads(kThreads);
  for (int i = 0; i < kThreads; ++i) threads[i] = std::jthread(work, i);
}

TEST(Threads, ClonesGiveTheResultsOfOneThread) {
  const Module shared = recurrent_model();
  std::vector<std::vector<double>> results(kThreads);
  on_threads([&](int i) { results[i] = results_of_calls(shared.clone(), 12 + i % 3); });
  for (int i = 0; i < kThreads; ++i) EXPECT_EQ(results[i], results_of_calls(recurrent_model(), 12 + i % 3));
}

TEST(Threads, CallsOfOneModelTakeTurns) {
  Module model("m", {}, {{"calls", 0}});
  model.define("def forward(self):\n    self.calls += 1\n    return self.calls");
  std::vector<int64_t> counts(size_t{kThreads} * kCalls);
  on_threads([&](int i) {
    for (int call = 0; call < kCalls; ++call) counts[i * kCalls + call] = model({}).to_int();
  });
  std::vector<int64_t> each_once(counts.size());
  std::iota(each_once.begin(), each_once.end(), 1);
  EXPECT_THAT(counts, testing::UnorderedElementsAreArray(each_once));
}

TEST(Threads, ClonesDefineAndChangeWeightsWhileOthersRun) {
  const Module shared = recurrent_model();
  const std::vector<double> expected = results_of_calls(recurrent_model(), 12);
  on_threads([&](int i) {
    const Module clone = shared.clone();
    if (i % 2 == 0) {
      EXPECT_EQ(results_of_calls(clone, 12), expected);
      return;
    }
    const std::string name = "clear" + std::to_string(i);
    clone.define("def " + name + "(self):\n    self.weight.zero_()\n    self.state.zero_()");
    clone.get_method(name)();
    EXPECT_THAT(results_of_calls(clone, 12), testing::Each(0));
  });
}

}  // namespace
}  // namespace relight
