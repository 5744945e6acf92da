#include "lazy/dataflow.h"

#include "autodiff/tape.h"
#include "base/convert.h"
#include "lazy/sync.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::lazy {
namespace {

using ir::TensorSpec;

// A chain is freed and taken again by recursion.
constexpr size_t kMaxViewDepth = 256;

const Symbol kFullLike{"aten::full_like"};
const Symbol kUnfold{"aten::unfold"};

Value value_of(const TensorSpec& spec, Holder holder) {
  return Value(Ref<Capsule>(make_ref<Array>(spec, std::move(holder))));
}

Value borrowed(const Holder& holder) { return make_array(Holder::borrowing(*holder)); }

TensorSpec from_first_element(const Tensor& tensor) {
  TensorSpec spec(tensor);
  spec.offset = 0;
  return spec;
}

Tensor snapshot_of(const Tensor& tensor) {
  if (tensor.storage().is_foreign()) return converted(tensor, tensor.dtype());
  return tensor.with_storage(tensor.storage().snapshot());
}

size_t site_of(const ir::Origin& origin, Symbol kind) {
  return reinterpret_cast<size_t>(origin.range.source.get()) + origin.range.begin + kind.hash();
}

// Only a broadcast or a sliding window can show an element twice.
bool may_repeat_elements(const Array& array) {
  for (const ViewStep* step = array.view.get(); step; step = step->earlier.get()) {
    if (step->op->kind == kUnfold && step->arguments[2].to_int() > step->arguments[3].to_int()) return true;
  }
  for (int64_t axis = 0; axis < array.spec.rank(); ++axis) {
    if (array.spec.size(axis) > 1 && array.spec.stride(axis) == 0) return true;
  }
  return false;
}

bool is_detached(const Array& array) {
  for (const ViewStep* step = array.view.get(); step; step = step->earlier.get()) {
    if (autodiff::differentiable_arguments(*step->op) == 0) return true;
  }
  return false;
}

}  // namespace

Value Dataflow::enter(const Value& value) const {
  return map_leaves(value, [](const Value& leaf) {
    const auto* array = leaf.capsule<Array>();
    return array ? value_of(array->spec, array->holder) : leaf;
  });
}

// With a variable of its own, an array has a gradient of its own, and no old node becomes forward-live again.
Value Dataflow::publish(const Value& value) {
  return map_leaves(value, [&](const Value& leaf) {
    if (!is_tensor_like(leaf)) return leaf;
    const Holder& holder = read(leaf);
    const bool is_new = holder->id >= first_id_ && !holder->is_published && holder.graph();
    const auto* array = leaf.capsule<Array>();
    const bool is_ready =
        is_new && array && !array->contents && leaf.is_sole_owner() && array->spec.is_contiguous();
    Value result = is_ready ? leaf : make_array(is_new ? holder : aliased(holder));
    array_of(result).holder->is_published = true;
    return result;
  });
}

Holder Dataflow::aliased(const Holder& holder) {
  static const ops::Operator& alias = ops::table().get("aten::alias");
  return emit(alias, {borrowed(holder)}, holder->dtype, holder->sizes);
}

Holder Dataflow::leaf(const Tensor& tensor) {
  bound_backlog(graph, site_of(*origin, Symbol()));
  Tensor value = snapshot_of(tensor);
  auto operation = std::make_unique<Operation>();
  operation->origin = *origin;
  Variable& variable =
      graph.add_result(graph.add(std::move(operation)), tensor.dtype(), tensor.sizes(), std::move(value));
  graph.settle();
  return Holder::adopting(graph, variable);
}

Array& Dataflow::tracked(const Value& value) {
  if (auto* array = value.capsule<Array>()) return *array;
  return array_of(imported(value.tensor()));
}

const Value& Dataflow::imported(const Tensor& tensor) {
  constexpr const char* kShared = "another tensor of the module shares its memory";
  const char* why_unwritable = nullptr;
  for (auto [entry, end] = imports_.equal_range(&tensor.storage()); entry != end; ++entry) {
    const Import& other = entry->second;
    if (is_same_view(other.tensor, tensor)) return other.array;
    if (!may_overlap(other.tensor, tensor)) continue;
    if (other.contents->version > 0)
      fail("a call on lazy arrays cannot read a tensor after a write to another that shares its memory");
    why_unwritable = other.contents->why_unwritable = kShared;
  }
  Variable* parameter = graph.parameters.find(tensor);
  Value array =
      value_of(from_first_element(tensor), parameter ? Holder::sharing(graph, *parameter) : leaf(tensor));
  Contents& contents = contents_of(array_of(array));
  contents.why_unwritable = tensor.storage().is_writable() ? why_unwritable : "it is read-only";
  return imports_.emplace(&tensor.storage(), Import{tensor, std::move(array), Ref(&contents)})->second.array;
}

