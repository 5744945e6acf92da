#include <gtest/gtest.h>

#include <random>

#include "ir/shape_context.h"

namespace rl::ir {
namespace {

// The same arithmetic for the same seed, whether the leaves are symbols or constants.
Dim random_expression(std::mt19937& random, const Shape& leaves, int depth) {
  if (depth == 0)
    return random() % 3 ? leaves[random() % leaves.size()] : Dim(static_cast<int64_t>(random() % 9) - 2);
  const Dim left = random_expression(random, leaves, depth - 1);
  const Dim right = random_expression(random, leaves, static_cast<int>(random() % depth));
  const Dim divisor = random() % 2 ? leaves[random() % leaves.size()] : Dim(random() % 2 ? 2 : -3);
  switch (random() % 5) {
    case 0: return left + right;
    case 1: return left - right;
    case 2: return left * right;
    case 3: return left / divisor;
    default: return left % divisor;
  }
}

TEST(Dim, SimplifiesWithoutChangingAnyValue) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    ShapeContext context;
    const Shape symbols = {context.symbol(context.add_slot(4)), context.symbol(context.add_slot(6))};
    std::mt19937 random(seed);
    const Dim symbolic = random_expression(random, symbols, 4);
    for (const Sizes& sizes : {Sizes{4, 6}, Sizes{7, 1}, Sizes{3, 11}}) {
      random.seed(seed);
      const Values slots(sizes.begin(), sizes.end());
      ASSERT_EQ(ShapeContext::Evaluation(context, slots)(symbolic),
                random_expression(random, to_shape(sizes), 4).hint())
          << symbolic.expression();
    }
  }
}

TEST(Dim, CancelsWhatAReshapeMultiplies) {
  ShapeContext context;
  const Dim batch = context.symbol(context.add_slot(2));
  const Dim length = context.symbol(context.add_slot(9));
  EXPECT_TRUE((batch * length * 384 / (length * 32 * batch)).same_as(12));
  EXPECT_EQ(((2 * length + 3) / 2).expression(), "s1 + 1");
}

TEST(Dim, AComparisonBecomesAGuard) {
  ShapeContext context;
  const Dim length = context.symbol(context.add_slot(9));
  EXPECT_TRUE(length > 4);
  EXPECT_FALSE(length % 2 == 0);
  const auto holds = [&](int64_t value) {
    return ShapeContext::Evaluation(context, Values{value}).guards_hold();
  };
  EXPECT_TRUE(holds(5));
  EXPECT_FALSE(holds(3));
  EXPECT_FALSE(holds(10));
}

}  // namespace
}  // namespace rl::ir
