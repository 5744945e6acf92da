#include "ops/table.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace rl::passes {
namespace {

using kernels::LaneCode;
using Parts = std::vector<ir::Node*>;

const Symbol kMean{"aten::mean"};
const Symbol kVar{"aten::var"};
const Symbol kLayerNorm{"aten::layer_norm"};
const Symbol kRmsNorm{"aten::rms_norm"};

// Positions among the arguments of aten::layer_norm. The first three are aten::rms_norm's too.
enum NormArgument : uint8_t { kNormInput, kShape, kNormWeight, kNormBias };

// Whether the node reduces its float32 input along the last axis alone, and keeps that axis.
bool reduces_rows(const ir::Node& node) {
  const ir::Var* input = node.inputs[0];
  const int64_t rank = spec_of(input).rank();
  if (node.inputs.size() < 3 || !is_float32(input) || spec_of(node.output()).rank() != rank) return false;
  const Value* axes = ir::constant_of(node.inputs[1]);
  return rank > 0 && axes && (identical(*axes, Sizes{-1}) || identical(*axes, Sizes{rank - 1}));
}

// Each of these gives the x of its pattern, or null. mean(x):
ir::Var* averaged(const ir::Var* var, Parts& parts) {
  ir::Node* mean = made_by(var, kMean);
  if (!mean || !reduces_rows(*mean)) return nullptr;
  parts.push_back(mean);
  return mean->inputs[0];
}

// x - mean(x):
ir::Var* centred(const ir::Var* var, Parts& parts) {
  const std::optional<LaneNode> difference = lane_node(var, LaneCode::Sub);
  if (!difference || averaged(difference->y, parts) != difference->x) return nullptr;
  parts.push_back(difference->node);
  return difference->x;
}

// mean(x ** 2):
ir::Var* mean_squared(const ir::Var* var, Parts& parts) {
  const ir::Var* squares = averaged(var, parts);
  const std::optional<LaneNode> square = squares ? lane_node(squares, LaneCode::Square) : std::nullopt;
  if (!square) return nullptr;
  parts.push_back(square->node);
  return square->x;
}

// The variance of x, with no correction:
ir::Var* spread(const ir::Var* var, Parts& parts) {
  if (const ir::Var* deviations = mean_squared(var, parts)) return centred(deviations, parts);
  ir::Node* variance = made_by(var, kVar);
  if (!variance || !reduces_rows(*variance)) return nullptr;
  const Value* correction = ir::constant_of(variance->inputs[2]);
  if (!correction || !correction->is_number() || correction->to_complex() != Complex()) return nullptr;
  parts.push_back(variance);
  return variance->inputs[0];
}

// numerator / root(statistic + eps), where `root` has been matched.
bool replace_quotient(ir::Node& quotient, ir::Var* numerator, const std::optional<LaneNode>& root,
                      ir::Builder& builder) {
  const std::optional<LaneNode> padded = root ? lane_node(root->x, LaneCode::Affine) : std::nullopt;
  if (!padded || padded->op.a != 1 || spec_of(numerator).rank() != spec_of(quotient.output()).rank())
    return false;
  Parts parts = {root->node, padded->node};
  ir::Var* x = centred(numerator, parts);
  const bool is_centred = x && spread(padded->x, parts) == x;
  if (!is_centred) {
    parts.resize(2);
    x = numerator;
    if (mean_squared(padded->x, parts) != x) return false;
  }
  parts.push_back(&quotient);
  ir::Var* shape = builder.constant(ir::to_value(ir::Shape{spec_of(x).size(-1)}));
  ir::Var* none = builder.constant({});
  ir::Var* eps = builder.constant(double{padded->op.b});
  if (!is_centred)
    return add_fused(builder, ops::table().get("aten::rms_norm"), {x, shape, none, eps}, parts);
  return add_fused(builder, ops::table().get("aten::layer_norm"),
                   {x, shape, none, none, eps, builder.constant(false)}, parts);
}

// Moves `operand` into the norm that makes `normed`, as its weight or its bias.
bool absorb(ir::Node& node, const ir::Var* normed, ir::Var* operand, NormArgument role, const Uses& uses,
            ir::Builder& builder) {
  ir::Node* norm = made_by(normed, kLayerNorm);
  const bool has_bias = norm && !is_none(norm->inputs[kNormBias]);
  if (!norm && role == kNormWeight) norm = made_by(normed, kRmsNorm);
  if (!norm || has_bias || !is_none(norm->inputs[role]) || uses.count(normed) != 1) return false;
  if (!is_float32(normed) || !is_float32(operand)) return false;
  if (spec_of(operand).sizes != ops::Args(arguments_of(*norm)).shape(kShape)) return false;
  ir::Vars inputs = norm->inputs;
  inputs[role] = operand;
  return add_fused(builder, *ops::operator_of(*norm), std::move(inputs), Parts{norm, &node});
}

}  // namespace

void recognize_norms(ir::Graph& graph) {
  const Uses uses(graph);
  rewrite_nodes(graph, [&](ir::Node& node, ir::Builder& builder) {
    const std::optional<LaneNode> lane = lane_node(node.output());
    if (!lane) return false;
    const auto in_either_order = [&](const auto& attempt) {
      return attempt(lane->x, lane->y) || attempt(lane->y, lane->x);
    };
    switch (lane->op.code) {
      case LaneCode::Div: return replace_quotient(node, lane->x, lane_node(lane->y, LaneCode::Sqrt), builder);
      case LaneCode::Add:
        return in_either_order(
            [&](ir::Var* a, ir::Var* b) { return absorb(node, a, b, kNormBias, uses, builder); });
      case LaneCode::Mul:
        return in_either_order([&](ir::Var* a, ir::Var* b) {
          return replace_quotient(node, a, lane_node(b, LaneCode::Rsqrt), builder) ||
                 absorb(node, a, b, kNormWeight, uses, builder);
        });
      default: return false;
    }
  });
}

}  // namespace rl::passes
