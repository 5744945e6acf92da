#include <gmock/gmock.h>

#include "ir/parser.h"
#include "ir/verifier.h"
#include "passes/passes.h"

namespace rl::passes {
namespace {

using testing::ElementsAre;

// The operators that are left of a graph over %x once `pass` has run.
std::vector<std::string> operators_after(void (*pass)(ir::Graph&), const std::string& nodes) {
  const auto graph = ir::parse_graph(R"(graph(%x : Float(s0, 4, 8), %v : Float(8), %w : Float(8, 8)):
    %one : int = prim::Constant[value=1]()
    %last : int = prim::Constant[value=-1]()
    %rows : int[] = prim::Constant[value=[-1]]()
    %half : float = prim::Constant[value=0.5]()
    %true : bool = prim::Constant[value=True]()
    %none : NoneType = prim::Constant[value=None]()
  )" + nodes + "\nreturn (%out)");
  pass(*graph);
  eliminate_dead_code(*graph);
  ir::verify(*graph);
  std::vector<std::string> names;
  for (const ir::Node* node : graph->body().nodes) {
    if (!ir::constant_of(node->output())) names.emplace_back(node->kind.unqualified());
  }
  return names;
}

TEST(Recognize, Gelu) {
  EXPECT_THAT(operators_after(recognize_activations, R"(
    %root : float = prim::Constant[value=1.4142135623730951]()
    %a : Float(s0, 4, 8) = aten::mul(%x, %half)
    %b : Float(s0, 4, 8) = aten::div(%x, %root)
    %c : Float(s0, 4, 8) = aten::erf(%b)
    %d : Float(s0, 4, 8) = aten::add(%c, %one, %one)
    %out : Float(s0, 4, 8) = aten::mul(%a, %d))"),
              ElementsAre("gelu"));
}

TEST(Recognize, LayerNormWithItsWeightAndBias) {
  EXPECT_THAT(operators_after(recognize_norms, R"(
    %mean : Float(s0, 4, 1) = aten::mean(%x, %rows, %true, %none)
    %centred : Float(s0, 4, 8) = aten::sub(%x, %mean, %one)
    %squares : Float(s0, 4, 8) = aten::mul(%centred, %centred)
    %variance : Float(s0, 4, 1) = aten::mean(%squares, %rows, %true, %none)
    %padded : Float(s0, 4, 1) = aten::add(%variance, %half, %one)
    %deviation : Float(s0, 4, 1) = aten::sqrt(%padded)
    %normed : Float(s0, 4, 8) = aten::div(%centred, %deviation)
    %scaled : Float(s0, 4, 8) = aten::mul(%v, %normed)
    %out : Float(s0, 4, 8) = aten::add(%scaled, %v, %one))"),
              ElementsAre("layer_norm"));
}

TEST(Recognize, Attention) {
  EXPECT_THAT(operators_after(recognize_attention, R"(
    %keys : Float(s0, 8, 4) = aten::transpose(%x, %one, %last)
    %scores : Float(s0, 4, 4) = aten::bmm(%x, %keys)
    %scaled : Float(s0, 4, 4) = aten::mul(%scores, %half)
    %weights : Float(s0, 4, 4) = aten::softmax(%scaled, %last, %none)
    %out : Float(s0, 4, 8) = aten::bmm(%weights, %x))"),
              ElementsAre("transpose", "transpose", "softmax_attention"));
}

TEST(HoistReshapes, PutsALinearNextToWhatFollows) {
  EXPECT_THAT(operators_after(hoist_reshapes, R"(
    %sizes : int[] = prim::Constant[value=[2, 4, 8]]()
    %y : Float(8, 8) = aten::linear(%w, %w, %v)
    %z : Float(2, 4, 8) = aten::reshape(%y, %sizes)
    %out : Float(2, 4, 8) = aten::relu(%z))"),
              ElementsAre("reshape", "linear", "relu"));
}

TEST(SinkPermutes, PutsALinearNextToWhatFollows) {
  EXPECT_THAT(operators_after(sink_permutes, R"(
    %y : Float(s0, 4, 8) = aten::linear(%x, %w, %v)
    %z : Float(s0, 8, 4) = aten::transpose(%y, %one, %last)
    %scaled : Float(s0, 8, 4) = aten::mul(%z, %half)
    %out : Float(s0, 8, 4) = aten::relu(%scaled))"),
              ElementsAre("linear", "mul", "relu", "transpose"));
}

}  // namespace
}  // namespace rl::passes
