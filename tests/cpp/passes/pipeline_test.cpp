#include "passes/pipeline.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "ir/parser.h"
#include "passes/passes.h"

namespace rl::passes {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::unique_ptr<ir::Graph> example() {
  return ir::parse_graph(R"(graph(%x : Float(3, 2)):
    %a : Float(2, 3) = aten::t(%x) # net.py:1:0 in first
    %b : Float(2, 3) = aten::relu(%a) # net.py:2:0 in second
    return (%b))");
}

std::string fault_of(void (*broken)(ir::Graph&)) {
  const Pass passes[] = {pipeline()[0], {"careless", broken}, pipeline()[1]};
  const Checking checking;
  EXPECT_THROW(run_passes(*example(), passes), Error);
  return checking.fault();
}

TEST(Checking, NamesThePassAndTheNodeThatItBroke) {
  const std::string fault = fault_of([](ir::Graph& graph) { std::ranges::reverse(graph.body().nodes); });
  EXPECT_THAT(fault, StartsWith("careless broke the graph: invalid aten::relu: input 0 (%a) is not defined"));
  EXPECT_THAT(fault, HasSubstr("net.py:2:0"));
}

TEST(Checking, SeesAResultOfAnotherShape) {
  EXPECT_EQ(fault_of([](ir::Graph& graph) { graph.body().outputs = graph.body().inputs; }),
            "careless broke the graph: its results were (float32[2, 3]) and are now (float32[3, 2])");
}

}  // namespace
}  // namespace rl::passes
