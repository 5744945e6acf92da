#include "targets.h"

#include <gmock/gmock.h>

namespace rl::kernels {
namespace {

// Otherwise every other test here would check only the widest instruction set.
TEST(Targets, EachIsChosenInTurn) {
  std::vector<int64_t> chosen;
  for_each_target([&] { chosen.push_back(hwy::SupportedTargets()); });
  EXPECT_EQ(chosen, hwy::SupportedAndGeneratedTargets());
}

// The compiler's own detection is the judge, so that no flag can leave an instruction set out unnoticed.
TEST(Targets, IncludeThoseThatTheMachineHas) {
  int64_t tested = 0;
  for_each_target([&] { tested |= hwy::SupportedTargets(); });
#if HWY_ARCH_X86
  const auto is_tested = [&](int64_t target) { return (tested & target) != 0; };
  EXPECT_EQ(is_tested(HWY_SSE4), __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("aes"));
  EXPECT_EQ(is_tested(HWY_AVX2), __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
  EXPECT_EQ(is_tested(HWY_AVX3), __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"));
#elif HWY_ARCH_ARM_A64
  EXPECT_THAT(hwy::TargetName(tested), testing::StartsWith("NEON"));
#endif
}

}  // namespace
}  // namespace rl::kernels
