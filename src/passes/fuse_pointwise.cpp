#include <deque>
#include <ranges>
#include <unordered_map>

#include "ir/prim.h"
#include "ops/elementwise.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace rl::passes {
namespace {

using kernels::LaneCode;
using kernels::LaneProgram;

// A node as one instruction.
struct Member {
  ir::Node* node;
  kernels::LaneOp op;
  ir::Vars operands;
};

ir::Var* constant_along_channels(ir::Builder& builder, const ir::Var* vector, int64_t rank) {
  const Tensor view = ops::along_channels(*constant_tensor(vector), rank);
  return builder.constant(view, ir::Type::tensor(ir::TensorSpec(view)));
}

// May add constants, which are dead if the node is left as it is.
std::optional<Member> as_member(ir::Node& node, ir::Builder& builder) {
  if (node.kind == kChannelAffine) {
    const ir::TensorSpec& input = spec_of(node.inputs[0]);
    if (input.dtype != DType::Float32 || !constant_tensor(node.inputs[1]) || !constant_tensor(node.inputs[2]))
      return {};
    builder.origin = node.origin;
    return Member{&node,
                  {LaneCode::MulAdd},
                  {node.inputs[0], constant_along_channels(builder, node.inputs[1], input.rank()),
                   constant_along_channels(builder, node.inputs[2], input.rank())}};
  }
  const std::optional<ops::LaneForm> form = lane_form_of(node);
  if (!form) return {};
  ir::Vars operands = {node.inputs[form->x], node.inputs[form->y], node.inputs[form->z]};
  operands.resize(arity(form->op.code));
  return Member{&node, form->op, operands};
}

// Nodes of which only the last has readers elsewhere. It grows from that one backwards.
class Group {
 public:
  // Declines a node that is smaller than the result, since it would be computed over and over.
  bool take(const Member& member) {
    const ir::Var* output = member.node->output();
    if (!members_.empty() && ir::hints(spec_of(output).sizes) != ir::hints(spec_of(last()->output()).sizes))
      return false;
    ir::Vars inputs = inputs_;
    std::erase(inputs, output);
    for (ir::Var* operand : member.operands | std::views::reverse) {
      std::erase(inputs, operand);
      inputs.insert(inputs.begin(), operand);
    }
    if (inputs.size() > LaneProgram::kMaxInputs || members_.size() == LaneProgram::kMaxInstructions)
      return false;
    inputs_ = std::move(inputs);
    members_.push_front(member);
    return true;
  }

  size_t size() const { return members_.size(); }
  const ir::Node* last() const { return members_.back().node; }

  void emit(ir::Builder& builder) const {
    static const ops::Operator& pointwise = ops::table().get("relight::pointwise");
    ir::Vars values = inputs_;
    std::vector<ir::Node*> parts;
    Sizes codes;
    Values constants;
    for (const auto& [node, op, operands] : members_) {
      codes.push_back(static_cast<int64_t>(op.code));
      for (const ir::Var* operand : operands)
        codes.push_back(std::ranges::find(values, operand) - values.begin());
      codes.resize(codes.size() + 3 - operands.size());
      constants.insert(constants.end(), {double{op.a}, double{op.b}});
      values.push_back(node->output());
      parts.push_back(node);
    }
    builder.origin = parts.front()->origin;
    ir::Var* list = builder.add(ir::prim::ListConstruct, inputs_, {pointwise.parameters[0].type})->output();
    add_fused(builder, pointwise, {list, builder.constant(codes), builder.constant(Value::list(constants))},
              parts);
  }

 private:
  std::deque<Member> members_;
  ir::Vars inputs_;  // in the order of their first use
};

class Grouping {
 public:
  // Nodes must come from last to first, so that all of a node's readers have their groups by its turn.
  void visit(ir::Node& node, ir::Builder& builder) {
    Group* group = nullptr;
    if (const std::optional<Member> member = as_member(node, builder)) {
      group = readers_[node.output()];
      if (!group || !group->take(*member)) {
        group = &groups_.emplace_back();
        group->take(*member);
      }
      group_of_[&node] = group;
    }
    for (const ir::Var* input : node.inputs) note_reader(input, group);
  }

  void note_reader(const ir::Var* var, Group* group) {
    Group*& only = readers_.try_emplace(var, group).first->second;
    if (only != group) only = nullptr;
  }

  // Null unless the node is in a group with others.
  const Group* group_of(const ir::Node* node) const {
    const auto found = group_of_.find(node);
    return found != group_of_.end() && found->second->size() > 1 ? found->second : nullptr;
  }

 private:
  std::deque<Group> groups_;
  std::unordered_map<const ir::Node*, Group*> group_of_;
  std::unordered_map<const ir::Var*, Group*> readers_;  // null unless they are all in one group
};

}  // namespace

void fuse_pointwise(ir::Graph& graph) {
  const std::vector<ir::Node*> nodes = std::exchange(graph.body().nodes, {});
  ir::Builder builder(graph);
  Grouping grouping;
  for (const ir::Var* output : graph.body().outputs) grouping.note_reader(output, nullptr);
  for (ir::Node* node : nodes | std::views::reverse) grouping.visit(*node, builder);
  for (ir::Node* node : nodes) {
    const Group* group = grouping.group_of(node);
    if (!group) {
      graph.body().nodes.push_back(node);
    } else if (node == group->last()) {
      group->emit(builder);
    }
  }
}

}  // namespace rl::passes
