// Lists whose length varies, and positions that vary.
#include "export/build/evaluator.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::layers {

ValueId Evaluator::runtime_list(const Value& list) {
  if (const RuntimeItems* items = runtime_items_of(list)) return items->list;
  Junction junction(prover, heap, emitter);
  junction.blame = refusal_here("differs among the items of a list that is used at run time");
  return emitter.emit(Node::Kind::List, emitter.operands(list.items()), {junction.list_sketch(list)})[0];
}

Value Evaluator::list_item(const Value& list, const Value& index) {
  const ValueId value = runtime_list(list);
  Sketch sketch = emitter.sketch(value);
  sketch.is_list = false;
  sketch.from_data |= emitter.is_from_data(index);
  Value item = emitter.stand_in(
      emitter.emit(ops::table().get("aten::__getitem__.t"), {emitter.stand_in(value), index}, sketch));
  if (const TensorStandIn* tensor = tensor_in(item)) {
    for (const Value& each : list.items())
      heap.link(tensor->memory, tensor_in(each) ? tensor_in(each)->memory : list);
  }
  return item;
}

ValueId Evaluator::joined_lists(const Value& first, const Value& second) {
  if (first.items().empty() || second.items().empty())
    return runtime_list(first.items().empty() ? second : first);
  const Values lists = {emitter.stand_in(runtime_list(first)), emitter.stand_in(runtime_list(second))};
  Junction junction(prover, heap, emitter);
  junction.blame = refusal_here("differs among the items of a list whose length varies");
  Form form = junction.describe(lists[0]);
  junction.absorb(form, junction.describe(lists[1]));
  if (form.refusal) throw *form.refusal;
  return emitter.emit(ops::table().get("aten::add.t"), lists, form.sketch);
}

// cat, stack and tensor.
Value Evaluator::join_tensors(const ops::Operator& op, const Values& arguments) {
  Sketch sketch = emitter.sketch(runtime_list(arguments[0]));
  sketch.is_list = false;
  const int64_t rank = std::ssize(sketch.sizes);
  if (sketch.kind == Type::Kind::Number) {
    sketch.kind = Type::Kind::Tensor;
    sketch.dtype =
        ops::Args(arguments).dtype_or(1, is_floating(sketch.dtype) ? DType::Float32 : sketch.dtype);
    sketch.sizes = {std::nullopt};
  } else if (op.name == "aten::stack") {
    sketch.sizes.emplace(sketch.sizes.begin() + ops::wrap_axis(ops::Args(arguments).integer(1), rank + 1));
  } else {
    if (rank == 0) fail("0-d tensors cannot be joined");
    sketch.sizes[ops::wrap_axis(ops::Args(arguments).integer(1), rank)].reset();
  }
  return emitter.stand_in(emitter.emit(op, arguments, sketch));
}

std::optional<Value> Evaluator::list_operator(const ops::Operator& op, const Values& arguments) {
  if (arguments.empty()) return std::nullopt;
  const Value& list = arguments[0];
  const std::string_view name = op.kind.unqualified();
  const bool picks =
      list.is_sequence() && (name == "__getitem__" || name == "select" || name == "TupleIndex");
  if (picks && (runtime_items_of(list) || !emitter.known(arguments[1])))
    return list_item(list.is_list() ? list : Value::list(list.items()), arguments[1]);
  bool varies = false;
  for (size_t i = 0; i < std::min(arguments.size(), op.parameters.size()); ++i)
    varies |= runtime_items_of(arguments[i]) && !op.parameters[i].type->is(ir::Type::Kind::Variable);
  if (!varies || name.ends_with("unwrap_optional")) return std::nullopt;
  if (name == "len") {
    Value length = emitter.emit_number(ops::table().get("aten::len.t"), arguments, DType::Int64,
                                       emitter.is_from_data(list));
    prover.assume({{true, ir::dim_of(length), 0}, false});
    return length;
  }
  if (name == "cat" || name == "concat" || name == "concatenate")
    return join_tensors(ops::table().get("aten::cat"), arguments);
  if (name == "stack" || name == "tensor") return join_tensors(op, arguments);
  if ((name == "eq" || name == "ne") && op.overload == "int_list" && !runtime_items_of(arguments[1])) {
    const size_t length = arguments[1].items().size();
    return fork(call("aten::eq.int", {call("aten::len.t", {list}), length}), [&](bool fits) -> Values {
      if (!fits) return {name == "ne"};
      Values items;
      for (size_t index = 0; index < length; ++index) items.push_back(list_item(list, index));
      return {apply(op, {Value::list(std::move(items)), arguments[1]})};
    })[0];
  }
  const bool grows = name == "append" || name == "extend" || name == "add_";
  if (!list.is_list() || !(grows || name == "add" || name == "list" || name == "copy"))
    cannot_export("the graph cannot do this with a list whose length varies");
  const Value more = name == "append"       ? Value::list({arguments[1]})
                     : arguments.size() > 1 ? arguments[1]
                                            : Value::list({});
  const Value both = emitter.stand_in(joined_lists(list, more));
  const Value& holder = grows ? list : both;
  // A write to any of the tensors spoils the list.
  for (const Value& source : {list, more}) {
    for (const Value& item : source.items()) {
      if (const TensorStandIn* tensor = tensor_in(item)) heap.link(holder, tensor->memory);
    }
    if (runtime_items_of(source) && source.identity() != holder.identity()) {
      const Value bridge = as_value(make_ref<SharedMemory>(0));
      heap.link(bridge, source);
      heap.link(bridge, holder);
    }
  }
  if (!grows) return both;
  before_write({list});
  list.items() = both.items();
  return name == "extend" ? Value() : list;
}

}  // namespace rl::layers
