#include "export/build/emitter.h"

#include <bit>

#include "base/dict.h"
#include "interp/interpreter.h"
#include "ops/table.h"

namespace rl::layers {
namespace {

// A folded result goes into the file, so a large one must replace operands of about its size.
constexpr int64_t kMaxFoldedElements = int64_t{1} << 16;

Size size_of(const std::optional<Dim>& dim) {
  if (!dim) return {.expression = "?"};
  return dim->is_constant() ? Size{dim->hint()} : Size{.expression = dim->expression()};
}

std::string key_of(const Operands& operands);

std::string key_of(const Operand& operand) {
  if (operand.is_value()) return text("%{}", operand.value);
  if (!operand.is_constant()) return key_of(operand.items);
  const Value& constant = operand.constant;
  if (constant.is_int() || constant.is_bool()) return text("{}{}", constant.kind(), constant.to_int());
  if (constant.is_float()) return text("f{}", std::bit_cast<uint64_t>(constant.to_float()));
  return constant.is_none() ? "none" : "?";
}

std::string key_of(const Operands& operands) {
  return "[" + join(operands, ",", [](const Operand& operand) { return key_of(operand); }) + "]";
}

}  // namespace

ir::Shape shape_of(const Sketch& sketch) {
  ir::Shape sizes;
  for (const std::optional<Dim>& size : sketch.sizes) sizes.push_back(size.value());
  return sizes;
}

Sketch sketch_of(const TensorStandIn& tensor) { return Sketch::tensor(tensor.spec.dtype, tensor.spec.sizes); }

Emitter::Emitter(Prover& prover, Heap& heap, const Target& target)
    : prover_(prover), heap_(heap), target_(target), is_open_{true} {}

Draft Emitter::new_draft() {
  is_open_.push_back(false);
  return {{}, is_open_.size() - 1};
}

void Emitter::enter(Draft& draft) {
  is_open_[draft.number] = true;
  drafts_.push_back(&draft);
}

void Emitter::leave() {
  is_open_[drafts_.back()->number] = false;
  drafts_.pop_back();
}

void Emitter::splice(Draft& draft) {
  std::ranges::move(draft.block.nodes, std::back_inserter(drafts_.back()->block.nodes));
}

void Emitter::define(Dim symbol, ValueId value, int64_t axis) {
  prover_.for_each_symbol(symbol, [&](size_t number) { definitions_.try_emplace(number, value, axis); });
}

ValueId Emitter::add_value(Sketch sketch) {
  const auto value = static_cast<ValueId>(value_count());
  Type type{sketch.kind, sketch.dtype, {}, sketch.is_list};
  for (std::optional<Dim>& size : sketch.sizes) {
    if (size) {
      size = prover_.simplified(*size);
    } else if (!sketch.is_list) {
      define(size.emplace(prover_.new_symbol(0, sketch.from_data)), value, type.rank());
    }
    type.sizes.push_back(size_of(size));
  }
  graph_.values.push_back({.type = std::move(type)});
  sketches_.push_back(std::move(sketch));
  drafts_of_values_.push_back(drafts_.empty() ? 0 : drafts_.back()->number);
  return value;
}

ValueId Emitter::add_weight(const Tensor& tensor, const std::string& name, ValueInfo::Role role) {
  const WeightKey key(&tensor.storage(), tensor.dtype(), tensor.offset(),
                      text("{}{}", tensor.sizes(), tensor.strides()));
  if (const auto found = weights_.find(key); found != weights_.end()) return found->second;
  const ValueId value = add_value(Sketch::tensor(tensor.dtype(), ir::to_shape(tensor.sizes())));
  drafts_of_values_[value] = 0;
  ValueInfo& info = graph_.values[value];
  info.name = name;
  info.role = role;
  info.data = tensor;
  return weights_[key] = value;
}

void Emitter::add_node(Node node) {
  node.origin = origin;
  drafts_.back()->block.nodes.push_back(std::move(node));
}

Node Emitter::node_for(const ops::Operator& op, Operands arguments, const std::vector<Sketch>& results) {
  Node node{.op = &op, .arguments = std::move(arguments), .origin = origin};
  for (const Sketch& result : results) node.outputs.push_back(add_value(result));
  return node;
}

std::vector<ValueId> Emitter::emit(Node::Kind kind, Operands arguments, const std::vector<Sketch>& results) {
  std::vector<ValueId> outputs;
  for (const Sketch& result : results) outputs.push_back(add_value(result));
  add_node({.kind = kind, .arguments = std::move(arguments), .outputs = outputs});
  return outputs;
}

ValueId Emitter::emit(const ops::Operator& op, const Values& arguments, const Sketch& result) {
  return emit(op, arguments, std::vector{result})[0];
}

std::vector<ValueId> Emitter::emit(const ops::Operator& op, const Values& arguments,
                                   const std::vector<Sketch>& results) {
  if (auto folded = fold(op, arguments, results)) return *folded;
  Node node = node_for(op, operands(arguments), results);
  const std::vector<ValueId> outputs = node.outputs;
  add_node(std::move(node));
  return outputs;
}

std::optional<std::vector<ValueId>> Emitter::offer(const ops::Operator& op, const Values& arguments,
                                                   const std::vector<Sketch>& results) {
  Node node = node_for(op, operands(arguments), results);
  if (!target_.keeps || !target_.keeps(graph_, node)) return std::nullopt;
  const std::vector<ValueId> outputs = node.outputs;
  add_node(std::move(node));
  return outputs;
}

// What is learnt keeps its name in the state dict, so nothing is folded into it.
std::optional<std::vector<ValueId>> Emitter::fold(const ops::Operator& op, const Values& arguments,
                                                  const std::vector<Sketch>& results) {
  if (op.is_impure) return std::nullopt;
  const Value all = Value::list(arguments);
  const std::optional<Value> constants = known(all);
  if (!constants) return std::nullopt;
  bool is_learnt = false;
  int64_t limit = kMaxFoldedElements;
  for_each_part(all, [&](const Value& part) {
    if (!tensor_in(part)) return;
    const ValueInfo& info = graph_.values[read(*tensor_in(part))];
    is_learnt |= info.role != ValueInfo::Role::Constant && !is_integral(info.type.dtype);
    limit += 2 * info.data.numel();
  });
  for (const Sketch& result : results) {
    if (result.kind != Type::Kind::Tensor || result.is_list) return std::nullopt;
    const auto is_constant = [](const std::optional<Dim>& size) { return size && size->is_constant(); };
    if (!std::ranges::all_of(result.sizes, is_constant)) continue;
    if (is_learnt || element_count(ir::hints(shape_of(result))) > limit) return std::nullopt;
  }
  const Value returned = interp::call_operator(op, constants->items());
  std::vector<ValueId> outputs;
  for (size_t i = 0; i < results.size(); ++i)
    outputs.push_back(add_weight((results.size() == 1 ? returned : returned.items()[i]).tensor()));
  return outputs;
}

ValueId Emitter::shared_number(const ops::Operator& op, Operands arguments, const Sketch& sketch) {
  const std::pair key(&op, key_of(arguments));
  const auto found = numbers_.find(key);
  if (found != numbers_.end() && is_visible(found->second)) return found->second;
  Node node = node_for(op, std::move(arguments), {sketch});
  const ValueId value = node.outputs[0];
  add_node(std::move(node));
  if (key.second.find('?') == std::string::npos) numbers_[key] = value;
  return value;
}

Value Emitter::emit_number(const ops::Operator& op, const Values& arguments, DType dtype, bool from_data) {
  return stand_in(shared_number(op, operands(arguments), Sketch::number(dtype, from_data)));
}

Operand Emitter::filler(const Sketch& sketch) {
  Sketch item = sketch;
  if (sketch.is_list) return Operand::of(emit(Node::Kind::List, {}, {item})[0]);
  if (sketch.kind == Type::Kind::Number) {
    const bool is_bool = sketch.dtype == DType::Bool;
    return Operand::literal(is_bool ? Value(false) : is_floating(sketch.dtype) ? Value(0.0) : Value(0));
  }
  for (std::optional<Dim>& size : item.sizes) size = size.value_or(0);
  const Values arguments = {ir::to_value(shape_of(item)), 0, sketch.dtype, {}, {}, {}};
  return Operand::of(emit(ops::table().get("aten::full"), arguments, item));
}

Value Emitter::stand_in(ValueId value, Packing packing) {
  const Sketch& type = sketch(value);
  if (type.is_list) {
    Value list = Value::list({as_value(make_ref<RuntimeItems>(value))});
    heap_.adopt(list);
    return list;
  }
  if (type.kind == Type::Kind::Tensor) {
    const auto tensor =
        make_ref<TensorStandIn>(type.dtype, shape_of(type), as_value(make_ref<SharedMemory>(value)));
    tensor->packing = packing;
    heap_.adopt(tensor->memory);
    heap_.adopt(as_value(tensor));
    return as_value(tensor);
  }
  const auto [entry, is_new] = number_stand_ins_.try_emplace(value);
  if (!is_new) return entry->second;
  if (type.dtype == DType::Int64) {
    const Dim symbol = prover_.new_symbol(std::nullopt, type.from_data);
    define(symbol, value, -1);
    return entry->second = ir::to_value(symbol);
  }
  const bool is_bool = type.dtype == DType::Bool;
  const auto number = make_ref<NumberStandIn>(prover_.context(), is_bool ? Value(true) : Value(1.0), value);
  if (is_bool) number->meaning = Decision{{false, prover_.new_symbol(0, type.from_data), 0}, false};
  return entry->second = as_value(number);
}

Operand Emitter::arithmetic(std::string_view name, Operand left, Operand right) {
  return Operand::of(shared_number(ops::table().get(name), {std::move(left), std::move(right)},
                                   Sketch::number(DType::Int64, false)));
}

Operand Emitter::atom_operand(uint32_t number) {
  using Kind = ir::ShapeContext::Atom::Kind;
  const ir::ShapeContext::Atom atom = prover_.context().atoms()[number];
  if (atom.kind != Kind::Slot) {
    Operand left = int_operand(atom.left);
    return arithmetic(atom.kind == Kind::Product ? "aten::mul.int" : "aten::floordiv.int", std::move(left),
                      int_operand(atom.right));
  }
  const auto [value, axis] = definitions_.at(atom.slot);
  return axis < 0 ? Operand::of(value)
                  : arithmetic("aten::size.int", Operand::of(value), Operand::literal(axis));
}

Operand Emitter::int_operand(Dim dim) {
  dim = prover_.simplified(dim);
  if (dim.is_constant()) return Operand::literal(dim.hint());
  std::optional<Operand> sum;
  const ir::Polynomial::Terms terms = ir::ShapeContext::terms_of(dim);
  // Backwards, so that the constant comes last.
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    std::optional<Operand> product;
    const auto multiply = [&](const Operand& factor) {
      product = product ? arithmetic("aten::mul.int", *product, factor) : factor;
    };
    for (const uint32_t number : term->first) multiply(atom_operand(number));
    if (term->second != 1 || !product) multiply(Operand::literal(term->second));
    sum = sum ? arithmetic("aten::add.int", *sum, *product) : product;
  }
  return *sum;
}

