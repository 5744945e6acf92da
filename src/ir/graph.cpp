#include "ir/graph.h"

#include "base/error.h"
#include "ir/prim.h"

namespace rl::ir {
namespace {

template <class T>
const T& attribute(const Node& node, Symbol name) {
  const Attribute* found = node.find(name);
  const T* contents = found ? std::get_if<T>(&found->contents) : nullptr;
  if (!contents) fail("{} lacks the attribute '{}'", node.kind, name);
  return *contents;
}

}  // namespace

Var* Node::output() const {
  RL_ASSERT(outputs.size() == 1);
  return outputs[0];
}

const Attribute* Node::find(Symbol name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

const Value& Node::value(Symbol name) const { return attribute<Value>(*this, name); }
const TypePtr& Node::type(Symbol name) const { return attribute<TypePtr>(*this, name); }

Var* Graph::add_input(Block& block, TypePtr type, std::string name) {
  vars_.push_back({static_cast<uint32_t>(vars_.size()), std::move(type), nullptr, std::move(name)});
  return block.inputs.emplace_back(&vars_.back());
}

Var* Graph::add_output(Node& node, TypePtr type) {
  vars_.push_back({static_cast<uint32_t>(vars_.size()), std::move(type), &node, {}});
  return node.outputs.emplace_back(&vars_.back());
}

Node* Builder::add(Symbol kind, Vars inputs, const Types& output_types) {
  Node& node = graph.nodes_.emplace_back();
  node.kind = kind;
  node.inputs = std::move(inputs);
  node.origin = origin;
  for (const TypePtr& type : output_types) graph.add_output(node, type);
  return block->nodes.emplace_back(&node);
}

Var* Builder::constant(Value value, TypePtr type) {
  Node* node = add(prim::Constant, {}, {type ? std::move(type) : type_of(value)});
  node->attributes.push_back({attr::value, std::move(value)});
  return node->output();
}

void for_each_node(const Block& block, FunctionRef<void(Node&)> visit) {
  for (Node* node : block.nodes) {
    visit(*node);
    for (const Block* inner : node->blocks) for_each_node(*inner, visit);
  }
}

const Value* constant_of(const Var* var) {
  return var->node && var->node->kind == prim::Constant ? &var->node->value(attr::value) : nullptr;
}

}  // namespace rl::ir
