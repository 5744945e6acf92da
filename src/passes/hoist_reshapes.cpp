#include <array>

#include "ops/table.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace rl::passes {

void hoist_reshapes(ir::Graph& graph) {
  static const Symbol reshape_kind("aten::reshape");
  static const Symbol linear_kind("aten::linear");
  const Uses uses(graph);
  rewrite_nodes(graph, [&](ir::Node& reshape, ir::Builder& builder) {
    ir::Node* linear = reshape.kind == reshape_kind ? made_by(reshape.inputs[0], linear_kind) : nullptr;
    if (!linear || uses.count(linear->output()) != 1) return false;
    const ir::TensorSpec& weight = spec_of(linear->inputs[1]);
    const ir::Var* bias = linear->inputs[2];
    ir::Shape sizes = spec_of(reshape.output()).sizes;
    if (weight.rank() != 2 || sizes.empty() || (!is_none(bias) && spec_of(bias).rank() > 1)) return false;
    if (sizes.back() != weight.size(0) || sizes.back() == 0) return false;
    sizes.back() = weight.size(1);
    ir::Node* early = builder.add(reshape_kind, {linear->inputs[0], builder.constant(ir::to_value(sizes))},
                                  {ir::Type::tensor({weight.dtype, sizes})});
    early->schema = reshape.schema;
    const ir::Vars inputs = {early->output(), linear->inputs[1], linear->inputs[2]};
    return add_fused(builder, *ops::operator_of(*linear), inputs, std::array{linear, &reshape}) != nullptr;
  });
}

}  // namespace rl::passes
