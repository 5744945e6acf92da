#include "runtime/arena.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace rl::runtime {
namespace {

bool collide(const Allocation& a, const Allocation& b) {
  return a.first_step <= b.last_step && b.first_step <= a.last_step && a.offset < b.offset + b.bytes &&
         b.offset < a.offset + a.bytes;
}

TEST(Arena, NothingAliveOverlaps) {
  std::mt19937 random(0);
  for (int round = 0; round < 50; ++round) {
    std::vector<Allocation> allocations;
    for (size_t step = 0; step < 60; ++step)
      allocations.push_back({1 + random() % 5000, step, step + random() % 9});
    const size_t total = lay_out(allocations);
    for (const Allocation& a : allocations) {
      ASSERT_EQ(a.offset % 64, 0U);
      ASSERT_LE(a.offset + a.bytes, total);
      for (const Allocation& b : allocations) ASSERT_TRUE(&a == &b || !collide(a, b));
    }
  }
}

TEST(Arena, AChainNeedsOnlyTwoBuffers) {
  std::vector<Allocation> allocations;
  for (size_t step = 0; step < 100; ++step) allocations.push_back({1024, step, step + 1});
  EXPECT_EQ(lay_out(allocations), 2048U);
}

}  // namespace
}  // namespace rl::runtime
