#include "lazy/node.h"

namespace rl::lazy {
namespace {

Value filled(const Value& argument, const Edge*& next, FunctionRef<Value(const Edge&)> stand_in) {
  if (argument.is_tensor()) return stand_in(*next++);
  if (!argument.is_sequence()) return argument;
  return map_items(argument, [&](const Value& item) { return filled(item, next, stand_in); });
}

}  // namespace

Values arguments_with(const Operation& operation, FunctionRef<Value(const Edge&)> stand_in) {
  Values arguments;
  arguments.reserve(operation.arguments.size());
  const Edge* next = operation.inputs.data();
  for (const Value& argument : operation.arguments) arguments.push_back(filled(argument, next, stand_in));
  return arguments;
}

autodiff::Mask live_arguments(const Operation& operation, FunctionRef<bool(const Node&)> is_live) {
  autodiff::Mask live = 0;
  for (const Edge& edge : operation.inputs) {
    if (is_live(*edge.from)) live |= autodiff::bit(edge.position);
  }
  return live;
}

autodiff::Reads values_to_save(const Operation& operation, autodiff::Mask wanted) {
  if (!operation.op || !wanted) return {};
  const autodiff::Reads reads = autodiff::reads(*operation.op, wanted);
  if (operation.result_count > 1 && reads.results) return {.arguments = ~autodiff::Mask{0}};
  return reads;
}

void locate(Error& error, Symbol kind, const ir::Origin& origin) {
  error.locate(kind.unqualified(), origin.place());
}

}  // namespace rl::lazy
