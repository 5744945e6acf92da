#include "targets.h"

namespace rl::kernels {
namespace {

// Otherwise every other test here would check only the widest instruction set.
TEST(Targets, EachIsChosenInTurn) {
  std::vector<int64_t> chosen;
  for_each_target([&] { chosen.push_back(hwy::SupportedTargets()); });
  EXPECT_EQ(chosen, hwy::SupportedAndGeneratedTargets());
}

}  // namespace
}  // namespace rl::kernels
