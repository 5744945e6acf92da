#include "export/layer_graph.h"

namespace rl::layers {

const Operand& Node::argument(std::string_view parameter) const {
  RL_ASSERT(op);
  const auto found = std::ranges::find(op->parameters, parameter, &ir::Parameter::name);
  RL_ASSERT(found != op->parameters.end());
  return arguments[found - op->parameters.begin()];
}

std::string type_name(const Node& node) {
  switch (node.kind) {
    case Node::Kind::If: return "if";
    case Node::Kind::Loop: return "loop";
    case Node::Kind::List: return "list";
    case Node::Kind::Check: return "check";
    case Node::Kind::Operator: break;
  }
  return node.op->overload.empty() ? node.op->name : node.op->name + "." + node.op->overload;
}

void for_each_node(const Block& block, FunctionRef<void(const Node&)> visit) {
  for (const Node& node : block.nodes) {
    visit(node);
    for (const Block& inner : node.blocks) for_each_node(inner, visit);
  }
}

void for_each_value(const Operand& operand, FunctionRef<void(ValueId)> visit) {
  if (operand.is_value()) visit(operand.value);
  for (const Operand& item : operand.items) for_each_value(item, visit);
}

void refuse(const Node& node, std::string_view reason) {
  Error error{std::string(reason)};
  error.locate(node.op ? std::string(node.op->kind.unqualified()) : type_name(node), node.origin.place());
  throw error;
}

}  // namespace rl::layers
