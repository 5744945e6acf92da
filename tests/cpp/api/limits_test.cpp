#include "relight/limits.h"

#include <gmock/gmock.h>

#include <thread>

#include "relight/relight.h"

namespace relight {
namespace {

using namespace std::chrono_literals;

Module counting_model() {
  Module model("m");
  model.define(R"(
def forward(self, trips: int, size: int):
    x = torch.zeros(size)
    while trips != 0:
        trips -= 1
        x = x + 1
    return float(x.sum())
)");
  return model;
}

std::optional<Stopped::Reason> reason_under(const Limits& limits, const Module& model, int trips, int size) {
  try {
    const LimitScope scope(limits);
    model({trips, size});
  } catch (const Stopped& stopped) {
    return stopped.reason();
  }
  return std::nullopt;
}

TEST(LimitScope, EachLimitStopsACallAndTheModelGoesOn) {
  const Module model = counting_model();
  EXPECT_EQ(reason_under({.timeout = 5ms}, model, -1, 4), Stopped::Reason::Timeout);
  EXPECT_EQ(reason_under({.memory = 1 << 20}, model, 1, 1 << 20), Stopped::Reason::Memory);
  std::atomic<bool> cancel = false;
  std::thread other([&] { cancel = true; });
  EXPECT_EQ(reason_under({.cancel = &cancel}, model, -1, 4), Stopped::Reason::Cancelled);
  other.join();
  cancel = false;
  EXPECT_EQ(reason_under({.timeout = 1h, .memory = 1 << 20, .cancel = &cancel}, model, 3, 4), std::nullopt);
  EXPECT_EQ(model({3, 4}).to_float(), 12);
}

TEST(LimitScope, ScopesMayEndInAnyOrder) {
  const Module model = counting_model();
  std::optional<LimitScope> outer(std::in_place, Limits{.timeout = 0s});
  const LimitScope inner({.timeout = 1h});
  EXPECT_THROW(model({1, 1}), Stopped);
  outer.reset();
  EXPECT_EQ(model({1, 1}).to_float(), 1);
}

}  // namespace
}  // namespace relight