Contents& Dataflow::contents_of(Array& array) {
  if (!array.contents) array.contents = make_ref<Contents>(array.spec, array.holder);
  return *array.contents;
}

const Holder& Dataflow::read(const Value& value) {
  Array& array = tracked(value);
  if (array.holder.graph() && array.holder.graph() != &graph) fail("arrays of two graphs cannot be mixed");
  if (array.contents && array.version != array.contents->version) {
    array.holder = replayed(*array.contents, array.view.get());
    array.version = array.contents->version;
  }
  return array.holder;
}

Holder Dataflow::replayed(const Contents& contents, const ViewStep* view) {
  if (!view) return contents.holder;
  Values arguments = view->arguments;
  arguments[0] = make_array(replayed(contents, view->earlier.get()));
  const autodiff::Override mode(records_gradients,
                                hidden_writes_keep_history ? view->records_gradients : records_gradients);
  return emit(*view->op, arguments, contents.whole.dtype, view->sizes);
}

// A copy with an edge in place of each tensor.
Value Dataflow::stripped(const Value& argument, uint32_t position, Inputs& inputs) {
  if (argument.kind() < Value::Kind::Tensor || argument.is_number() || argument.is_string()) return argument;
  if (argument.is_sequence())
    return map_items(argument, [&](const Value& item) { return stripped(item, position, inputs); });
  inputs.push_back({.from = &*read(argument), .position = position});
  return Tensor();
}

Operation& Dataflow::add(const ops::Operator& op, const Values& arguments) {
  auto operation = std::make_unique<Operation>();
  Inputs inputs;
  operation->arguments.reserve(arguments.size());
  for (uint32_t position = 0; position < arguments.size(); ++position)
    operation->arguments.push_back(stripped(arguments[position], position, inputs));
  bound_backlog(graph, site_of(*origin, op.kind));
  operation->edges.assign(inputs.begin(), inputs.end());
  operation->op = &op;
  operation->kind = op.kind;
  operation->origin = *origin;
  operation->is_stop_grad = !records_gradients || autodiff::differentiable_arguments(op) == 0;
  return graph.add(std::move(operation));
}

Holder Dataflow::emit(const ops::Operator& op, const Values& arguments, DType dtype, const Sizes& sizes) {
  element_count(sizes);
  Variable& variable = graph.add_result(add(op, arguments), dtype, sizes);
  graph.settle();
  return Holder::adopting(graph, variable);
}

bool Dataflow::may_need_gradient(const Values& arguments) {
  const auto is_live = [&](const Value& leaf) { return is_tensor_like(leaf) && read(leaf)->gives_forward; };
  return records_gradients &&
         std::ranges::any_of(arguments, [&](const Value& each) { return any_leaf(each, is_live); });
}

Value Dataflow::kernel(const ops::Operator& op, const Values& arguments) {
  const ops::Specs specs = op.rule(arguments);
  if (op.kind == kFullLike) {
    // It has no use for its argument's elements.
    static const ops::Operator& full = ops::table().get("aten::full");
    const Sizes sizes = ir::hints(specs[0].sizes);
    return value_of(specs[0],
                    emit(full, {sizes, arguments[1], specs[0].dtype, {}, {}, {}}, specs[0].dtype, sizes));
  }
  if (specs.size() == 1)
    return value_of(specs[0], emit(op, arguments, specs[0].dtype, ir::hints(specs[0].sizes)));
  for (const TensorSpec& spec : specs) element_count(ir::hints(spec.sizes));
  Values results;
  if (specs.empty()) return Value::tuple({});
  Operation& operation = add(op, arguments);
  for (const TensorSpec& spec : specs) {
    Variable& variable = graph.add_result(operation, spec.dtype, ir::hints(spec.sizes));
    results.push_back(value_of(spec, Holder::adopting(graph, variable)));
  }
  graph.settle();
  return Value::tuple(std::move(results));
}

Values Dataflow::add_finished(const ops::Operator& op, const Values& arguments,
                              std::span<const Tensor> results) {
  // Without a rule only the edges matter, and the operator may belong to a model that goes before the node.
  const bool has_rule = results.size() == 1 && autodiff::has_rule(op);
  Values tensors;
  for (const Value& argument : arguments) {
    any_leaf(argument, [&](const Value& leaf) {
      if (is_tensor_like(leaf)) tensors.push_back(leaf);
      return false;
    });
  }
  std::vector<Tensor> values;
  for (const Tensor& result : results) values.push_back(snapshot_of(result));
  Operation& operation = add(op, has_rule ? arguments : Values{Value::list(std::move(tensors))});
  if (!has_rule) operation.op = nullptr;
  Values arrays;
  for (const Tensor& value : values) {
    Variable& variable = graph.add_result(operation, value.dtype(), value.sizes(), value);
    arrays.push_back(value_of(from_first_element(results[arrays.size()]), Holder::adopting(graph, variable)));
  }
  graph.finish(operation);
  graph.settle();
  return arrays;
}

