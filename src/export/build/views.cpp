// Views and writes become pure dataflow.
#include <numeric>

#include "export/build/evaluator.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::layers {
namespace {

const ops::Operator& named(std::string_view name) { return ops::table().get(name); }

bool has_sizes(const Sketch& sketch, const ir::Shape& sizes) {
  return std::ranges::equal(sketch.sizes, sizes,
                            [](const std::optional<Dim>& a, Dim b) { return a && a->same_as(b); });
}

// As many of the sizes as can be are constants.
Value plain_sizes(const Sketch& sketch, const Value& asked) {
  const auto is_positive = [](const std::optional<Dim>& size) {
    return size && size->is_constant() && size->hint() > 0;
  };
  const auto others = std::ranges::count_if(sketch.sizes, std::not_fn(is_positive));
  Values sizes;
  for (const std::optional<Dim>& size : sketch.sizes) {
    const bool is_constant = size && size->is_constant();
    sizes.push_back(is_constant   ? Value(size->hint())
                    : others == 1 ? Value(-1)
                                  : asked.items()[sizes.size()]);
  }
  return Value::list(std::move(sizes));
}

Value inverse_order(const Value& order) {
  const int64_t rank = std::ssize(order.items());
  Sizes inverse(rank);
  for (int64_t i = 0; i < rank; ++i) inverse[ops::wrap_axis(order.items()[i].to_int(), rank)] = i;
  return inverse;
}

bool is_plain_request(const Value& memory_format) {
  return memory_format.is_int() && memory_format.to_int() == 0;
}

}  // namespace

// The first argument is the parent. Without an operator, the view shows all of it.
Value Evaluator::make_view(const ops::Operator* op, Values arguments, const Sketch& sketch, Packing packing) {
  TensorStandIn& parent = tensor_of(arguments[0]);
  // Later changes to a list must not reach the view.
  for (Value& argument : arguments) argument = argument.is_list() ? Value::list(argument.items()) : argument;
  const ValueId value = op ? emitter.emit(*op, arguments, sketch) : emitter.read(parent);
  const auto view =
      make_ref<TensorStandIn>(sketch.dtype, shape_of(op ? emitter.sketch(value) : sketch), parent.memory);
  view->packing = packing;
  view->parent = Ref(&parent);
  parent.has_views = true;
  view->view = op;
  view->view_arguments.assign(arguments.begin() + 1, arguments.end());
  view->origin = emitter.origin;
  view->cached = {value, Cell{parent.memory}.contents().to_int()};
  heap.adopt(as_value(view));
  return as_value(view);
}

Value Evaluator::view(const ops::Operator& op, const Values& arguments) {
  const TensorStandIn& parent = tensor_of(arguments[0]);
  Packing packing = Packing::Unknown;
  const Sketch sketch = infer(arguments, [&] { return ops::Specs(op.view(arguments)); }, &packing)[0];
  const std::string_view name = op.kind.unqualified();
  const bool moves_axes = (name == "permute" || name == "transpose") && parent.spec.rank() > 1;
  if (!moves_axes && has_sizes(sketch, parent.spec.sizes))
    return make_view(nullptr, {arguments[0]}, sketch, parent.packing);
  if (parent.packing != Packing::Contiguous) packing = Packing::Unknown;
  if (name == "view")
    return make_view(&named("aten::reshape"), {arguments[0], plain_sizes(sketch, arguments[1])}, sketch,
                     packing);
  return make_view(&op, arguments, sketch, packing);
}

// For a result that is a view or a copy, as strides decide.
Value Evaluator::maybe_shared(const Value& tensor, Value copy, Packing packing) {
  tensor_of(copy).packing = packing;
  heap.link(tensor_of(copy).memory, tensor_of(tensor).memory);
  return copy;
}

std::optional<Value> Evaluator::reshape(const ops::Operator& /*op*/, const Values& arguments) {
  const Value result = call("aten::view", arguments);
  if (tensor_of(arguments[0]).packing == Packing::Contiguous || !tensor_of(result).view) return result;
  return maybe_shared(arguments[0], call("aten::clone", {result, 0}), Packing::Unknown);
}

std::optional<Value> Evaluator::squeeze(const ops::Operator& /*op*/, const Values& arguments) {
  const TensorStandIn& tensor = tensor_of(arguments[0]);
  const int64_t rank = tensor.spec.rank();
  Sizes asked(rank);
  std::iota(asked.begin(), asked.end(), 0);
  if (arguments.size() > 1)
    asked =
        arguments[1].is_list() ? ops::Args(arguments).integers(1) : Sizes{ops::Args(arguments).integer(1)};
  Sizes axes;
  Sketch sketch{.dtype = tensor.spec.dtype};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim size = tensor.spec.sizes[axis];
    const bool is_asked =
        std::ranges::any_of(asked, [&](int64_t each) { return ops::wrap_axis(each, rank) == axis; });
    std::optional<bool> goes = is_asked ? prover.decide({false, size, 1}) : false;
    if (!goes) {
      goes = always_seen_equal(size, 1);
      if (!goes)
        cannot_export("dimension {} has size 1 in some calls only, so the number of dimensions would vary",
                      axis);
      assume_as_seen(condition_for({false, size, 1}), *goes,
                     text("dimension {} of what is squeezed {} size 1", axis, *goes ? "has" : "never has"));
    }
    if (*goes) {
      axes.push_back(axis);
    } else {
      sketch.sizes.emplace_back(size);
    }
  }
  if (axes.empty()) return make_view(nullptr, {arguments[0]}, sketch, tensor.packing);
  return make_view(&named("aten::squeeze.dims"), {arguments[0], axes}, sketch, tensor.packing);
}

