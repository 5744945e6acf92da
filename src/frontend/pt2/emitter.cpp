#include "frontend/pt2/emitter.h"

#include <algorithm>

#include "frontend/pt2/json.h"
#include "ir/prim.h"
#include "ir/unit.h"
#include "ops/table.h"

namespace rl::pt2 {
namespace {

using ir::Type;
using ir::TypePtr;
// For each parameter, its operand, or null for its default.
using Binding = std::vector<const Operand*>;

bool is_number(const Operand& operand) {
  const Kind kind = operand.type()->kind();
  return kind >= Kind::Bool && kind <= Kind::Number;
}

bool fits(const Operand& operand, const Type& wanted);

// `wanted` itself or, of a union, the first member that takes the operand. Null if none does.
TypePtr fitting(const Operand& operand, const TypePtr& wanted) {
  if (!wanted->is(Kind::Union)) return fits(operand, *wanted) ? wanted : nullptr;
  const auto takes = [&](const TypePtr& member) { return fits(operand, *member); };
  const auto found = std::ranges::find_if(wanted->elements(), takes);
  return found == wanted->elements().end() ? nullptr : *found;
}

bool fits(const Operand& operand, const Type& wanted) {
  if (operand.is_list) {
    const auto item_fits = [&](const Operand& item) {
      return fitting(item, wanted.elements()[0]) != nullptr;
    };
    return wanted.is(Kind::List) && std::ranges::all_of(operand.items, item_fits);
  }
  const TypePtr type = operand.type();
  if (type->is(Kind::Bool) && wanted.is(Kind::Number)) return true;
  if (type->is(Kind::Bool) && wanted.is(Kind::Int)) return true;
  if (type->is(Kind::Int) && wanted.is(Kind::Float)) return true;
  return ir::is_subtype(*type, wanted);
}

Operand repeated(const Operand& operand, const ir::Parameter& parameter) {
  const bool repeats = parameter.repeat > 0 && is_number(operand);
  return repeats ? Operand::list(Operands(parameter.repeat, operand)) : operand;
}

// Python passes a number where the overloads for two tensors want the second.
bool needs_wrapping(const Operand& operand, const ir::Parameter& parameter) {
  return is_number(operand) && !fitting(repeated(operand, parameter), parameter.type) &&
         ir::is_subtype(*Type::of(Kind::Tensor), *parameter.type);
}

std::optional<Binding> bind_arguments(const ir::Schema& schema, const std::vector<Argument>& arguments,
                                      bool by_position, bool wraps_numbers) {
  const std::vector<ir::Parameter>& parameters = schema.parameters;
  Binding binding(parameters.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto& [name, operand, is_positional] = arguments[i];
    const size_t named = std::ranges::find(parameters, name, &ir::Parameter::name) - parameters.begin();
    const size_t index = by_position && is_positional ? i : named;
    if (index >= parameters.size() || binding[index]) return std::nullopt;
    const ir::Parameter& parameter = parameters[index];
    const bool wraps = wraps_numbers && needs_wrapping(operand, parameter);
    if (!wraps && !fitting(repeated(operand, parameter), parameter.type)) return std::nullopt;
    binding[index] = &operand;
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!binding[i] && !parameters[i].default_value) return std::nullopt;
  }
  return binding;
}

struct Match {
  const ir::Schema* op = nullptr;
  Binding binding;
};

template <class Schemas>
Match find_overload(const Schemas& candidates, std::string_view overload,
                    const std::vector<Argument>& arguments) {
  for (const bool wraps_numbers : {false, true}) {
    for (const bool is_named : {true, false}) {
      for (const ir::Schema* op : candidates) {
        if ((op->overload == overload) != is_named) continue;
        if (auto binding = bind_arguments(*op, arguments, is_named, wraps_numbers)) return {op, *binding};
      }
    }
  }
  return {};
}

}  // namespace

ir::Types types_of(const Vars& vars) {
  ir::Types types;
  for (const Var* var : vars) types.push_back(var->type);
  return types;
}

TypePtr common_type(const ir::Types& types) {
  return types.empty() ? Type::of(Kind::Tensor) : Type::union_of(types);
}

Operand Operand::list(Operands items) {
  Operand result{Value()};
  result.is_list = true;
  result.items = std::move(items);
  return result;
}

TypePtr Operand::type() const {
  if (!is_list) return var ? var->type : ir::type_of(literal);
  ir::Types types;
  for (const Operand& item : items) types.push_back(item.type());
  return Type::list(common_type(types));
}

Var* Emitter::emit(const Operand& operand) {
  if (operand.is_list) return emit_list(operand.items, operand.type()->elements()[0]);
  return operand.var ? operand.var : constant(operand.literal);
}

Var* Emitter::emit_as(const Operand& operand, const TypePtr& wanted) {
  const TypePtr type = fitting(operand, wanted);
  if (!type) return emit(operand);
  if (operand.is_list) return emit_list(operand.items, type->elements()[0]);
  if (type->is(Kind::Float) && operand.type()->is(Kind::Int)) {
    return operand.var ? apply("aten::Float", {operand}) : constant(operand.literal.to_float());
  }
  if (type->is(Kind::Int) && operand.type()->is(Kind::Bool)) return apply("aten::Int", {operand});
  return emit(operand);
}

