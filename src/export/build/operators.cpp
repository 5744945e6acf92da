// Sends each operator its way, and handles composites and kernels.
#include "export/build/evaluator.h"
#include "interp/composites.h"

namespace rl::layers {
namespace {

using OperatorForm = ops::Operator::Form;
using TypeKind = ir::Type::Kind;

// An operator does not look into what it takes as a `t` or an Any.
bool is_generic(const ir::Type& type) {
  return type.is(TypeKind::Variable) || type.is(TypeKind::Any) ||
         std::ranges::any_of(type.elements(), [](const ir::TypePtr& part) { return is_generic(*part); });
}

Value replaced(const Value& value, const Value& part, const Value& by) {
  if (value.identity() == part.identity()) return by;
  bool holds_it = false;
  if (value.is_list())
    for_each_part(value, [&](const Value& each) { holds_it |= each.identity() == part.identity(); });
  return holds_it ? map_items(value, [&](const Value& item) { return replaced(item, part, by); }) : value;
}

Value encoded(const ops::Specs& specs) {
  Values all;
  for (const ir::TensorSpec& spec : specs)
    all.push_back(Value::tuple({to_string(spec.dtype), spec.dtype, ir::to_value(spec.sizes)}));
  return Value::tuple(std::move(all));
}

bool is_row_major(const ir::TensorSpec& spec) {
  const TensorStandIn model(spec.dtype, spec.sizes, {});
  for (int64_t axis = 0; axis < spec.rank(); ++axis) {
    if (!spec.sizes[axis].same_as(1) && !spec.strides[axis].same_as(model.spec.strides[axis])) return false;
  }
  return true;
}

bool is_size_of_any(Dim size, const Values& arguments) {
  return std::ranges::any_of(arguments, [&](const Value& argument) {
    const TensorStandIn* tensor = tensor_in(argument);
    return tensor && std::ranges::any_of(tensor->spec.sizes, [&](Dim own) { return own.same_as(size); });
  });
}

// A flag that varies picks what an operator computes, as attention's `is_causal` does. None if there is none.
Value varying_flag(const ops::Operator& op, const Values& arguments) {
  if (op.form == OperatorForm::Function || arguments.empty() || !tensor_in(arguments[0])) return {};
  for (size_t i = 0; i < std::min(arguments.size(), op.parameters.size()); ++i) {
    if (op.parameters[i].type->is(TypeKind::Bool) && arguments[i].capsule<NumberStandIn>())
      return arguments[i];
  }
  return {};
}

}  // namespace

Value Evaluator::apply(const ops::Operator& op, const Values& arguments) {
  std::optional<Value> result = effect(op, arguments);
  if (!result) result = identity_test(op, arguments);
  if (!result) result = settle_arguments(op, arguments);
  if (!result) result = list_operator(op, arguments);
  if (!result)
    result = tape_ && op.form != OperatorForm::Composite ? tape_->apply(op, arguments) : run(op, arguments);
  heap.adopt(*result);
  return *result;
}

Value Evaluator::run(const ops::Operator& op, const Values& arguments) {
  if (const Special special = special_for(op.kind)) {
    if (std::optional<Value> result = (this->*special)(op, arguments)) return *result;
  }
  return op.form == OperatorForm::Composite ? expand(op, arguments) : apply_core(op, arguments);
}

// An argument that is one of two quite different things makes a branch.
std::optional<Value> Evaluator::settle_arguments(const ops::Operator& op, const Values& arguments) {
  Value unsettled;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ir::Type* type = i < op.parameters.size() ? op.parameters[i].type.get() : nullptr;
    if (type && is_generic(*type)) {
      if (i == 0 || !type->is(TypeKind::Variable)) require_expressible(arguments[i]);
      if (i == 0 && arguments[i].capsule<MaybeNone>()) unsettled = arguments[i];
      continue;
    }
    for_each_part(arguments[i], [&](const Value& part) {
      require_expressible(part);
      if (part.capsule<MaybeNone>() || (tensor_in(part) && tensor_in(part)->may_be_blank)) unsettled = part;
    });
  }
  if (unsettled.is_none()) unsettled = varying_flag(op, arguments);
  if (unsettled.is_none()) return std::nullopt;
  const auto apply_to = [&](const Value& settled, bool may_fail) -> Values {
    Values changed;
    for (const Value& argument : arguments) changed.push_back(replaced(argument, unsettled, settled));
    try {
      return {apply(op, changed)};
    } catch (const Error& error) {
      if (may_fail) throw Raised{error.what()};
      throw;
    }
  };
  if (unsettled.capsule<NumberStandIn>())
    return fork(unsettled, [&](bool flag) { return apply_to(flag, true); })[0];
  if (const auto* optional = unsettled.capsule<MaybeNone>())
    return fork(optional->is_set,
                [&](bool is_set) { return apply_to(is_set ? optional->contents : Value(), !is_set); })[0];
  const TensorStandIn& tensor = tensor_of(unsettled);
  const Value whole = make_view(nullptr, {unsettled}, sketch_of(tensor), tensor.packing);
  static const Symbol kLength("aten::len");
  if (op.kind == kLength && tensor_in(arguments[0])) return apply_to(whole, false)[0];
  return fork(condition_for({false, tensor.spec.sizes[0], 0}), [&](bool is_blank) {
    return apply_to(is_blank ? emitter.adopt(Tensor::empty(tensor.spec.dtype, {0})) : whole, is_blank);
  })[0];
}

