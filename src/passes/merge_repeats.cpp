#include <unordered_map>

#include "ir/symbolic.h"
#include "passes/gradients.h"

namespace rl::passes {
namespace {

bool same_constant(const Value& a, const Value& b) {
  if (a.is_list() && b.is_list()) return std::ranges::equal(a.items(), b.items(), same_constant);
  const auto* first = a.capsule<ir::SymbolicInt>();
  const auto* second = b.capsule<ir::SymbolicInt>();
  return first && second ? first->dim.same_as(second->dim) : identical(a, b);
}

size_t hash_of_constant(const Value& value) {
  if (const auto* size = value.capsule<ir::SymbolicInt>()) return size->dim.hint();
  if (!value.is_list()) return hash_of(value);
  size_t hash = 1;
  for (const Value& item : value.items()) hash = hash * 31 + hash_of_constant(item);
  return hash;
}

const Value* constant_in(const ir::Node& node) { return ir::constant_of(node.outputs[0]); }

size_t hash_of_node(const ir::Node& node) {
  if (const Value* constant = constant_in(node)) return hash_of_constant(*constant);
  size_t hash = std::hash<Symbol>()(node.kind);
  for (const ir::Var* input : node.inputs) hash = hash * 1021 + input->id;
  return hash;
}

bool same_node(const ir::Node& a, const ir::Node& b) {
  if (a.kind != b.kind || a.schema != b.schema || a.inputs != b.inputs) return false;
  if (!constant_in(a)) return true;
  return same_constant(*constant_in(a), *constant_in(b)) &&
         ir::same_type(*a.output()->type, *b.output()->type);
}

}  // namespace

void merge_repeats(ir::Graph& graph) {
  std::vector<ir::Var*> replacements(graph.var_count());
  const auto replace = [&](ir::Vars& vars) {
    for (ir::Var*& var : vars) var = replacements[var->id] ? replacements[var->id] : var;
  };
  std::unordered_map<size_t, std::vector<const ir::Node*>> kept;
  for (ir::Node* node : std::exchange(graph.body().nodes, {})) {
    replace(node->inputs);
    std::vector<const ir::Node*>& alike = kept[hash_of_node(*node)];
    const auto first =
        std::ranges::find_if(alike, [&](const ir::Node* other) { return same_node(*node, *other); });
    if (first == alike.end()) {
      alike.push_back(node);
      graph.body().nodes.push_back(node);
      continue;
    }
    for (size_t i = 0; i < node->outputs.size(); ++i)
      replacements[node->outputs[i]->id] = (*first)->outputs[i];
  }
  replace(graph.body().outputs);
}

}  // namespace rl::passes
