#include "frontend/script/emitter.h"

#include "base/dict.h"
#include "base/error.h"
#include "frontend/script/nesting.h"
#include "ir/prim.h"

namespace rl::script {

namespace prim = ir::prim;

Types types_of(const Vars& vars) {
  Types types;
  types.reserve(vars.size());
  for (const Var* var : vars) types.push_back(var->type);
  return types;
}

const ir::Node* literal_node(const Var* var, Symbol kind) {
  return var && var->name.empty() && var->node && var->node->kind == kind ? var->node : nullptr;
}

std::optional<Value> evaluate(const Var* var) {
  if (const Value* value = ir::constant_of(var)) return *value;
  const Symbol kind = var->node ? var->node->kind : Symbol();
  if (kind != prim::ListConstruct && kind != prim::TupleConstruct && kind != prim::DictConstruct &&
      kind != prim::UncheckedCast) {
    return std::nullopt;
  }
  const Nesting nesting;
  Values items;
  for (const Var* input : var->node->inputs) {
    std::optional<Value> item = evaluate(input);
    if (!item) return std::nullopt;
    items.push_back(std::move(*item));
  }
  if (kind == prim::UncheckedCast) return items[0];
  if (kind == prim::ListConstruct) return Value::list(std::move(items));
  if (kind == prim::TupleConstruct) return Value::tuple(std::move(items));
  const Ref<Dict> dict = make_ref<Dict>();
  for (size_t i = 0; i < items.size(); i += 2) dict->set(items[i], items[i + 1]);
  return Value(dict);
}

Var* Emitter::uninitialized(const TypePtr& type) { return add(prim::Uninitialized, {}, {type})->output(); }

Var* Emitter::cast(Var* value, const TypePtr& type) {
  if (ir::same_type(*value->type, *type)) return value;
  const Value* known = ir::constant_of(value);
  if (known && ir::conforms(*known, *type)) return constant(*known, type);
  return add(prim::UncheckedCast, {value}, {type})->output();
}

Var* Emitter::list(Vars items, const TypePtr& element) {
  return add(prim::ListConstruct, std::move(items), {bounded(Type::list(element))})->output();
}

Var* Emitter::dict(Vars keys_and_values, const TypePtr& type) {
  return add(prim::DictConstruct, std::move(keys_and_values), {bounded(type)})->output();
}

Var* Emitter::tuple(Vars items, TypePtr type) {
  if (!type) type = bounded(Type::tuple(types_of(items)));
  return add(prim::TupleConstruct, std::move(items), {type})->output();
}

Vars Emitter::unpack_tuple(Var* tuple) {
  const Types elements = ir::tuple_elements(*tuple->type).value();
  const ir::Node* literal = literal_node(tuple, prim::TupleConstruct);
  if (literal && tuple->type->is(TypeKind::Tuple)) return literal->inputs;
  return add(prim::TupleUnpack, {tuple}, elements)->outputs;
}

Vars Emitter::unpack(Var* sequence, size_t count) {
  const TypePtr type = sequence->type;
  if (type->is(TypeKind::Unknown)) return add(prim::TupleUnpack, {sequence}, Types(count, type))->outputs;
  if (type->is(TypeKind::List)) {
    return add(prim::ListUnpack, {sequence}, Types(count, type->elements()[0]))->outputs;
  }
  if (!ir::tuple_elements(*type)) fail("a value of type {} cannot be unpacked", *type);
  Vars items = unpack_tuple(sequence);
  if (items.size() != count) fail("expected {} values to unpack but found {}", count, items.size());
  return items;
}

Var* Emitter::tuple_item(Var* tuple, Var* index) {
  const Types elements = ir::tuple_elements(*tuple->type).value();
  const auto size = static_cast<int64_t>(elements.size());
  index = convert(index, Type::of(TypeKind::Int), "a tuple's index");
  const Value* known = ir::constant_of(index);
  if (size == 0 || (known && (known->to_int() < -size || known->to_int() >= size))) {
    fail("the index is out of range for a tuple of {}", size);
  }
  if (!known) {
    const TypePtr common = unify_all(elements);
    if (!ir::is_subtype(*common, *elements[0])) fail("the index of a {} must be a constant", *tuple->type);
    return call("prim::TupleIndex", {tuple, index}, common);
  }
  const int64_t position = (known->to_int() + size) % size;
  const ir::Node* literal = literal_node(tuple, prim::TupleConstruct);
  if (literal) return cast(literal->inputs[position], elements[position]);
  return call("prim::TupleIndex", {tuple, constant(position)}, elements[position]);
}

Var* Emitter::named(Symbol kind, std::string_view name, Vars inputs, const TypePtr& result) {
  ir::Node* node = add(kind, std::move(inputs));
  node->attributes.push_back({ir::attr::name, Value(std::string(name))});
  return result ? graph.add_output(*node, result) : nullptr;
}

void Emitter::in_block(ir::Block* inner, FunctionRef<void()> emit) {
  const Nesting nesting;
  ir::Block* outer = std::exchange(block, inner);
  emit();
  block = outer;
}

Var* Emitter::choose(Var* condition, FunctionRef<Var*()> if_true, FunctionRef<Var*()> if_false,
                     const TypePtr& hint) {
  ir::Node* node = add(prim::If, {condition});
  Vars results;
  for (const FunctionRef<Var*()> emit : {if_true, if_false}) {
    in_block(add_block(*node), [&] { results.push_back(emit()); });
  }
  TypePtr type = unify(results[0]->type, results[1]->type);
  if (!type && !hint) {
    fail("the value is {} in one branch but {} in the other", *results[0]->type, *results[1]->type);
  }
  if (!type) type = hint;
  for (size_t i = 0; i < 2; ++i) {
    in_block(node->blocks[i], [&] { block->outputs.push_back(convert(results[i], type, "a branch")); });
  }
  return graph.add_output(*node, type);
}

void Emitter::raise_unless(Var* condition, const std::string& message) {
  ir::Node* node = add(prim::If, {condition});
  add_block(*node);
  in_block(add_block(*node), [&] { call("prim::RaiseException", {constant(message)}); });
}

}  // namespace rl::script
