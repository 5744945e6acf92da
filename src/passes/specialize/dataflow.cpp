#include "passes/specialize/dataflow.h"

#include "base/descent.h"
#include "base/dict.h"
#include "interp/interpreter.h"
#include "ir/prim.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::passes {
namespace {

using ir::Dim;
using ir::TensorSpec;

// A folded result stays in memory, so a large one must replace operands of about its size.
constexpr int64_t kMaxFoldedElements = int64_t{1} << 16;
// Dataflow copies a whole tensor to write a part of it. Past this, writing in place is worth a break.
constexpr int64_t kMaxUntouchedElements = int64_t{1} << 16;

const Symbol kClone{"aten::clone"};
const Symbol kView{"aten::view"};
const Symbol kNumToTensor{"prim::NumToTensor"};

bool unboxes_int(Symbol kind) {
  static const Symbol kinds[] = {Symbol("aten::Int"), Symbol("aten::IntImplicit"),
                                 Symbol("aten::ScalarImplicit"), Symbol("aten::item")};
  return std::ranges::find(kinds, kind) != std::end(kinds);
}

TracedTensor& traced(const Value& value) {
  auto* tensor = value.capsule<TracedTensor>();
  if (!tensor) throw Break();
  return *tensor;
}

bool same_dims(const ir::Shape& a, const ir::Shape& b) { return std::ranges::equal(a, b, &Dim::same_as); }

bool is_identity(const TensorSpec& view, const TensorSpec& parent) {
  return same_dims(view.sizes, parent.sizes) && same_dims(view.strides, parent.strides) &&
         view.offset.same_as(parent.offset);
}

bool overlaps_itself(const TensorSpec& spec) {
  if (spec.is_dense()) return false;
  const Sizes order = spec.memory_order();
  Dim extent = 0;
  for (size_t position = order.size(); position-- > 0;) {
    const int64_t axis = order[position];
    if (spec.sizes[axis] == 1) continue;
    if (spec.strides[axis] <= extent) return true;
    extent += (spec.sizes[axis] - 1) * spec.strides[axis];
  }
  return false;
}

bool contains(const Value& value, FunctionRef<bool(const Value&)> test) {
  const Descent descent(value);
  const auto inside = [&](const Value& item) { return contains(item, test); };
  if (value.is_sequence()) return std::ranges::any_of(value.items(), inside);
  if (value.is_dict()) return std::ranges::any_of(value.dict().entries(), inside, &Dict::Entry::second);
  return test(value);
}

int64_t elements_in(const Value& value) {
  if (!value.is_sequence()) return value.is_tensor() ? value.tensor().numel() : 0;
  const Descent descent(value);
  int64_t total = 0;
  for (const Value& item : value.items()) total += elements_in(item);
  return total;
}

std::optional<Values> constants_of(const ir::Vars& vars) {
  Values values;
  for (const ir::Var* var : vars) {
    const Value* value = ir::constant_of(var);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace

Dataflow::Dataflow(Region& region) : region_(region), builder_(*region.graph) {}

Value Dataflow::fresh(const TensorSpec& spec, ir::Var* contents, std::optional<size_t> source) {
  return Value(
      Ref<Capsule>(make_ref<TracedTensor>(spec, std::make_shared<Alias>(Alias{spec, contents, source}))));
}

Value Dataflow::input(const TensorSpec& spec, size_t source) {
  return fresh(spec, builder_.graph.add_input(builder_.graph.body(), ir::Type::tensor(spec)), source);
}

Value Dataflow::weight(const Tensor& tensor, size_t source) {
  TensorSpec spec(tensor);
  spec.offset = 0;  // views count from the source's own first element
  return fresh(spec, builder_.constant(tensor, ir::Type::tensor(spec)), source);
}

Value Dataflow::kernel(const ops::Operator& op, const Values& arguments) {
  const ops::Specs specs = op.rule(arguments);
  if (op.kind == kClone) return fresh(specs[0], operand(arguments[0]));
  ir::Vars inputs;
  for (const Value& argument : arguments) inputs.push_back(operand(argument));
  const ir::Vars outputs = emit(op, inputs, specs);
  Values results;
  for (size_t i = 0; i < specs.size(); ++i) results.push_back(fresh(specs[i], outputs[i]));
  return results.size() == 1 ? results[0] : Value::tuple(std::move(results));
}

Value Dataflow::view(const ops::Operator& op, const Values& arguments) {
  TracedTensor& parent = traced(arguments[0]);
  const auto view = make_ref<TracedTensor>(op.view(arguments), parent.alias);
  if (view->spec.dtype != parent.spec.dtype) throw Break();
  view->parent = Ref(&parent);
  view->view = &op;
  view->origin = builder_.origin;
  if (op.kind != kView) {
    for (size_t i = 1; i < arguments.size(); ++i) view->view_operands.push_back(operand(arguments[i]));
  }
  return Value(Ref<Capsule>(view));
}

ir::Var* Dataflow::read(TracedTensor& tensor) {
  if (!tensor.parent) return tensor.alias->contents;
  if (tensor.cached && tensor.cached_version == tensor.alias->version) return tensor.cached;
  const Descent descent;
  ir::Var* var = read(*tensor.parent);
  if (!is_identity(tensor.spec, tensor.parent->spec)) {
    const ir::Origin reader = std::exchange(builder_.origin, tensor.origin);
    ir::Vars inputs = tensor.view_operands;
    inputs.insert(inputs.begin(), var);
    var = tensor.view->kind == kView ? reshaped(var, tensor.spec.sizes)
                                     : emit(*tensor.view, inputs, tensor.spec)[0];
    builder_.origin = reader;
  }
  tensor.cached_version = tensor.alias->version;
  return tensor.cached = var;
}

// Not a view: the plan's layout may not allow one.
ir::Var* Dataflow::reshaped(ir::Var* var, const ir::Shape& sizes) {
  static const ops::Operator& reshape = ops::table().get("aten::reshape");
  if (var->node && var->node->schema == &reshape) var = var->node->inputs[0];
  const TensorSpec& spec = *var->type->spec();
  if (same_dims(spec.sizes, sizes)) return var;
  return emit(reshape, {var, operand(ir::to_value(sizes))}, TensorSpec(spec.dtype, sizes))[0];
}

ir::Var* Dataflow::operand(const Value& value) {
  if (auto* tensor = value.capsule<TracedTensor>()) return read(*tensor);
  if (value.is_tuple() || value.is_dict() || value.is_object() || value.is_tensor()) throw Break();
  if (!value.is_list()) return builder_.constant(value);
  if (value.items().empty()) return builder_.constant(Value::list({}), ir::Type::of(ir::Type::Kind::Unknown));
  const auto is_tensor = [](const Value& item) { return item.capsule<TracedTensor>() != nullptr; };
  if (!contains(value, is_tensor)) return builder_.constant(known(value));
  const Descent descent(value);
  ir::Vars items;
  for (const Value& item : value.items()) items.push_back(operand(item));
  if (std::optional<Values> constants = constants_of(items))
    return builder_.constant(Value::list(std::move(*constants)));
  return builder_.add(ir::prim::ListConstruct, std::move(items), {ir::type_of(value)})->output();
}

ir::Vars Dataflow::emit(const ops::Operator& op, const ir::Vars& inputs, const ops::Specs& specs) {
  if (const std::optional<Values> constants = constants_of(inputs)) {
    if (ir::Vars folded = fold(op, *constants, specs); !folded.empty()) return folded;
  }
  ir::Types types;
  for (const TensorSpec& spec : specs) types.push_back(ir::Type::tensor(spec));
  ir::Node* node = builder_.add(op.kind, inputs, types);
  node->schema = &op;
  return node->outputs;
}

// Gives nothing if the operator is better left to the plan.
ir::Vars Dataflow::fold(const ops::Operator& op, const Values& arguments, const ops::Specs& specs) {
  if (std::ranges::any_of(arguments, ir::is_symbolic)) {
    const auto is_short = [](Dim size) { return size.is_constant() && size.hint() <= int64_t{kMaxRank}; };
    if (specs.size() != 1 || specs[0].rank() > 1 || !std::ranges::all_of(specs[0].sizes, is_short)) return {};
    const auto slot = make_ref<ir::SymbolicSlot>(shapes(), derive(op, arguments));
    return {builder_.constant(Value(Ref<Capsule>(slot)), ir::Type::tensor(specs[0]))};
  }
  const int64_t limit = std::max(kMaxFoldedElements, 2 * elements_in(Value::list(arguments)));
  const auto is_large = [&](const TensorSpec& spec) { return element_count(ir::hints(spec.sizes)) > limit; };
  if (op.form != ops::Operator::Form::View && std::ranges::any_of(specs, is_large)) return {};
  const Value returned = interp::call_operator(op, arguments);
  ir::Vars outputs;
  for (size_t i = 0; i < specs.size(); ++i) {
    const Value& result = specs.size() == 1 ? returned : returned.items()[i];
    result.tensor().storage().mark_as_weight();
    outputs.push_back(builder_.constant(result, ir::Type::tensor(specs[i])));
  }
  return outputs;
}

Value Dataflow::evaluate(const ops::Operator& op, const Values& arguments) {
  const auto is_object = [](const Value& value) { return value.is_object(); };
  if (contains(Value::list(arguments), is_object)) throw Break();
  const bool aliases = std::ranges::any_of(op.parameters, &ir::Parameter::aliased);
  if (std::ranges::none_of(arguments, ir::is_symbolic)) return adopt(op.function(arguments));
  if (aliases) throw Break();
  if (unboxes_int(op.kind) && arguments[0].capsule<TracedTensor>()) {
    const auto boxed = boxed_sizes_.find(operand(arguments[0]));
    if (boxed != boxed_sizes_.end()) return ir::to_value(boxed->second);
  }
  const Values values = known(Value::list(arguments)).items();
  if (std::ranges::none_of(values, ir::is_symbolic)) return adopt(op.function(values));
  Value result = stand_in(derive(op, values));
  if (op.kind == kNumToTensor && ir::kind_of(values[0]) == Value::Kind::Int) {
    boxed_sizes_.emplace(operand(result), ir::dim_of(values[0]));
  }
  return result;
}

// A copy in which each tensor is its constant or its slot.
Value Dataflow::known(const Value& value) {
  if (value.is_sequence()) return map_items(value, [&](const Value& item) { return known(item); });
  if (value.is_dict()) throw Break();
  auto* tensor = value.capsule<TracedTensor>();
  const Value* constant = tensor ? ir::constant_of(read(*tensor)) : &value;
  if (!constant) throw Break();
  return *constant;
}

// Gives the tensors that a function made their stand-ins.
Value Dataflow::adopt(const Value& value) {
  if (!contains(value, [](const Value& item) { return item.is_tensor(); })) return value;
  if (value.is_sequence()) return map_items(value, [&](const Value& item) { return adopt(item); });
  if (!value.is_tensor() || !value.tensor().is_sole_owner() || value.tensor().offset() != 0) throw Break();
  const TensorSpec spec(value.tensor());
  if (!spec.is_dense()) throw Break();
  value.tensor().storage().mark_as_weight();
  return fresh(spec, builder_.constant(value, ir::Type::tensor(spec)));
}

size_t Dataflow::derive(const ops::Operator& op, const Values& arguments) {
  const Value example =
      ir::ShapeContext::Evaluation(shapes(), shapes().hints()).resolve(Value::list(arguments));
  const size_t slot = shapes().add_slot(interp::call_operator(op, example.items()));
  region_.derivations.push_back({&op, arguments, slot});
  return slot;
}

Value Dataflow::stand_in(size_t slot) {
  const Value hint = shapes().hints()[slot];
  if (hint.is_int()) return ir::to_value(shapes().symbol(slot));
  Value symbolic(Ref<Capsule>(make_ref<ir::SymbolicSlot>(shapes(), slot)));
  if (hint.is_float() || hint.is_string()) return symbolic;
  if (hint.is_tensor() && hint.tensor().is_contiguous() && hint.tensor().numel() <= int64_t{kMaxRank}) {
    const TensorSpec spec(hint.tensor().dtype(), ir::to_shape(hint.tensor().sizes()));
    return fresh(spec, builder_.constant(std::move(symbolic), ir::Type::tensor(spec)));
  }
  if (contains(hint, [](const Value& item) { return item.is_tensor(); })) throw Break();
  return known(shapes().pin(slot));
}

void Dataflow::write(const Value& target_value, const Value& source) {
  static const ops::Operator& materialize = ops::table().get("relight::materialize");
  TracedTensor& target = traced(target_value);
  const TensorSpec& spec = target.spec;
  const TracedTensor& given = traced(source);
  ops::check_broadcasts_to(given.spec.sizes, spec.sizes);
  if (overlaps_itself(spec)) throw Break();
  Alias& alias = *target.alias;
  if (alias.source && region_.sources[*alias.source].check == Source::Check::Weight)
    throw WeightWritten{*alias.source};

  ir::Var* value = operand(source);
  if (given.spec.dtype != spec.dtype || given.spec.sizes != spec.sizes) {
    const ir::Vars inputs = {value, operand(ir::to_value(spec.sizes)), operand(spec.dtype)};
    value = emit(materialize, inputs, TensorSpec(spec.dtype, spec.sizes))[0];
  }
  alias.contents = overwritten(target, value);
  if (alias.version++ == 0 && alias.source) written_inputs_.push_back(target.alias);
  target.cached = value;
  target.cached_version = alias.version;
}

// The contents of the target's memory once the target holds `value`.
ir::Var* Dataflow::overwritten(const TracedTensor& target, ir::Var* value) {
  static const ops::Operator& write_view = ops::table().get("relight::write_view");
  const TensorSpec& part = target.spec;
  const TensorSpec& whole = target.alias->whole;
  if (!target.parent || ir::same_geometry(part, whole)) return value;
  const bool is_small_part = whole.numel().hint() - part.numel().hint() > kMaxUntouchedElements;
  if (!whole.is_dense() || (is_small_part && !keeps_small_writes_)) throw Break();
  if (part.numel() == whole.numel() && part.is_contiguous() && whole.is_contiguous())
    return reshaped(value, whole.sizes);
  const ir::Vars inputs = {target.alias->contents,
                           value,
                           operand(ir::to_value(whole.strides)),
                           operand(ir::to_value(part.sizes)),
                           operand(ir::to_value(part.strides)),
                           operand(ir::to_value(part.offset))};
  return emit(write_view, inputs, whole)[0];
}

}  // namespace rl::passes
