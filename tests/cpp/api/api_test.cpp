#include <gmock/gmock.h>

#include <thread>

#include "relight/relight.h"

namespace relight {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

std::vector<float> elements(const Tensor& tensor) {
  const Tensor plain = tensor.copy();
  return {plain.data<float>(), plain.data<float>() + plain.numel()};
}

template <class Matcher>
auto fails(Matcher message) {
  return ThrowsMessage<Error>(message);
}

TEST(Tensor, BorrowsStridedMemoryUntilTheLastHandleGoes) {
  float memory[] = {1, 2, 3, 4, 5, 6};
  int releases = 0;
  std::optional<Tensor> tensor = Tensor::borrow(memory, DType::Float32, {3, 2}, {1, 3}, [&] { ++releases; });
  EXPECT_FALSE(tensor->is_contiguous());
  EXPECT_THAT(elements(*tensor), ElementsAre(1, 4, 2, 5, 3, 6));
  Value value = *tensor;
  tensor.reset();
  EXPECT_EQ(value.to_tensor().data<float>(), memory);
  EXPECT_EQ(releases, 0);
  value = Value();
  EXPECT_EQ(releases, 1);
}

TEST(Tensor, RefusesWhatItCannotShow) {
  const float memory[4] = {};
  const void* odd = reinterpret_cast<const char*>(memory) + 1;
  EXPECT_THAT([&] { Tensor::borrow(odd, DType::Float32, {2}); }, fails(HasSubstr("aligned")));
  EXPECT_THAT([&] { Tensor::borrow(memory, DType::Float32, {2}, {-1}); }, fails(HasSubstr("negative")));
  EXPECT_THAT([&] { Tensor::borrow<float>(nullptr, {2}); }, fails(HasSubstr("null")));
  EXPECT_THAT([&] { Tensor::borrow(memory, {4}).data<double>(); }, fails(HasSubstr("float32, not float64")));
  EXPECT_THAT([&] { Tensor::borrow(memory, {4}).mutable_data<float>(); }, fails(HasSubstr("read-only")));
  EXPECT_THROW(Tensor::zeros(DType::Float32, {int64_t{1} << 40, int64_t{1} << 40}), Error);
}

TEST(Value, HoldsNestedContainers) {
  const Value value =
      Value::dict({{"sizes", Value::list({1, 2})}, {"rest", Value::tuple({true, 0.5, Value()})}});
  const std::vector<Value::Entry> entries = value.entries();
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0].first.to_string(), "sizes");
  EXPECT_EQ(entries[0].second.items().at(1).to_int(), 2);
  EXPECT_TRUE(entries[1].second.items().at(0).to_bool());
  EXPECT_EQ(entries[1].second.items().at(2).kind(), Value::Kind::None);
  EXPECT_THROW(value.to_tensor(), Error);
}

TEST(Load, RefusesWhatIsNoArchive) {
  EXPECT_THAT([] { load("no/such/model.pt"); }, fails(HasSubstr("no/such/model.pt")));
  EXPECT_THROW(load(std::vector<std::byte>(100)), Error);
  EXPECT_THAT([] { Module("m", {.threads = -1}); }, fails(StartsWith("threads must be")));
}

Graph forward_of_a_module_that_is_gone() {
  const Module module("m");
  module.define(R"(
def add(self, x, y):
    """Adds two tensors."""
    return x + y

def forward(self, x, y):
    return self.add(x, y)
)");
  return module.get_method("forward").graph();
}

TEST(Graph, LeadsFromACallToItsCallee) {
  std::vector<Node> calls = forward_of_a_module_that_is_gone().nodes();
  std::erase_if(calls, [](const Node& node) { return node.kind() != "prim::CallMethod"; });
  ASSERT_EQ(calls.size(), 1);
  const std::string name = calls[0].attribute("name").to_string();
  const Type receiver = calls[0].inputs().at(0).type();
  EXPECT_EQ(name, "add");
  EXPECT_EQ(receiver.name(), "__torch__.m");
  const Function callee = receiver.get_method(name);
  EXPECT_EQ(callee.signature(), "add(x: Tensor, y: Tensor) -> Tensor");
  EXPECT_EQ(callee.graph().outputs().at(0).node().value().kind(), "aten::add");
  EXPECT_THAT(callee.graph().to_string(), HasSubstr("aten::add("));
  EXPECT_EQ(strip_mangling("a.___torch_mangle_123.foo"), "a.foo");
}

class Call : public testing::TestWithParam<bool> {
 protected:
  Call() {
    module.define(R"(
def forward(self, x, scale: float = 2.0, shift: Optional[int] = None):
    return x * scale + (0 if shift is None else shift)

def swap(self, a, b):
    return b, [a], a.numel()

def negate(self, x):
    return x.neg_()
)");
  }

  const Module module{"m", {.threads = 2, .optimize = GetParam()}};
  float memory[2] = {1, 2};
  const Tensor x = Tensor::borrow(memory, {2});
};

INSTANTIATE_TEST_SUITE_P(BothTiers, Call, testing::Bool());

TEST_P(Call, TakesDefaultsKeywordsAndIntsForFloats) {
  EXPECT_THAT(elements(module.forward({x}).to_tensor()), ElementsAre(2, 4));
  EXPECT_THAT(elements(module.forward({x, 3}).to_tensor()), ElementsAre(3, 6));
  EXPECT_THAT(elements(module.forward({x}, {{"shift", 1}}).to_tensor()), ElementsAre(3, 5));
}

TEST_P(Call, GivesTheCauseAndThenTheSignature) {
  EXPECT_THAT([&] { module.forward({x, "big"}); },
              fails(StartsWith("argument 'scale' must be float, got str\n  in forward(x: Tensor, scale")));
  EXPECT_THAT([&] { module.forward({x}, {{"shift", 1}, {"shift", 2}}); }, fails(HasSubstr("given twice")));
}

TEST_P(Call, WritesToTheCallersMemoryUnlessItIsConst) {
  module.get_method("negate")({x});
  EXPECT_THAT(memory, ElementsAre(-1, -2));
  const float fixed[] = {1, 2};
  EXPECT_THAT([&] { module.get_method("negate")({Tensor::borrow(fixed, {2})}); },
              fails(HasSubstr("read-only")));
}

TEST_P(Call, RunsIntoBuffersThatAreAlsoItsArguments) {
  float other[] = {3, 4};
  int64_t count = 0;
  const Tensor y = Tensor::borrow(other, {2});
  module.get_method("swap").run_into({x, y}, {x, y, Tensor::borrow(&count, {})});
  EXPECT_THAT(memory, ElementsAre(3, 4));
  EXPECT_THAT(other, ElementsAre(1, 2));
  EXPECT_EQ(count, 2);
}

TEST_P(Call, RefusesBuffersThatDoNotFit) {
  const Method forward = module.get_method("forward");
  EXPECT_THAT([&] { forward.run_into({x}, {Tensor::zeros(DType::Float32, {3})}); },
              fails("output 0 must be float32[2], got float32[3]"));
  EXPECT_THAT([&] { forward.run_into({x}, {}); }, fails("wrong number of outputs: expected 1, got 0"));
}

TEST_P(Call, ThreadsTakeTurns) {
  const auto call_often = [&](int scale) {
    for (int call = 0; call < 200; ++call) {
      ASSERT_THAT(elements(module.forward({x, scale}).to_tensor()), ElementsAre(scale, 2 * scale));
    }
  };
  const std::jthread other(call_often, 3);
  call_often(5);
}

}  // namespace
}  // namespace relight