// A tensor that has another owner is the module's, and a write must reach it.
Value Dataflow::adopt(const Value& value) {
  const auto is_new = [](const Value& leaf) { return leaf.is_tensor() && leaf.tensor().is_sole_owner(); };
  if (!any_leaf(value, is_new)) return value;
  return map_leaves(value, [&](const Value& each) {
    return is_new(each) ? value_of(from_first_element(each.tensor()), leaf(each.tensor())) : each;
  });
}

Value Dataflow::view(const ops::Operator& op, const Values& arguments) {
  Array& parent = tracked(arguments[0]);
  const auto step = make_ref<ViewStep>();
  step->arguments = arguments;
  step->arguments[0] = Value(Ref<Capsule>(&parent));
  const TensorSpec spec = op.view(step->arguments);
  step->op = &op;
  step->records_gradients = records_gradients;
  step->sizes = ir::hints(spec.sizes);
  const auto result = make_ref<Array>(spec, emit(op, step->arguments, spec.dtype, step->sizes));
  step->arguments[0] = {};
  for (Value& argument : step->arguments)
    argument = map_leaves(argument, std::identity());  // a list may change
  Contents& contents = contents_of(parent);
  result->contents = parent.contents;
  result->version = contents.version;
  step->earlier = parent.view;
  step->depth = parent.view ? parent.view->depth + 1 : 0;
  if (step->depth < kMaxViewDepth) {
    result->view = step;
  } else {
    contents.why_unwritable = "too many views have been taken of it, one of another";
  }
  return Value(Ref<Capsule>(result));
}

void Dataflow::write(const Value& target_value, const Value& source) {
  static const ops::Operator& materialize = ops::table().get("relight::materialize");
  Array& target = tracked(target_value);
  const TensorSpec& spec = target.spec;
  ops::check_broadcasts_to(ir::spec_of(source).sizes, spec.sizes);
  if (spec.numel() == 0) return;
  Contents& contents = contents_of(target);
  if (contents.why_unwritable)
    fail("a lazy array cannot be written to in place here: {}", contents.why_unwritable);
  if (may_repeat_elements(target)) {
    fail("cannot write to a tensor whose elements share memory (shape {}, strides {}); clone it first",
         spec.sizes, spec.strides);
  }
  const Sizes sizes = ir::hints(spec.sizes);
  Holder value = read(source);
  if (value->dtype != spec.dtype || value->sizes != sizes) {
    value = emit(materialize, {borrowed(value), sizes, spec.dtype}, spec.dtype, sizes);
  } else if (!records_gradients) {
    value = aliased(value);
  }
  const bool keeps_history = hidden_writes_keep_history &&
                             (records_gradients ? is_detached(target) : contents.holder->gives_forward);
  Holder whole = overwritten(target, value);
  contents.holder = keeps_history ? with_history(whole, contents.holder) : std::move(whole);
  ++contents.version;
  if (keeps_history && !records_gradients) return;  // the next read takes the view again
  target.holder = std::move(value);
  target.version = contents.version;
}

Holder Dataflow::with_history(const Holder& value, const Holder& earlier) {
  static const ops::Operator& as_rewritten = ops::table().get("relight::as_rewritten");
  static const ops::Operator& detach = ops::table().get("aten::detach");
  const autodiff::Override mode(records_gradients, true);
  const Holder elements = emit(detach, {borrowed(value)}, value->dtype, value->sizes);
  return emit(as_rewritten, {borrowed(elements), borrowed(earlier)}, value->dtype, value->sizes);
}

// The contents of the target's memory once the target holds `value`.
Holder Dataflow::overwritten(const Array& target, const Holder& value) {
  static const ops::Operator& write_view = ops::table().get("relight::write_view");
  static const ops::Operator& reshape = ops::table().get("aten::view");
  const TensorSpec& part = target.spec;
  const TensorSpec& whole = target.contents->whole;
  const Sizes sizes = ir::hints(whole.sizes);
  if (ir::same_geometry(part, whole)) return value;
  if (part.numel() == whole.numel() && part.is_contiguous() && whole.is_contiguous())
    return emit(reshape, {borrowed(value), sizes}, whole.dtype, sizes);
  if (!whole.is_dense())
    fail("a call on lazy arrays cannot write to a part of a tensor whose strides leave gaps");
  const Values arguments = {borrowed(target.contents->holder), borrowed(value),
                            ir::hints(whole.strides),          ir::hints(part.sizes),
                            ir::hints(part.strides),           part.offset.hint()};
  return emit(write_view, arguments, whole.dtype, sizes);
}

void Dataflow::become(const Value& target_value, const Value& source_value) {
  Array& target = tracked(target_value);
  Array& source = tracked(source_value);
  contents_of(source);
  target.spec = source.spec;
  target.holder = source.holder;
  target.contents = source.contents;
  target.view = source.view;
  target.version = source.version;
}

}  // namespace rl::lazy
