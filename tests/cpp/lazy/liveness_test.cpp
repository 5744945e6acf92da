#include <gmock/gmock.h>

#include <random>

#include "lazy/grad.h"
#include "lazy/inspect.h"
#include "lazy/overloads.h"
#include "lazy/sync.h"
#include "ops/scalars.h"

namespace rl::lazy {
namespace {

// An unoptimised build with sanitizers would spend minutes on the long tests.
#ifdef RELIGHT_SANITIZED
constexpr int kShortening = 25;
#else
constexpr int kShortening = 1;
#endif

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

class Liveness : public testing::Test {
 protected:
  Recorder recorder() { return {*graph_, {origin_, records_gradients_}}; }

  Value leaf(double number) {
    return make_array(recorder().dataflow.leaf(ops::scalar_tensor(number, DType::Float64)));
  }

  Value call(const Overloads& op, const Values& arguments) {
    Recorder own = recorder();
    return op.call(own, arguments);
  }

  Values gradients(const Value& y, const Values& xs) {
    Recorder own = recorder();
    return grad(own, y, xs);
  }

  static Variable& variable(const Value& array) { return *array_of(array).holder; }

  double evaluate(const Value& array) {
    sync(*graph_, std::array{&variable(array)});
    return ops::only_element(variable(array).value).to_float();
  }

  std::vector<int64_t> counts() const {
    const Census census = take_census(*graph_);
    return {census.held, census.variables, census.operations};
  }

  const Overloads add_{"add"};
  const Overloads mul_{"mul"};
  const Overloads sin_{"sin"};
  const Overloads detach_{"detach"};
  ir::Origin origin_;
  bool records_gradients_ = true;
  Ref<Graph> graph_ = make_ref<Graph>();
  Graph::Lock lock_{*graph_};
};

TEST_F(Liveness, FollowsJittorsCounts) {
  Value a = leaf(2);
  Value b = leaf(3);
  EXPECT_THAT(counts(), ElementsAre(2, 2, 2));
  Value c = call(mul_, {a, b});
  EXPECT_THAT(counts(), ElementsAre(3, 3, 3));
  EXPECT_EQ(evaluate(c), 6);
  EXPECT_THAT(counts(), ElementsAre(3, 3, 1));
  const Values both = gradients(c, {a, b});
  EXPECT_THAT(counts(), ElementsAre(5, 6, 4));
  a = b = c = Value();
  EXPECT_THAT(counts(), ElementsAre(2, 5, 3));
  sync_held(*graph_);
  EXPECT_THAT(counts(), ElementsAre(2, 2, 0));
  EXPECT_EQ(evaluate(both[0]), 3);
  EXPECT_EQ(evaluate(both[1]), 2);
}

TEST_F(Liveness, ReportsEachCorruptCount) {
  const Value a = leaf(2);
  const Value b = call(sin_, {a});
  ++variable(a).counts.backward;
  --variable(b).counts.forward;
  ++variable(b).producer()->counts.pending;
  EXPECT_THAT(check(*graph_), ElementsAre("variable 1 (float64[]) has backward 3, but should have 2",
                                          "operation 2 (aten::sin) has pending 2, but should have 1",
                                          "variable 3 (float64[]) has forward 1, but should have 2"));
  graph_->checks_at_sync = true;
  EXPECT_THAT([&] { evaluate(a); }, ThrowsMessage<Error>(HasSubstr("has backward 3")));
}

TEST_F(Liveness, ReportsALeak) {
  Value a = leaf(2);
  ++variable(a).counts.backward;
  a = Value();
  EXPECT_THAT(check(*graph_), ElementsAre(HasSubstr("operation 0 (array) is leaked"),
                                          HasSubstr("variable 1 (float64[]) is leaked")));
}

// Beside each array runs its value and its derivative with respect to one leaf, in plain numbers.
TEST_F(Liveness, StaysExactThroughRandomSteps) {
  struct Held {
    Value array;
    double value;
    std::optional<double> slope;  // unknown for what depends on a gradient
  };
  constexpr size_t kMostHeld = 8;
  constexpr int kStepsOfRound = 50;
  const Overloads sort("sort");
  const Overloads where("where");
  const Overloads less("lt");
  const Overloads view("view");
  std::mt19937 random(7);
  for (int round = 0; round < 100'000 / kStepsOfRound / kShortening; ++round) {
    Value root = leaf(0.5);
    std::vector<Held> held = {{root, 0.5, 1}};
    for (int step = 0; step < kStepsOfRound; ++step) {
      const Held x = held[random() % held.size()];
      const Held y = held[random() % held.size()];
      const auto add = [&](Value array, double value, double slope, bool is_known = true) {
        if (!records_gradients_) slope = 0;
        const bool knows = is_known && x.slope && y.slope;
        if (std::abs(value) < 100)
          held.push_back({array, value, knows ? std::optional(slope) : std::nullopt});
      };
      const double dx = x.slope.value_or(0);
      const double dy = y.slope.value_or(0);
      records_gradients_ = random() % 8 != 0;
      switch (held.size() > kMostHeld ? 0 : random() % 16) {
        case 0:
        case 1:
        case 2:
        case 3:
          if (held.size() > 1) held.erase(held.begin() + static_cast<int>(random() % held.size()));
          break;
        case 4: add(leaf(step * 0.03), step * 0.03, 0); break;
        case 5:
        case 6: add(call(add_, {x.array, y.array}), x.value + y.value, dx + dy); break;
        case 7:
        case 8: add(call(mul_, {x.array, y.array}), x.value * y.value, dx * y.value + x.value * dy); break;
        case 9: add(call(sin_, {x.array}), std::sin(x.value), dx * std::cos(x.value)); break;
        case 10: add(call(detach_, {x.array}), x.value, 0); break;
        case 11:
          add(call(view, {call(sort, {call(view, {x.array, Sizes{1}})}).items()[0], Sizes()}), x.value, dx);
          break;
        case 12: add(call(where, {call(less, {y.array, 1000}), x.array, y.array}), x.value, dx); break;
        case 13:
          if (root.is_none() || !x.slope) {
            gradients(x.array, {y.array});
          } else {
            add(gradients(x.array, {root})[0], dx, 0, /*is_known=*/false);
          }
          break;
        case 14: ASSERT_NEAR(evaluate(x.array), x.value, 1e-6) << round; break;
        default:
          if (random() % 4 == 0) sync_held(*graph_);
          if (random() % 4 == 0) root = Value();
      }
      ASSERT_THAT(check(*graph_), IsEmpty()) << round;
    }
    records_gradients_ = true;
    root = Value();
    held.clear();
    ASSERT_THAT(counts(), ElementsAre(0, 0, 0));
    ASSERT_EQ(take_census(*graph_).bytes, 0);
  }
}

TEST_F(Liveness, BuildsRunsAndDropsAMillionOperations) {
  constexpr int kLength = 1'000'000 / kShortening;
  const Value x = leaf(0);
  Value y = x;
  for (int i = 0; i < kLength; ++i) {
    y = call(add_, {y, 1});
    ASSERT_LE(graph_->backlog().operations, 4096);
  }
  EXPECT_EQ(evaluate(y), kLength);
  EXPECT_THAT(counts(), ElementsAre(2, kLength + 1, kLength));
  EXPECT_LE(graph_->plans.compilations(), 4);
  y = Value();
  EXPECT_THAT(counts(), ElementsAre(1, 1, 0));
}

}  // namespace
}  // namespace rl::lazy
