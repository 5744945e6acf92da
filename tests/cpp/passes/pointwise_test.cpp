#include <gtest/gtest.h>

#include "base/error.h"
#include "ir/parser.h"
#include "ir/prim.h"
#include "ir/verifier.h"
#include "passes/passes.h"

namespace rl::passes {
namespace {

using Calls = std::vector<std::string>;

// The operators that are left, each with the number of nodes that it stands for.
Calls fused_calls(const std::string& body) {
  const auto graph = ir::parse_graph("graph(%x : Float(s0, 2), %row : Float(2)):\n" + body);
  fuse_pointwise(*graph);
  eliminate_dead_code(*graph);
  ir::verify(*graph);
  Calls calls;
  for (const ir::Node* node : graph->body().nodes) {
    if (node->kind == ir::prim::Constant || node->kind == ir::prim::ListConstruct) continue;
    calls.push_back(text("{} {}", node->kind.unqualified(), node->fused_origins.size() + 1));
  }
  return calls;
}

TEST(FusePointwise, TakesBranchesThatMeetAgain) {
  EXPECT_EQ(fused_calls(R"(
    %scale : Float(2) = prim::Constant[value=Float(2){2.0, 3.0}]()
    %normed : Float(s0, 2) = relight::channel_affine(%x, %scale, %scale)
    %gate : Float(s0, 2) = aten::sigmoid(%normed)
    %out : Float(s0, 2) = aten::mul(%normed, %gate)
    return (%out))"),
            Calls{"pointwise 3"});
}

TEST(FusePointwise, StopsAtAResultThatOthersRead) {
  EXPECT_EQ(fused_calls(R"(
    %a : Float(s0, 2) = aten::exp(%x)
    %b : Float(s0, 2) = aten::tanh(%a)
    %c : Float(s0, 2) = aten::neg(%b)
    return (%c, %a))"),
            (Calls{"exp 1", "pointwise 2"}));
}

TEST(FusePointwise, DoesNotRepeatASmallerOperandsWork) {
  EXPECT_EQ(fused_calls(R"(
    %gate : Float(2) = aten::sigmoid(%row)
    %out : Float(s0, 2) = aten::mul(%x, %gate)
    return (%out))"),
            (Calls{"sigmoid 1", "mul 1"}));
}

TEST(FusePointwise, SplitsALongChain) {
  std::string body = "%v0 : Float(s0, 2) = aten::tanh(%x)\n";
  for (int i = 1; i < 20; ++i) body += text("%v{} : Float(s0, 2) = aten::tanh(%v{})\n", i, i - 1);
  EXPECT_EQ(fused_calls(body + "return (%v19)"), (Calls{"pointwise 4", "pointwise 16"}));
}

}  // namespace
}  // namespace rl::passes
