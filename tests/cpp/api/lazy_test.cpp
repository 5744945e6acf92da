#include "relight/lazy.h"

#include <gmock/gmock.h>

#include <thread>

namespace relight::lazy {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

Array array_of(const Graph& graph, std::vector<float> values) {
  return graph.array(Tensor::borrow(values.data(), {std::ssize(values)}));
}

std::vector<float> elements_of(const Array& array) {
  const Tensor tensor = array.evaluate().copy();
  return {tensor.data<float>(), tensor.data<float>() + tensor.numel()};
}

TEST(Lazy, ComputesAndDifferentiates) {
  const Graph graph;
  const Array x = array_of(graph, {1, 2, 4});
  Array y = 1 - x * x / 2.0;
  const Array before = y;
  y += 4 / x;
  EXPECT_THAT(elements_of(before), ElementsAre(0.5, -1, -7));
  EXPECT_THAT(elements_of(y.slice(0, 1, {})), ElementsAre(1, -6));
  EXPECT_THAT(elements_of(grad(y, {x})[0]), ElementsAre(-5, -3, -4.25));
  EXPECT_THAT(elements_of(grad(-x[1] * stop_grad(x)[2], {x})[0]), ElementsAre(0, -4, 0));
  EXPECT_THAT(elements_of(Array(call("clamp", {x}, {{"max", 3}}))), ElementsAre(1, 2, 3));
  x.evaluate().mutable_data<float>()[0] = 9;
  EXPECT_THAT(elements_of(x), ElementsAre(1, 2, 4));
}

TEST(Lazy, KeepsGraphsApart) {
  const Graph graph;
  const Array x = array_of(graph, {1});
  const Array y = array_of(Graph(), {2});
  EXPECT_THAT([&] { return x + y; }, ThrowsMessage<Error>(HasSubstr("two graphs")));
  EXPECT_THAT(elements_of(y * y), ElementsAre(4));
  EXPECT_EQ(graph.stats().held, 1);
}

TEST(Lazy, LetsThreadsShareAGraph) {
  const Graph graph;
  std::optional<Array> shared = array_of(graph, {1});
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      Array total = *shared;
      for (int step = 1; step <= 500; ++step) {
        total += *shared;
        if (step % 50 == 0) {
          EXPECT_THAT(elements_of(grad(total, {*shared})[0]), ElementsAre(step + 1));
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(graph.check_graph(), IsEmpty());
  shared.reset();
  EXPECT_THAT(graph.dump_graphs(), IsEmpty());
}

}  // namespace
}  // namespace relight::lazy
