#include <gmock/gmock.h>

#include "relight/relight.h"

namespace relight {
namespace {

TEST(Tap, OutlivesItsModuleAndUsesItsState) {
  std::optional<Module> module = Module("m", {}, {{"count", 0}});
  module->define("def forward(self, step: int):\n  self.count += step\n  return self.count");
  const Tap tap(module->get_method("forward"), {""});
  EXPECT_EQ((*module)({2}).to_int(), 2);
  module.reset();
  const auto [result, outputs] = tap({3});
  EXPECT_EQ(result.to_int(), 5);
  ASSERT_EQ(outputs.size(), 1U);
  EXPECT_EQ(outputs[0].second.to_int(), 5);
}

}  // namespace
}  // namespace relight