Var* Emitter::emit_list(const Operands& items, const TypePtr& element) {
  Vars vars;
  for (const Operand& item : items) vars.push_back(emit_as(item, element));
  return make(ir::prim::ListConstruct, std::move(vars), Type::list(element));
}

Var* Emitter::make(Symbol kind, Vars inputs, TypePtr type) {
  return add(kind, std::move(inputs), {std::move(type)})->output();
}

Var* Emitter::attribute(Var* object, const std::string& name) {
  const ir::ClassType* owner = object->type->class_type();
  const std::optional<size_t> slot = owner ? owner->find_field(name) : std::nullopt;
  if (!slot) malformed("it reads the attribute {}, which is not there", quote(name));
  Var* result = make(ir::prim::GetAttr, {object}, owner->fields()[*slot].type);
  result->node->attributes.push_back({ir::attr::name, Value(name)});
  return result;
}

Var* Emitter::cast(Var* var, const TypePtr& type) {
  return ir::same_type(*var->type, *type) ? var : make(ir::prim::UncheckedCast, {var}, type);
}

// The tensor has the dtype that the number would give the result, so it promotes no further.
Var* Emitter::number_as_tensor(const Operand& number, const std::vector<Argument>& arguments) {
  const auto is_tensor = [](const Argument& argument) { return argument.operand.type()->is(Kind::Tensor); };
  const auto partner = std::ranges::find_if(arguments, is_tensor);
  Var* dtype = apply("aten::result_type", {partner == arguments.end() ? number : partner->operand, number});
  return apply("aten::scalar_tensor", {number, dtype});
}

ir::Node* Emitter::add_call(Symbol kind, const ir::Schema& schema, Vars inputs) {
  inputs.resize(std::max(inputs.size(), schema.parameters.size()));
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    const ir::Parameter& parameter = schema.parameters[i];
    if (!inputs[i]) inputs[i] = constant(*parameter.default_value, parameter.type);
  }
  ir::Node* node = add(kind, std::move(inputs));
  node->schema = &schema;
  for (const ir::Parameter& result : schema.results) graph.add_output(*node, result.type);
  return node;
}

ir::Node* Emitter::call(Symbol kind, std::string_view overload, const std::vector<Argument>& arguments) {
  Match match = find_overload(ops::table().overloads(kind), overload, arguments);
  if (!match.op && fallback_) match = find_overload(fallback_->overloads(kind), overload, arguments);
  const auto& [op, binding] = match;
  if (!op) return nullptr;
  Vars inputs(binding.size());
  for (size_t i = 0; i < binding.size(); ++i) {
    if (!binding[i]) continue;
    const ir::Parameter& parameter = op->parameters[i];
    inputs[i] = needs_wrapping(*binding[i], parameter)
                    ? number_as_tensor(*binding[i], arguments)
                    : emit_as(repeated(*binding[i], parameter), parameter.type);
  }
  return add_call(kind, *op, std::move(inputs));
}

Var* Emitter::apply(std::string_view kind, const Operands& operands) {
  Vars inputs;
  for (const Operand& operand : operands) inputs.push_back(emit(operand));
  const auto takes_inputs = [&](const ops::Operator* op) {
    for (size_t i = 0; i < op->parameters.size(); ++i) {
      const Type& wanted = *op->parameters[i].type;
      if (i >= inputs.size()) return op->parameters[i].default_value.has_value();
      const Type& given = *inputs[i]->type;
      if (!ir::is_subtype(given, wanted) && !(given.is(Kind::Bool) && wanted.is(Kind::Number))) return false;
    }
    return inputs.size() == op->parameters.size() || op->variadic;
  };
  const auto overloads = ops::table().overloads(Symbol(kind));
  const auto found = std::ranges::find_if(overloads, takes_inputs);
  if (found == overloads.end()) {
    fail("the exported program needs {}({}), which is not supported", kind,
         join(inputs, ", ", [](const Var* input) { return to_string(*input->type); }));
  }
  const ir::Node* node = add_call((*found)->kind, **found, std::move(inputs));
  return node->outputs.empty() ? nullptr : node->outputs[0];
}

void Emitter::require(Var* condition, Operands message) {
  message.insert(message.begin(), condition);
  apply("relight::__require", message);
}

void Emitter::fill_block(ir::Block& inner, FunctionRef<Vars()> fill) {
  ir::Block* outer = std::exchange(block, &inner);
  inner.outputs = fill();
  block = outer;
}

Vars Emitter::branch(Var* condition, FunctionRef<Vars()> if_true, FunctionRef<Vars()> if_false) {
  ir::Node& node = *add(ir::prim::If, {condition});
  node.blocks = {graph.new_block(), graph.new_block()};
  fill_block(*node.blocks[0], if_true);
  fill_block(*node.blocks[1], if_false);
  const Vars& first = node.blocks[0]->outputs;
  const Vars& second = node.blocks[1]->outputs;
  if (first.size() != second.size())
    malformed("branches have {} and {} results", first.size(), second.size());
  for (size_t i = 0; i < first.size(); ++i) {
    graph.add_output(node, Type::union_of({first[i]->type, second[i]->type}));
  }
  return node.outputs;
}

}  // namespace rl::pt2
