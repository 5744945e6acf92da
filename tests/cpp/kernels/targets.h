#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstdint>
#include <limits>
#include <random>
#include <vector>

namespace rl::kernels {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Runs `check` once for each instruction set that was compiled and that this machine has.
template <class Check>
void for_each_target(const Check& check) {
  const auto choose = [](int64_t target) {
    hwy::SetSupportedTargetsForTest(target);
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
  };
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    choose(target);
    check();
  }
  choose(0);
}

// Uniform in [-1, 1), and the same for the same seed.
template <class T = float>
std::vector<T> random_values(int64_t count, unsigned seed) {
  std::minstd_rand generator(seed + 1);
  std::uniform_real_distribution<T> uniform(-1, 1);
  std::vector<T> values(count);
  for (T& value : values) value = uniform(generator);
  return values;
}

}  // namespace rl::kernels