Operand Emitter::operand(const Value& value) {
  require_expressible(value);
  if (TensorStandIn* tensor = tensor_in(value)) return Operand::of(read(*tensor));
  if (const auto* number = value.capsule<NumberStandIn>()) return Operand::of(number->value);
  if (const auto* number = value.capsule<ir::SymbolicInt>()) return int_operand(number->dim);
  if (const RuntimeItems* items = runtime_items_of(value)) return Operand::of(items->list);
  if (value.is_list()) {
    Operands items = operands(value.items());
    if (!std::ranges::all_of(items, &Operand::is_constant))
      return {.kind = Operand::Kind::List, .items = std::move(items)};
    Values constants;
    for (const Operand& item : items) constants.push_back(item.constant);
    return Operand::literal(Value::list(std::move(constants)));
  }
  if (const auto* capsule = value.capsule<Capsule>())
    cannot_export("the graph cannot hold {}", capsule->describe());
  if (value.is_tuple() || value.is_dict() || value.is_object())
    cannot_export("the graph cannot hold an operator's argument of type {}", *ir::type_of(value));
  return Operand::literal(value);
}

Operands Emitter::operands(const Values& values) {
  Operands all;
  for (const Value& value : values) all.push_back(operand(value));
  return all;
}

ValueId Emitter::read(TensorStandIn& tensor) {
  const Value& contents = tensor.memory.capsule<SharedMemory>()->contents;
  require_expressible(contents);
  const auto whole = static_cast<ValueId>(contents.to_int());
  if (!tensor.parent) return whole;
  if (tensor.cached && tensor.cached->second == whole && is_visible(tensor.cached->first))
    return tensor.cached->first;
  if (!tensor.view) return read(*tensor.parent);
  Values arguments = tensor.view_arguments;
  arguments.insert(arguments.begin(), as_value(tensor.parent));
  const ir::Origin reader = std::exchange(origin, tensor.origin);
  const ValueId value = emit(*tensor.view, arguments, sketch_of(tensor));
  origin = reader;
  tensor.cached = {value, whole};
  return value;
}