// Also relight::to with no change of dtype, and relight::laid_out_like.
std::optional<Value> Evaluator::contiguous(const ops::Operator& op, const Values& arguments) {
  TensorStandIn& tensor = tensor_of(arguments[0]);
  if (op.name == "relight::to") {
    const bool converts =
        !arguments[1].is_none() && ops::Args(arguments).integer(1) != static_cast<int64_t>(tensor.spec.dtype);
    if (converts || arguments[2].to_bool() || arguments[3].is_none()) return std::nullopt;
  }
  const bool is_plain = is_plain_request(arguments.back());
  if (is_plain && tensor.packing == Packing::Contiguous) return arguments[0];
  const Packing packing = is_plain ? Packing::Contiguous : Packing::Unknown;
  const Value copy = call("aten::clone", {arguments[0], 0});
  return is_plain && tensor.packing == Packing::Scattered ? copy : maybe_shared(arguments[0], copy, packing);
}

std::optional<Value> Evaluator::clone(const ops::Operator& /*op*/, const Values& arguments) {
  TensorStandIn& tensor = tensor_of(arguments[0]);
  const bool is_contiguous =
      is_plain_request(arguments[1]) || (arguments[1].is_none() && tensor.packing == Packing::Contiguous);
  return emitter.stand_in(emitter.read(tensor), is_contiguous ? Packing::Contiguous : Packing::Unknown);
}

// Also relight::assign, whose source has the target's shape.
std::optional<Value> Evaluator::copy(const ops::Operator& op, const Values& arguments) {
  if (!tensor_in(arguments[1]) || (tape_ && op.form == ops::Operator::Form::Composite)) return std::nullopt;
  TensorStandIn& target = tensor_of(arguments[0]);
  TensorStandIn& source = tensor_of(arguments[1]);
  const bool fits = op.name == "relight::assign" ? source.spec.rank() == target.spec.rank()
                                                 : has_sizes(sketch_of(source), target.spec.sizes);
  if (fits && source.spec.dtype == target.spec.dtype) {
    write(target, emitter.read(source));
  } else {
    const Value whole =
        call("relight::materialize", {arguments[1], ir::to_value(target.spec.sizes), target.spec.dtype});
    write(target, emitter.read(tensor_of(whole)));
  }
  return arguments[0];
}

void Evaluator::write(TensorStandIn& target, ValueId value) {
  if (!target.parent) {
    before_write({target.memory});
    target.memory.capsule<SharedMemory>()->contents = value;
    return;
  }
  write(*target.parent, target.view ? written_back(target, value) : value);
  target.cached = {value, Cell{target.memory}.contents().to_int()};
}

// What the view's parent holds once the view holds `value`.
ValueId Evaluator::written_back(TensorStandIn& view, ValueId value) {
  const auto contents = [&](const Value& tensor) { return emitter.read(tensor_of(tensor)); };
  const auto flat = [&](const Value& tensor) { return call("aten::reshape", {tensor, Sizes{-1}}); };
  const auto with_rest = [&](Values first) {
    first.insert(first.end(), view.view_arguments.begin(), view.view_arguments.end());
    return first;
  };
  const Value part = emitter.stand_in(value, Packing::Contiguous);
  const Value sizes = ir::to_value(view.parent->spec.sizes);
  const std::string_view name = view.view->kind.unqualified();
  if (name == "reshape" || name == "squeeze" || name == "unsqueeze")
    return contents(call("aten::reshape", {part, sizes}));
  if (name == "transpose") return contents(apply(*view.view, with_rest({part})));
  if (name == "permute") return contents(apply(*view.view, {part, inverse_order(view.view_arguments[0])}));
  const Value whole = emitter.stand_in(emitter.read(*view.parent), Packing::Contiguous);
  if (name == "slice" || name == "select") {
    const auto kept = emitter.offer(named(text("aten::{}_scatter", name)), with_rest({whole, part}),
                                    {sketch_of(*view.parent)});
    if (kept) return kept->front();
  }
  const Value places =
      call("aten::arange.start_step", {0, ir::to_value(view.parent->spec.numel()), 1, {}, {}, {}, {}});
  const Value chosen = apply(*view.view, with_rest({call("aten::reshape", {places, sizes})}));
  const Value written = call("relight::index_put", {flat(whole), Value::list({chosen}), part, false});
  return contents(call("aten::reshape", {written, sizes}));
}

// squeeze_, unsqueeze_, transpose_ and t_.
std::optional<Value> Evaluator::change_geometry(const ops::Operator& op, const Values& arguments) {
  if (heap.is_older(arguments[0], block_start_))
    cannot_export("it changes the shape of a tensor that outlives this block");
  TensorStandIn& tensor = tensor_of(arguments[0]);
  const auto assign = [](TensorStandIn& to, const TensorStandIn& from) {
    std::tie(to.spec, to.memory, to.packing, to.parent, to.view, to.view_arguments, to.origin, to.cached) =
        std::tie(from.spec, from.memory, from.packing, from.parent, from.view, from.view_arguments,
                 from.origin, from.cached);
  };
  if (tape_) cannot_export("it changes a tensor's shape in place while gradients are recorded");
  if (tensor.has_views) cannot_export("it changes the shape of a tensor that has views");
  const auto before = make_ref<TensorStandIn>(tensor.spec.dtype, tensor.spec.sizes, tensor.memory);
  assign(*before, tensor);
  Values pure = arguments;
  pure[0] = as_value(before);
  const std::string name = op.name.substr(0, op.name.size() - 1);
  const std::string overload = name == "aten::transpose" ? "int" : op.overload;
  const Value after = call(name + "." + overload, pure);
  assign(tensor, tensor_of(after));
  return arguments[0];
}

}  // namespace rl::layers
