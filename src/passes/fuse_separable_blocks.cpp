#include <array>

#include "ops/fused_arguments.h"
#include "ops/table.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace rl::passes {
namespace {

const Symbol kFusedConvolution{"relight::convolution"};

using namespace ops::fused;

bool is_everywhere(const ir::Node& node, Argument option, int64_t wanted) {
  return std::ranges::all_of(ir::constant_of(node.inputs[option])->items(),
                             [&](const Value& value) { return identical(value, wanted); });
}

// Null unless the node is a 2-d convolution with constant weights.
const Tensor* filters_of(const ir::Node* node) {
  const Tensor* weight =
      node && node->kind == kFusedConvolution ? constant_tensor(node->inputs[kWeight]) : nullptr;
  return weight && weight->rank() == 4 ? weight : nullptr;
}

bool is_depthwise(const ir::Node* node) {
  const Tensor* weight = filters_of(node);
  return weight && weight->size(0) > 1 && weight->size(1) == 1 &&
         identical(*ir::constant_of(node->inputs[kGroups]), weight->size(0));
}

bool is_pointwise(const ir::Node* node) {
  const Tensor* weight = filters_of(node);
  return weight && weight->size(2) == 1 && weight->size(3) == 1 &&
         identical(*ir::constant_of(node->inputs[kGroups]), 1) && is_everywhere(*node, kStride, 1) &&
         is_everywhere(*node, kPadding, 0);
}

// A pointwise convolution of an image whose channels have each been scaled.
bool fuse_gates(ir::Node& projection, const Uses& uses, ir::Builder& builder) {
  const ir::Var* scaled = projection.inputs[kInput];
  std::optional<LaneNode> product = lane_node(scaled, kernels::LaneCode::Mul);
  if (!product || uses.count(scaled) != 1 || !is_float32(product->x) || !is_float32(product->y)) return false;
  const ir::Shape& sizes = spec_of(scaled).sizes;
  const ir::Shape gates = {sizes[0], sizes[1], 1, 1};
  if (spec_of(product->x).sizes == gates) std::swap(product->x, product->y);
  if (sizes == gates || spec_of(product->x).sizes != sizes || spec_of(product->y).sizes != gates)
    return false;
  ir::Vars inputs = {product->x, product->y};
  inputs.insert(inputs.end(), projection.inputs.begin() + 1, projection.inputs.end());
  return add_fused(builder, ops::table().get("relight::gated_projection"), std::move(inputs),
                   std::array{product->node, &projection}) != nullptr;
}

}  // namespace

void fuse_separable_blocks(ir::Graph& graph) {
  const Uses uses(graph);
  // The stage whose whole result the node convolves, and nothing else reads. One that has joined a block no
  // longer makes its output.
  const auto stage_before = [&](const ir::Node& node) -> ir::Node* {
    ir::Node* earlier = made_by(node.inputs[kInput], kFusedConvolution);
    return earlier && uses.count(node.inputs[kInput]) == 1 && is_none(earlier->inputs[kResidual]) ? earlier
                                                                                                  : nullptr;
  };
  const auto will_be_projected = [&](const ir::Node& node) {
    const ir::Node* reader = uses.only_reader(node.output());
    return is_pointwise(reader) && stage_before(*reader) == &node;
  };
  rewrite_nodes(graph, [&](ir::Node& last, ir::Builder& builder) {
    if (is_pointwise(&last) && fuse_gates(last, uses, builder)) return true;
    ir::Node* depthwise = is_pointwise(&last) ? stage_before(last) : &last;
    if (!is_depthwise(depthwise) || (depthwise == &last && will_be_projected(last))) return false;
    const bool expands = is_pointwise(stage_before(*depthwise));
    std::vector<ir::Node*> stages = {depthwise};
    if (expands) stages.insert(stages.begin(), stage_before(*depthwise));
    if (depthwise != &last) stages.push_back(&last);
    if (stages.size() == 1) return false;
    ir::Vars inputs = {stages[0]->inputs[kInput], builder.constant(expands)};
    for (const ir::Node* stage : stages)
      inputs.insert(inputs.end(), stage->inputs.begin() + 1, stage->inputs.end());
    return add_fused(builder, ops::table().get("relight::separable_block"), std::move(inputs), stages) !=
           nullptr;
  });
}

}  // namespace rl::passes
