#include <array>
#include <unordered_set>

#include "ops/rules.h"
#include "ops/table.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace rl::passes {
namespace {

const Symbol kPermute{"aten::permute"};
const Symbol kTranspose{"aten::transpose"};

// For each axis of the node's input, where the node puts it. Empty unless it only reorders axes.
Sizes destinations(const ir::Node& node) {
  if (node.kind != kPermute && node.kind != kTranspose) return {};
  const Values arguments = arguments_of(node);
  const ops::Args args(arguments);
  const int64_t rank = spec_of(node.output()).rank();
  Sizes places(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    places[node.kind == kPermute ? ops::wrap_axis(args.integers(1)[axis], rank) : axis] = axis;
  }
  if (node.kind == kTranspose && rank > 0) {
    std::swap(places[ops::wrap_axis(args.integer(1), rank)], places[ops::wrap_axis(args.integer(2), rank)]);
  }
  return places;
}

// The operand as it lines up with the reordering's input. Constants stay constants, for folding.
ir::Var* moved_back(ir::Var* operand, const Sizes& places, ir::Builder& builder) {
  if (!operand->type->spec() || spec_of(operand).rank() == 0) return operand;
  while (spec_of(operand).sizes.size() < places.size()) {
    operand = add_operator(builder, ops::table().get("aten::unsqueeze"), {operand, builder.constant(0)});
  }
  return add_operator(builder, ops::table().get("aten::permute"), {operand, builder.constant(places)});
}

}  // namespace

void sink_permutes(ir::Graph& graph) {
  const Uses uses(graph);
  std::unordered_set<ir::Var*> moved;
  // Whether the var reorders a linear's result, or what has been moved next to one, and is read only here.
  const auto is_movable = [&](const ir::Var* var, const ir::Node& reader) {
    if (!var->node || destinations(*var->node).empty() || uses.only_reader(var) != &reader) return false;
    ir::Var* input = var->node->inputs[0];
    return (moved.contains(input) || (made_by(input, kLinear) && uses.count(input) == 1)) &&
           spec_of(var).sizes == spec_of(reader.output()).sizes;
  };
  rewrite_nodes(graph, [&](ir::Node& node, ir::Builder& builder) {
    if (!lane_form_of(node)) return false;
    const auto reordered =
        std::ranges::find_if(node.inputs, [&](const ir::Var* var) { return is_movable(var, node); });
    if (reordered == node.inputs.end()) return false;
    ir::Node* reordering = (*reordered)->node;
    const Sizes places = destinations(*reordering);
    ir::Vars inputs = node.inputs;
    for (ir::Var*& input : inputs)
      input = input == *reordered ? reordering->inputs[0] : moved_back(input, places, builder);
    ir::Vars late = reordering->inputs;
    late[0] = *moved.insert(add_operator(builder, *ops::operator_of(node), std::move(inputs))).first;
    late[0]->node->fused_origins = node.fused_origins;
    late[0]->node->parts = parts_of(node);
    // The two change places, so the reordering takes over the node's output and none of its work.
    ir::Node* last =
        add_fused(builder, *ops::operator_of(*reordering), std::move(late), std::array{reordering, &node});
    last->fused_origins = reordering->fused_origins;
    last->parts = parts_of(*reordering);
    return true;
  });
}

}  // namespace rl::passes
