// Pieces of the passes that replace a pattern with one operator.
#pragma once

#include "passes/analysis.h"

namespace rl::passes {

inline const Symbol kLinear{"aten::linear"};
inline const Symbol kChannelAffine{"relight::channel_affine"};

// Offers each node in order to `replace`, which returns whether it added a node that took over the
// offered one's output. Nodes that this leaves unread stay until dead code is eliminated.
void rewrite_nodes(ir::Graph& graph, FunctionRef<bool(ir::Node&, ir::Builder&)> replace);

// A float32 elementwise node, read the same however its author spelled it.
struct LaneNode {
  ir::Node* node;
  kernels::LaneOp op;
  ir::Var* x;
  ir::Var* y;  // x again, for a unary op
};
// The node that makes `var`, if it is one.
std::optional<LaneNode> lane_node(const ir::Var* var);
std::optional<LaneNode> lane_node(const ir::Var* var, kernels::LaneCode code);

// Null unless a node of this kind makes `var`.
ir::Node* made_by(const ir::Var* var, Symbol kind);
bool is_none(const ir::Var* var);
bool is_float32(const ir::Var* var);

// Adds a call of a kernel or a view, typed by its rule. A view of a constant becomes a constant.
ir::Var* add_operator(ir::Builder& builder, const ops::Operator& op, ir::Vars inputs);

}  // namespace rl::passes
