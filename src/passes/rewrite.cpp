#include "passes/rewrite.h"

#include "ops/table.h"

namespace rl::passes {

void rewrite_nodes(ir::Graph& graph, FunctionRef<bool(ir::Node&, ir::Builder&)> replace) {
  ir::Builder builder(graph);
  for (ir::Node* node : std::exchange(graph.body().nodes, {})) {
    builder.origin = node->origin;
    if (node->outputs.size() != 1 || !replace(*node, builder)) graph.body().nodes.push_back(node);
  }
}

std::optional<LaneNode> lane_node(const ir::Var* var) {
  const std::optional<ops::LaneForm> form = var->node ? lane_form_of(*var->node) : std::nullopt;
  if (!form) return std::nullopt;
  const ir::Vars& inputs = var->node->inputs;
  LaneNode lane{var->node, form->op, inputs[form->x], inputs[form->op.is_unary() ? form->x : form->y]};
  if (lane.op.code == kernels::LaneCode::Mul && lane.x == lane.y) lane.op.code = kernels::LaneCode::Square;
  return lane;
}

std::optional<LaneNode> lane_node(const ir::Var* var, kernels::LaneCode code) {
  const std::optional<LaneNode> lane = lane_node(var);
  return lane && lane->op.code == code ? lane : std::nullopt;
}

ir::Node* made_by(const ir::Var* var, Symbol kind) {
  return var->node && var->node->kind == kind ? var->node : nullptr;
}
bool is_none(const ir::Var* var) { return ir::constant_of(var) && ir::constant_of(var)->is_none(); }
bool is_float32(const ir::Var* var) { return var->type->spec() && spec_of(var).dtype == DType::Float32; }

ir::Var* add_operator(ir::Builder& builder, const ops::Operator& op, ir::Vars inputs) {
  if (op.view && constant_tensor(inputs[0])) {
    Values arguments;
    for (const ir::Var* input : inputs) arguments.push_back(*ir::constant_of(input));
    const Value view = ops::invoke(op, arguments);
    return builder.constant(view, ir::Type::tensor(ir::TensorSpec(view.tensor())));
  }
  ir::Node* node = builder.add(op.kind, std::move(inputs));
  node->schema = &op;
  const Values arguments = arguments_of(*node);
  return builder.graph.add_output(*node,
                                  ir::Type::tensor(op.view ? op.view(arguments) : op.rule(arguments).at(0)));
}

}  // namespace rl::passes
