#include "ir/contracts.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "ir/prim.h"
#include "ir/printer.h"
#include "ir/unit.h"

namespace rl::ir {
namespace {

using Kind = Type::Kind;
using VarSpan = std::span<Var* const>;

constexpr size_t kAnyCount = SIZE_MAX;

void expect_count(size_t count, size_t wanted, std::string_view what) {
  if (wanted != kAnyCount && count != wanted) fail("expected {} {}, found {}", wanted, what, count);
}

void expect_counts(const Node& node, size_t inputs, size_t outputs, size_t blocks = 0) {
  expect_count(node.inputs.size(), inputs, "inputs");
  expect_count(node.outputs.size(), outputs, "outputs");
  expect_count(node.blocks.size(), blocks, "blocks");
}

void expect_type(const Type& type, const Type& wanted, std::string_view what) {
  if (!is_subtype(type, wanted)) fail("{} is {}; expected {}", what, print_type(type), print_type(wanted));
}

void expect_kind(const Var* var, Kind kind, std::string_view what) {
  expect_type(*var->type, *Type::of(kind), what);
}

Types types_of(VarSpan vars) {
  Types types;
  for (const Var* var : vars) types.push_back(var->type);
  return types;
}

void expect_types(const Types& types, const Types& wanted, std::string_view what) {
  expect_count(types.size(), wanted.size(), text("{}s", what));
  for (size_t i = 0; i < types.size(); ++i) expect_type(*types[i], *wanted[i], text("{} {}", what, i));
}

// The parts of a list or dict type. Null for an unknown type, of which nothing can be said.
const Types* parts_of(const Var* var, Kind kind, std::string_view name) {
  if (var->type->is(Kind::Unknown)) return nullptr;
  if (!var->type->is(kind)) fail("expected a {}, found {}", name, print_type(*var->type));
  return &var->type->elements();
}

std::optional<Types> tuple_parts_of(const Var* var) {
  std::optional<Types> parts = tuple_elements(*var->type);
  if (!parts && !var->type->is(Kind::Unknown)) fail("expected a tuple, found {}", print_type(*var->type));
  return parts;
}

const ClassType* class_of(const Var* var) {
  const ClassType* type = var->type->class_type();
  if (!type && !var->type->is(Kind::Unknown)) fail("expected an object, found {}", print_type(*var->type));
  return type;
}

const Type& field_type(const Node& node) {
  const std::string& name = node.value(attr::name).string();
  const ClassType* owner = class_of(node.inputs[0]);
  if (!owner) return *Type::of(Kind::Unknown);
  const std::optional<size_t> slot = owner->find_field(name);
  if (!slot) fail("{} has no attribute '{}'", owner->short_name(), name);
  return *owner->fields()[*slot].type;
}

void check_constant(const Node& node) {
  expect_counts(node, 0, 1);
  const Value& value = node.value(attr::value);
  if (!conforms(value, *node.output()->type)) {
    fail("the value {} is no {}", print_value(value), print_type(*node.output()->type));
  }
}

void check_if(const Node& node) {
  expect_counts(node, 1, kAnyCount, 2);
  expect_kind(node.inputs[0], Kind::Bool, "the condition");
  for (const Block* block : node.blocks) {
    expect_count(block->inputs.size(), 0, "block inputs");
    expect_types(types_of(block->outputs), types_of(node.outputs), "block output");
  }
}

void check_loop(const Node& node) {
  expect_counts(node, node.outputs.size() + 2, kAnyCount, 1);
  const Block& body = *node.blocks[0];
  expect_count(body.inputs.size(), node.outputs.size() + 1, "block inputs");
  expect_count(body.outputs.size(), node.outputs.size() + 1, "block outputs");
  expect_kind(node.inputs[0], Kind::Int, "the trip limit");
  expect_kind(node.inputs[1], Kind::Bool, "the first condition");
  expect_kind(body.inputs[0], Kind::Int, "the trip number");
  expect_kind(body.outputs[0], Kind::Bool, "the next condition");
  const Types carried = types_of(VarSpan(body.inputs).subspan(1));
  expect_types(types_of(VarSpan(node.inputs).subspan(2)), carried, "initial value");
  expect_types(types_of(VarSpan(body.outputs).subspan(1)), carried, "next value");
  expect_types(carried, types_of(node.outputs), "carried value");
}

void check_call_function(const Node& node) {
  expect_counts(node, kAnyCount, 1);
  node.value(attr::name).string();
}

void check_call_method(const Node& node) {
  expect_counts(node, kAnyCount, 1);
  const std::string& name = node.value(attr::name).string();
  if (node.inputs.empty()) fail("the receiver is missing");
  const ClassType* owner = class_of(node.inputs[0]);
  if (owner && owner->flavor != ClassType::Flavor::Native && !owner->find_method(name)) {
    fail("{} has no method '{}'", owner->short_name(), name);
  }
}

void check_create_object(const Node& node) {
  expect_counts(node, 0, 1);
  class_of(node.output());
}

void check_get_attr(const Node& node) {
  expect_counts(node, 1, 1);
  expect_type(field_type(node), *node.output()->type, "the attribute");
}

void check_set_attr(const Node& node) {
  expect_counts(node, 2, 0);
  expect_type(*node.inputs[1]->type, field_type(node), "the new value");
}

void check_list_construct(const Node& node) {
  expect_counts(node, kAnyCount, 1);
  if (const Types* parts = parts_of(node.output(), Kind::List, "list")) {
    expect_types(types_of(node.inputs), Types(node.inputs.size(), (*parts)[0]), "item");
  }
}

void check_tuple_construct(const Node& node) {
  expect_counts(node, kAnyCount, 1);
  if (const std::optional<Types> parts = tuple_parts_of(node.output())) {
    expect_types(types_of(node.inputs), *parts, "item");
  }
}

void check_dict_construct(const Node& node) {
  expect_counts(node, kAnyCount, 1);
  if (node.inputs.size() % 2 != 0) fail("a key has no value");
  const Types* parts = parts_of(node.output(), Kind::Dict, "dict");
  for (size_t i = 0; parts && i < node.inputs.size(); ++i) {
    expect_type(*node.inputs[i]->type, *(*parts)[i % 2], text("input {}", i));
  }
}

void check_list_unpack(const Node& node) {
  expect_counts(node, 1, kAnyCount);
  if (const Types* parts = parts_of(node.inputs[0], Kind::List, "list")) {
    expect_types(Types(node.outputs.size(), (*parts)[0]), types_of(node.outputs), "item");
  }
}

void check_tuple_unpack(const Node& node) {
  expect_counts(node, 1, kAnyCount);
  if (const std::optional<Types> parts = tuple_parts_of(node.inputs[0])) {
    expect_types(*parts, types_of(node.outputs), "item");
  }
}

void check_is_instance(const Node& node) {
  expect_counts(node, 1, 1);
  node.type(attr::type);
  expect_kind(node.output(), Kind::Bool, "the result");
}

// As is_subtype(), but a schema's variable takes anything, and an operator reads a narrower number or
// a list of narrower items as it is.
bool fits(const Type& type, const Type& wanted) {
  if (wanted.is(Kind::Variable) || type.is(Kind::Variable) || is_subtype(type, wanted)) return true;
  if (type.is(Kind::Union)) {
    return std::ranges::all_of(type.elements(), [&](const TypePtr& member) { return fits(*member, wanted); });
  }
  if (wanted.is(Kind::Union)) {
    return std::ranges::any_of(wanted.elements(), [&](const TypePtr& member) { return fits(type, *member); });
  }
  if (wanted.is(Kind::Number)) return type.is(Kind::Bool);
  if (wanted.is(Kind::Float)) return type.is(Kind::Int);
  const auto part_fits = [](const TypePtr& part, const TypePtr& other) { return fits(*part, *other); };
  return type.kind() == wanted.kind() && !type.is(Kind::Class) &&
         std::ranges::equal(type.elements(), wanted.elements(), part_fits);
}

void check_schema(const Node& node, const Schema& schema) {
  const size_t declared = schema.parameters.size();
  expect_count(node.inputs.size(), schema.variadic ? std::max(declared, node.inputs.size()) : declared,
               "inputs");
  expect_count(node.outputs.size(), schema.results.size(), "outputs");
  for (size_t i = 0; i < declared; ++i) {
    const Parameter& parameter = schema.parameters[i];
    const TypePtr& type = node.inputs[i]->type;
    if (fits(*type, *parameter.type) || (parameter.repeat > 0 && fits(*Type::list(type), *parameter.type)))
      continue;
    fail("the argument '{}' is {}; expected {}", parameter.name, print_type(*type),
         print_type(*parameter.type));
  }
  // A pass may know more of a result than the schema does, or less.
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Type& type = *node.outputs[i]->type;
    const Type& result = *schema.results[i].type;
    if (!fits(type, result) && !fits(result, type)) {
      fail("output {} is {}; expected {}", i, print_type(type), print_type(result));
    }
  }
}

}  // namespace

void check_contract(const Node& node) {
  static const std::unordered_map<Symbol, void (*)(const Node&)> checks = {
      {prim::Constant, check_constant},
      {prim::If, check_if},
      {prim::Loop, check_loop},
      {prim::CallMethod, check_call_method},
      {prim::CallFunction, check_call_function},
      {prim::CreateObject, check_create_object},
      {prim::GetAttr, check_get_attr},
      {prim::SetAttr, check_set_attr},
      {prim::ListConstruct, check_list_construct},
      {prim::TupleConstruct, check_tuple_construct},
      {prim::DictConstruct, check_dict_construct},
      {prim::ListUnpack, check_list_unpack},
      {prim::TupleUnpack, check_tuple_unpack},
      {prim::IsInstance, check_is_instance},
      {prim::UncheckedCast, [](const Node& cast) { expect_counts(cast, 1, 1); }},
      {prim::Uninitialized, [](const Node& unread) { expect_counts(unread, 0, 1); }},
  };
  if (const auto found = checks.find(node.kind); found != checks.end()) return found->second(node);
  if (node.schema) check_schema(node, *node.schema);
}

}  // namespace rl::ir