Value Evaluator::apply_core(const ops::Operator& op, const Values& arguments) {
  if (op.is_impure) cannot_export("the graph cannot express this operator");
  if (op.form == OperatorForm::Kernel) return kernel(op, arguments);
  return op.form == OperatorForm::View ? view(op, arguments) : function(op, arguments);
}

// The parts tell the results' types. If the target keeps the whole, they are left unused.
Value Evaluator::expand(const ops::Operator& op, const Values& arguments) {
  const Junction junction(prover, heap, emitter);
  const interp::Program& program = interp::program_of(op);
  passes::Scope scope{&program.constants, /*is_operator_body=*/true};
  const int depth = operator_depth_++;
  Value result;
  try {
    result = run_block(program.body, arguments, scope)[0];
  } catch (const Raised& raised) {
    operator_depth_ = depth;
    if (depth == 0) fail("{}", raised.message);
    throw;
  }
  operator_depth_ = depth;
  return keep(op, arguments, result, junction).value_or(result);
}

std::optional<Value> Evaluator::keep(const ops::Operator& op, const Values& arguments, const Value& result,
                                     const Junction& junction) {
  const Values results = result.is_tuple() ? result.items() : Values{result};
  if (results.size() != op.results.size() || heap.has_changed(junction.start())) return std::nullopt;
  std::vector<Sketch> sketches;
  for (const Value& each : results) {
    const Form form = junction.describe(each);
    if (!tensor_in(each) || form.kind != Form::Kind::Leaf || form.may_be_blank ||
        tensor_in(each)->gradient_record ||
        heap.is_linked_to_older(tensor_in(each)->memory, junction.start())) {
      return std::nullopt;
    }
    sketches.push_back(form.sketch);
  }
  bool fits = !emitter.known(result);
  for (const Value& argument : arguments) {
    for_each_part(argument, [&](const Value& part) {
      const bool is_foreign = ir::kind_of(part) == Value::Kind::Capsule && !part.capsule<RuntimeItems>();
      fits &= !is_foreign && !part.is_tuple() && !part.is_dict() && !part.is_object();
    });
  }
  const auto outputs = fits ? emitter.offer(op, arguments, sketches) : std::nullopt;
  if (!outputs) return std::nullopt;
  Values kept;
  for (size_t i = 0; i < results.size(); ++i)
    kept.push_back(emitter.stand_in((*outputs)[i], tensor_in(results[i])->packing));
  return result.is_tuple() ? Value::tuple(std::move(kept)) : kept[0];
}

// `packing` gets that of the first result, were the arguments contiguous.
std::vector<Sketch> Evaluator::infer(const Values& arguments, FunctionRef<ops::Specs()> rule,
                                     Packing* packing) {
  std::optional<bool> is_contiguous;
  const auto run_rule = [&] {
    const ops::Specs specs = rule();
    if (!is_contiguous) is_contiguous = is_row_major(specs.at(0));
    return encoded(specs);
  };
  const Exploration exploration = prover.explore(run_rule, /*may_sample=*/true);
  const std::optional<Value> common = prover.common_result(exploration.paths);
  if (!common)
    cannot_export("the result's dtype or number of dimensions depends on a size or a number that varies");
  if (packing) *packing = *is_contiguous ? Packing::Contiguous : Packing::Scattered;
  std::vector<Sketch> sketches;
  for (const Value& spec : common->items()) {
    Sketch sketch{.dtype = dtype_from_code(spec.items()[1].to_int())};
    for (const Value& size : spec.items()[2].items()) {
      // Samples can show only that a size is handed on.
      const bool is_known = !size.capsule<Unsettled>() &&
                            (!exploration.was_sampled ||
                             (exploration.paths.size() > 1 && is_size_of_any(ir::dim_of(size), arguments)));
      sketch.sizes.push_back(is_known ? std::optional(prover.simplified(ir::dim_of(size))) : std::nullopt);
      if (!is_known) sketch.from_data = emitter.is_from_data(Value::tuple(arguments));
    }
    sketches.push_back(std::move(sketch));
  }
  return sketches;
}

Value Evaluator::kernel(const ops::Operator& op, const Values& arguments) {
  Packing packing = Packing::Unknown;
  const std::vector<Sketch> sketches = infer(arguments, [&] { return op.rule(arguments); }, &packing);
  for_each_part(Value::tuple(arguments), [&](const Value& part) {
    if (tensor_in(part) && tensor_in(part)->packing != Packing::Contiguous) packing = Packing::Unknown;
  });
  Values results;
  for (const ValueId output : emitter.emit(op, arguments, sketches))
    results.push_back(emitter.stand_in(output, results.empty() ? packing : Packing::Unknown));
  if (results.size() > 1) return Value::tuple(std::move(results));
  box_result(op, arguments, results[0]);
  return results[0];
}

}  // namespace rl::layers
