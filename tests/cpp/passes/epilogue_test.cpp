#include <gmock/gmock.h>

#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/passes.h"

namespace rl::passes {
namespace {

using testing::HasSubstr;
using testing::Not;

// A graph that starts with a linear layer, whose result is %y.
std::unique_ptr<ir::Graph> fused(const std::string& rest) {
  auto graph = ir::parse_graph(R"(graph(%x : Float(s0, 2), %w : Float(2, 2)):
    %one : int = prim::Constant[value=1]()
    %b : Float(2) = prim::Constant[value=Float(2){1.0, 2.0}]()
    %y : Float(s0, 2) = aten::linear(%x, %w, %b) # net.py:1:0 in fc
  )" + rest);
  fuse_epilogues(*graph);
  eliminate_dead_code(*graph);
  ir::verify(*graph);
  return graph;
}

std::string fused_text(const std::string& rest) { return ir::print_graph(*fused(rest), {.origins = false}); }

TEST(FuseEpilogues, TakesBatchNormResidualAndActivationWithTheirOrigins) {
  const auto graph = fused(R"(
    %scale : Float(2) = prim::Constant[value=Float(2){2.0, 3.0}]()
    %normed : Float(s0, 2) = relight::channel_affine(%y, %scale, %b) # net.py:2:0 in bn
    %sum : Float(s0, 2) = aten::add(%x, %normed, %one) # net.py:3:0
    %out : Float(s0, 2) = aten::relu(%sum) # net.py:4:0 in act
    return (%out))");
  const std::string text = ir::print_graph(*graph);
  EXPECT_THAT(text, Not(HasSubstr("aten::")));
  EXPECT_THAT(text, HasSubstr("Float(2){3.0, 8.0}"));
  const ir::Node& node = *graph->body().outputs[0]->node;
  EXPECT_EQ(node.inputs[4], graph->body().inputs[0]);
  EXPECT_EQ(node.origin.scope(), "fc");
  ASSERT_EQ(node.fused_origins.size(), 3U);
  EXPECT_EQ(node.fused_origins[0].scope(), "bn");
  EXPECT_EQ(node.fused_origins[2].scope(), "act");
}

TEST(FuseEpilogues, LeavesAResultThatOthersRead) {
  EXPECT_THAT(fused_text("%out : Float(s0, 2) = aten::relu(%y)\nreturn (%out, %y)"), HasSubstr("aten::relu"));
}

TEST(FuseEpilogues, StopsAtTheActivation) {
  const std::string text = fused_text(R"(
    %active : Float(s0, 2) = aten::tanh(%y)
    %out : Float(s0, 2) = aten::add(%active, %x, %one)
    return (%out))");
  EXPECT_THAT(text, Not(HasSubstr("aten::tanh")));
  EXPECT_THAT(text, HasSubstr("aten::add"));
}

TEST(EliminateDeadCode, DropsWhatNoOutputNeeds) { EXPECT_EQ(fused("return (%x)")->body().nodes.size(), 0U); }

}  // namespace
}  // namespace rl::passes
