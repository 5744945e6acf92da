#include "ops/table.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace rl::passes {
namespace {

using kernels::LaneCode;

const Symbol kBatchedProduct{"aten::bmm"};
const Symbol kBroadcastProduct{"relight::broadcast_matmul"};
const Symbol kSoftmax{"aten::softmax"};

bool is_product(const ir::Node* node) {
  return node && (node->kind == kBatchedProduct || node->kind == kBroadcastProduct);
}

// Matches softmax(query @ keys * scale + mask), from the softmax back, through vars that nothing else reads.
class Scores {
 public:
  explicit Scores(const Uses& uses) : uses_(uses) {}

  bool match(const ir::Var* weights) {
    const ir::Node* softmax = take(weights);
    if (!softmax || softmax->kind != kSoftmax || !is_float32(weights) || !is_float32(softmax->inputs[0]))
      return false;
    const Value* axis = ir::constant_of(softmax->inputs[1]);
    if (!identical(*axis, -1) && !identical(*axis, spec_of(weights).rank() - 1)) return false;
    const ir::Var* logits = softmax->inputs[0];
    const std::optional<LaneNode> sum = lane_node(logits, LaneCode::Add);
    if (!sum) return match_scaled(logits) && product_has_shape_of(weights);
    if (!take(logits)) return false;
    mask = match_scaled(sum->x) ? sum->y : match_scaled(sum->y) ? sum->x : nullptr;
    return mask && is_float32(mask) && product_has_shape_of(weights);
  }

  ir::Node* product = nullptr;
  ir::Var* mask = nullptr;
  double scale = 1;
  std::vector<ir::Node*> parts;  // last first

 private:
  ir::Node* take(const ir::Var* var) {
    return var->node && uses_.count(var) == 1 ? parts.emplace_back(var->node) : nullptr;
  }

  bool match_scaled(const ir::Var* var) {
    const size_t taken = parts.size();
    const std::optional<LaneNode> lane = lane_node(var);
    const bool multiplies = lane && lane->op.code == LaneCode::Affine && lane->op.b == 0;
    const bool divides = lane && lane->op.code == LaneCode::DivideBy;
    scale = multiplies ? lane->op.a : divides ? 1 / double{lane->op.a} : 1;
    if ((multiplies || divides) && take(var)) var = lane->x;
    product = take(var);
    if (is_product(product) && is_float32(var) && scale > 0) return true;
    parts.resize(taken);
    return false;
  }

  bool product_has_shape_of(const ir::Var* weights) const {
    return spec_of(product->output()).sizes == spec_of(weights).sizes;
  }

  const Uses& uses_;
};

}  // namespace

void recognize_attention(ir::Graph& graph) {
  const Uses uses(graph);
  rewrite_nodes(graph, [&](ir::Node& mixing, ir::Builder& builder) {
    Scores scores(uses);
    if (!is_product(&mixing) || !scores.match(mixing.inputs[0])) return false;
    ir::Var* key = add_operator(builder, ops::table().get("aten::transpose.int"),
                                {scores.product->inputs[1], builder.constant(-2), builder.constant(-1)});
    std::ranges::reverse(scores.parts);
    scores.parts.push_back(&mixing);
    ir::Var* no = builder.constant(false);
    const ir::Vars inputs = {scores.product->inputs[0],
                             key,
                             mixing.inputs[1],
                             scores.mask ? scores.mask : builder.constant({}),
                             no,
                             builder.constant(scores.scale),
                             no};
    return add_fused(builder, ops::table().get("relight::softmax_attention"), inputs, scores.parts) !=
           nullptr;
  });
}

}  // namespace rl::passes