std::optional<Value> Emitter::known(const Value& value) {
  if (TensorStandIn* tensor = tensor_in(value)) {
    const ValueId contents = read(*tensor);
    const Tensor& data = graph_.values[contents].data;
    return data ? std::optional<Value>(data) : std::nullopt;
  }
  if (const auto* number = value.capsule<ir::SymbolicInt>()) {
    const Dim dim = prover_.simplified(number->dim);
    return dim.is_constant() ? std::optional<Value>(dim.hint()) : std::nullopt;
  }
  if (runtime_items_of(value) || value.capsule<MaybeNone>() || inexpressible_in(value)) return std::nullopt;
  if (!value.is_sequence()) return ir::is_symbolic(value) ? std::nullopt : std::optional(value);
  Values items;
  for (const Value& item : value.items()) {
    std::optional<Value> part = known(item);
    if (!part) return std::nullopt;
    items.push_back(std::move(*part));
  }
  // An operator may sort or otherwise change the very list that it is given.
  if (std::ranges::equal(items, value.items(), is_same_value)) return value;
  return value.is_list() ? Value::list(std::move(items)) : Value::tuple(std::move(items));
}

Value Emitter::adopt(const Value& value) {
  if (value.is_tensor()) {
    return stand_in(add_weight(value.tensor()),
                    value.tensor().is_contiguous() ? Packing::Contiguous : Packing::Scattered);
  }
  bool has_tensor = false;
  for_each_part(value, [&](const Value& part) { has_tensor |= part.is_tensor(); });
  if (!has_tensor) return value;
  if (value.is_dict()) cannot_export("the graph cannot hold a dict of tensors that an operator makes");
  return map_items(value, [&](const Value& item) { return adopt(item); });
}

// Of a tensor, it asks about the sizes.
bool Emitter::is_from_data(const Value& value) const {
  bool found = false;
  for_each_part(value, [&](const Value& part) {
    if (const TensorStandIn* tensor = tensor_in(part)) {
      for (const Dim size : tensor->spec.sizes) found |= prover_.is_from_data(size);
    } else if (const auto* whole = part.capsule<ir::SymbolicInt>()) {
      found |= prover_.is_from_data(whole->dim);
    } else if (const auto* number = part.capsule<NumberStandIn>()) {
      found |= sketch(number->value).from_data;
    } else if (const auto* items = part.capsule<RuntimeItems>()) {
      found |= sketch(items->list).from_data;
    }
  });
  return found;
}

void Emitter::list_symbols() {
  for (const auto& [symbol, place] : definitions_)
    graph_.symbols.push_back({text("s{}", symbol), place.first, std::max<int64_t>(place.second, 0)});
}

}  // namespace rl::layers
