// fma_peak THREADS: prints the float32 GFLOP/s that so many threads reach with nothing but multiply-adds.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

HWY_BEFORE_NAMESPACE();
namespace peak::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Twelve independent chains cover two units with a latency of up to six cycles, and fit in 16 registers.
constexpr int kChains = 12;

// Returns the number of operations. `sink` keeps the compiler from dropping them.
double multiply_add(int64_t steps, volatile float& sink) {
  const hn::ScalableTag<float> tag;
  const auto factor = hn::Set(tag, 0.5F + sink * 0.0F);
  const auto term = hn::Set(tag, 1.0F + sink * 0.0F);
  hn::Vec<decltype(tag)> chains[kChains];
#pragma GCC unroll 12
  for (int chain = 0; chain < kChains; ++chain) chains[chain] = hn::Set(tag, static_cast<float>(chain + 3));
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (auto& chain : chains) chain = hn::MulAdd(chain, factor, term);
  }
  auto total = hn::Zero(tag);
#pragma GCC unroll 12
  for (const auto& chain : chains) total = hn::Add(total, chain);
  sink = hn::GetLane(hn::SumOfLanes(tag, total));
  return 2.0 * kChains * static_cast<double>(steps) * static_cast<double>(hn::Lanes(tag));
}

}  // namespace peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peak {

HWY_EXPORT(multiply_add);

// All threads at once, from the first one's start to the last one's end.
double gflops(int threads) {
  using Clock = std::chrono::steady_clock;
  constexpr int64_t kSteps = 10'000'000;  // about 20 ms
  std::vector<double> operations(threads);
  std::vector<Clock::time_point> starts(threads);
  std::vector<Clock::time_point> ends(threads);
  std::barrier ready(threads);
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      volatile float sink = 0;
      ready.arrive_and_wait();
      starts[thread] = Clock::now();
      operations[thread] = HWY_DYNAMIC_DISPATCH(multiply_add)(kSteps, sink);
      ends[thread] = Clock::now();
    });
  }
  running.clear();
  const std::chrono::duration<double> elapsed = std::ranges::max(ends) - std::ranges::min(starts);
  return std::accumulate(operations.begin(), operations.end(), 0.0) / elapsed.count() / 1e9;
}

}  // namespace peak

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) {
    std::fputs("usage: fma_peak THREADS\n", stderr);
    return 2;
  }
  double best = 0;
  for (int attempt = 0; attempt < 8; ++attempt) best = std::max(best, peak::gflops(threads));
  std::printf("%.1f\n", best);
}
#endif
