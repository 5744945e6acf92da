#include "passes/analysis.h"

#include "ir/prim.h"
#include "ops/table.h"

namespace rl::passes {
namespace {

Value stand_in(const ir::Var* var) {
  if (const Value* constant = ir::constant_of(var)) return *constant;
  if (var->type->spec()) return Value(Ref<Capsule>(make_ref<ir::SymbolicTensor>(spec_of(var))));
  RL_ASSERT(var->node && var->node->kind == ir::prim::ListConstruct);
  return Value::list(arguments_of(*var->node));
}

}  // namespace

Uses::Uses(const ir::Graph& graph) : uses_(graph.var_count()) {
  const auto note = [&](const ir::Var* var, ir::Node* reader) {
    Use& use = uses_[var->id];
    use.is_shared |= !reader || (use.count > 0 && use.reader != reader);
    use.reader = reader;
    ++use.count;
  };
  for (ir::Node* node : graph.body().nodes) {
    for (const ir::Var* input : node->inputs) note(input, node);
  }
  for (const ir::Var* output : graph.body().outputs) note(output, nullptr);
}

ir::Node* Uses::only_reader(const ir::Var* var) const {
  const Use& use = uses_[var->id];
  return use.is_shared ? nullptr : use.reader;
}

const Tensor* constant_tensor(const ir::Var* var) {
  const Value* constant = ir::constant_of(var);
  return constant && constant->is_tensor() ? &constant->tensor() : nullptr;
}

Values arguments_of(const ir::Node& node) {
  Values arguments;
  arguments.reserve(node.inputs.size());
  for (const ir::Var* input : node.inputs) arguments.push_back(stand_in(input));
  return arguments;
}

std::optional<ops::LaneForm> lane_form_of(const ir::Node& node) {
  const ops::Operator* op = ops::operator_of(node);
  if (!op || !op->lanes) return std::nullopt;
  return op->lanes(arguments_of(node));
}

std::vector<const ir::Node*> parts_of(const ir::Node& node) {
  return node.parts.empty() ? std::vector{&node} : node.parts;
}

ir::Node* add_fused(ir::Builder& builder, const ops::Operator& op, ir::Vars inputs,
                    std::span<ir::Node* const> parts) {
  builder.origin = parts.front()->origin;
  ir::Node* fused = builder.add(op.kind, std::move(inputs));
  fused->schema = &op;
  fused->outputs = parts.back()->outputs;
  for (ir::Var* output : fused->outputs) output->node = fused;
  for (const ir::Node* part : parts) {
    if (part != parts.front()) fused->fused_origins.push_back(part->origin);
    fused->fused_origins.insert(fused->fused_origins.end(), part->fused_origins.begin(),
                                part->fused_origins.end());
    for (const ir::Node* unfused : parts_of(*part)) {
      if (std::ranges::find(fused->parts, unfused) == fused->parts.end()) fused->parts.push_back(unfused);
    }
  }
  return fused;
}

}  // namespace rl::passes
