// What the second tier reuses and what it makes anew. The Python tests check its results.

#include "runtime/session.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "frontend/script/compiler.h"

namespace rl::runtime {
namespace {

Tensor ones(const Sizes& sizes) {
  Tensor tensor = Tensor::empty(DType::Float32, sizes);
  std::fill_n(tensor.mutable_data<float>(), tensor.numel(), 1.0F);
  return tensor;
}

Tensor weight(float value) {
  Tensor tensor = ones({4, 4});
  std::fill_n(tensor.mutable_data<float>(), tensor.numel(), value);
  tensor.storage().mark_as_weight();
  return tensor;
}

// A module with a 4 x 4 weight `w` and an int `count`, whose forward takes a tensor x.
std::unique_ptr<Session> session_of(const std::string& body) {
  const auto unit = std::make_shared<ir::Unit>();
  ir::ClassType& type = unit->add_class("__torch__.m", ir::ClassType::Flavor::Module);
  type.add_field({"w", ir::Type::of(ir::Type::Kind::Tensor)});
  type.add_field({"count", ir::Type::of(ir::Type::Kind::Int)});
  script::define_methods(*unit, type,
                         std::make_shared<ir::Source>(ir::Source{"test", "def forward(self, x):" + body}));
  return std::make_unique<Session>(unit, Value(make_ref<Object>(&type, Values{weight(1), 0})), Options());
}

float first_of_call(Session& session, const Tensor& x) {
  Entry& entry = session.entry(*ir::class_of(session.root().object()).find_method("forward"), "");
  return *session.call(entry, Values{session.root(), x}).tensor().data<float>();
}

constexpr const char* kLayer = R"(
  if x.size(-1) != 4:
    raise ValueError("wrong width")
  return torch.linear(x.view(x.size(0) * x.size(1), -1), self.w).relu_()
)";

TEST(Session, OnePlanServesEverySize) {
  const auto session = session_of(kLayer);
  for (const int64_t length : {2, 5, 9, 5, 2}) EXPECT_EQ(first_of_call(*session, ones({3, length, 4})), 4);
  EXPECT_EQ(session->statistics().specialisations, 1U);
  EXPECT_EQ(session->statistics().bindings, 3U);
  EXPECT_EQ(session->statistics().interpreted, 0U);
}

TEST(Session, AttentionAndRecurrentLayersKeepTheirSizesSymbolic) {
  for (const char* body : {R"(
  heads = x.view(x.size(0), x.size(1), 2, 2).transpose(1, 2)
  return torch.scaled_dot_product_attention(heads, heads, heads, x[:, None, None, :, 0] > 0)
)",
                           R"(
  bias = torch.zeros(12)
  return torch._native_multi_head_attention(x, x, x, 4, 2, self.w.repeat(3, 1), bias, self.w, bias[:4],
                                            None, False)[0]
)",
                           R"(
  state = torch.zeros(1, x.size(0), 1)
  return torch.lstm(x, [state, state], [self.w, self.w[:, :1]], False, 1, 0., False, False, True)[0]
)"}) {
    SCOPED_TRACE(body);
    const auto session = session_of(body);
    for (const int64_t length : {5, 9, 70}) first_of_call(*session, ones({length + 2, length, 4}));
    EXPECT_EQ(session->statistics().specialisations, 1U);
    EXPECT_EQ(session->statistics().interpreted, 0U);
  }
}

TEST(Session, ABadFirstCallDoesNotSpoilThePlan) {
  const auto session = session_of(kLayer);
  EXPECT_THAT([&] { first_of_call(*session, ones({3, 2, 5})); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("wrong width")));
  const size_t interpreted = session->statistics().interpreted;
  EXPECT_EQ(first_of_call(*session, ones({3, 2, 4})), 4);
  EXPECT_EQ(session->statistics().interpreted, interpreted);
}

TEST(Session, ACloneSharesPlansUntilItsWeightsDiffer) {
  const auto session = session_of(kLayer);
  first_of_call(*session, ones({3, 2, 4}));
  const auto clone = session->clone();
  EXPECT_EQ(first_of_call(*clone, ones({3, 2, 4})), 4);
  EXPECT_EQ(clone->statistics().specialisations, 0U);
  clone->root().object().slots[0] = weight(2);
  EXPECT_EQ(first_of_call(*clone, ones({3, 2, 4})), 8);
  EXPECT_EQ(first_of_call(*session, ones({3, 2, 4})), 4);
}

TEST(Session, ACounterStopsCausingCompilation) {
  const auto session = session_of(R"(
  self.count += 1
  return torch.linear(x, self.w) * self.count
)");
  for (int call = 1; call <= 50; ++call) ASSERT_EQ(first_of_call(*session, ones({1, 4})), 4 * call);
  const Statistics settled = session->statistics();
  for (int call = 51; call <= 100; ++call) ASSERT_EQ(first_of_call(*session, ones({1, 4})), 4 * call);
  EXPECT_EQ(session->statistics().specialisations, settled.specialisations);
  EXPECT_EQ(session->statistics().bindings, settled.bindings);
  EXPECT_GT(session->statistics().plan_runs, settled.plan_runs);
}

TEST(Session, ABranchOnDataSplitsAMethodIntoPlans) {
  const auto session = session_of(R"(
  y = torch.linear(x, self.w)
  if bool(y.sum() > 0):
    y = y * 2
  return y + 1
)");
  EXPECT_EQ(first_of_call(*session, ones({1, 4})), 9);
  EXPECT_EQ(session->statistics().plan_runs, 2U);
}

}  // namespace
}  // namespace rl::runtime
