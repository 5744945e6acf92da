#include "frontend/pt2/rewrites.h"

#include <algorithm>
#include <unordered_set>

#include "ops/table.h"

namespace rl::pt2 {

void let_views_copy(const ir::Block& body) {
  const ops::Operator& view = ops::table().get("aten::view");
  const ops::Operator& reshape = ops::table().get("aten::reshape");
  std::vector<ir::Node*> views;
  ir::for_each_node(body, [&](ir::Node& node) {
    if (node.schema == &view) views.push_back(&node);
    if (node.schema && std::ranges::any_of(node.schema->parameters, &ir::Parameter::written)) views.clear();
  });
  for (ir::Node* node : views) {
    node->kind = reshape.kind;
    node->schema = &reshape;
  }
}

void drop_unread_indices(const ir::Block& body, const ir::Vars& outputs) {
  constexpr std::string_view kSuffix = "_with_indices";
  std::unordered_set<const ir::Var*> read(outputs.begin(), outputs.end());
  ir::for_each_node(body, [&](const ir::Node& node) {
    read.insert(node.inputs.begin(), node.inputs.end());
    for (const ir::Block* block : node.blocks) read.insert(block->outputs.begin(), block->outputs.end());
  });
  ir::for_each_node(body, [&](ir::Node& node) {
    const std::string_view name = node.kind.str();
    if (!node.schema || !name.starts_with("aten::max_pool") || !name.ends_with(kSuffix)) return;
    if (read.contains(node.outputs.back())) return;
    const ops::Operator& plain = ops::table().get(name.substr(0, name.size() - kSuffix.size()));
    node.kind = plain.kind;
    node.schema = &plain;
    node.outputs.pop_back();
  });
}

std::unordered_set<const ir::Var*> views_of(const ir::Block& body, const ir::Vars& tensors) {
  std::unordered_set<const ir::Var*> views(tensors.begin(), tensors.end());
  const auto is_view = [&](const ir::Var* var) { return views.contains(var); };
  ir::for_each_node(body, [&](const ir::Node& node) {
    const bool passes_on = !node.schema || std::ranges::any_of(node.schema->results, &ir::Parameter::aliased);
    if (passes_on && std::ranges::any_of(node.inputs, is_view))
      views.insert(node.outputs.begin(), node.outputs.end());
  });
  return views;
}

}  // namespace rl::pt2
