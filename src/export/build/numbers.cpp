// Functions of numbers, sizes and containers.
#include "export/build/evaluator.h"
#include "interp/interpreter.h"
#include "ops/scalars.h"

namespace rl::layers {
namespace {

bool is_settled(const Value& value) {
  bool settled = true;
  for_each_part(value, [&](const Value& part) { settled &= !part.capsule<Unsettled>(); });
  return settled;
}

// A real value of the same type, on which a function shows the type of its result.
Value sample_of(const Value& value) {
  if (const TensorStandIn* tensor = tensor_in(value)) return ops::scalar_tensor(1, tensor->spec.dtype);
  if (const auto* number = value.capsule<NumberStandIn>()) return number->hint();
  if (value.capsule<ir::SymbolicInt>()) return 1;
  return value.is_sequence() ? map_items(value, &sample_of) : value;
}

bool gives_one_number(const ops::Operator& op) {
  using Kind = ir::Type::Kind;
  const Kind kind = op.results.size() == 1 ? op.results[0].type->kind() : Kind::None;
  return kind == Kind::Bool || kind == Kind::Int || kind == Kind::Float || kind == Kind::Number;
}

// A comparison that tells the first path from one with another result.
Comparison telling_apart(const std::vector<Path>& paths) {
  const std::vector<Decision>& first = paths[0].decisions;
  size_t earliest = first.size() - 1;
  for (const Path& path : std::span(paths).subspan(1)) {
    if (identical(path.result, paths[0].result)) continue;
    const auto differs =
        std::ranges::mismatch(first, path.decisions, {}, &Decision::outcome, &Decision::outcome);
    earliest = std::min<size_t>(earliest, differs.in1 - first.begin());
  }
  return first[earliest].test;
}

}  // namespace

Value Evaluator::function(const ops::Operator& op, const Values& arguments) {
  bool writes = false;
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    if (!op.parameters[i].written) continue;
    if (!arguments[i].is_list() && !arguments[i].is_dict())
      cannot_export("the graph cannot express this write");
    before_write({arguments[i]});
    writes = true;
  }
  if (op.takes_stand_ins) return writes ? op.function(arguments) : symbolic_function(op, arguments);
  const std::optional<Value> constants = emitter.known(Value::tuple(arguments));
  if (constants && (!writes || constants->items()[0].identity() == arguments[0].identity()))
    return emitter.adopt(interp::call_operator(op, constants->items()));
  if (op.results.size() == 1 && op.results[0].type->is(ir::Type::Kind::String))
    return as_value(make_ref<Inexpressible>(refusal_here("the graph cannot hold a string that varies")));
  if (writes) cannot_export("the graph cannot do this to items that vary");
  return number_function(op, arguments);
}

Value Evaluator::symbolic_function(const ops::Operator& op, const Values& arguments) {
  const bool is_on_ints = std::ranges::all_of(arguments, ir::is_int) && gives_one_number(op);
  if (std::ranges::none_of(arguments,
                           [](const Value& each) { return each.is_dict() || ir::is_symbolic(each); }))
    return op.function(arguments);
  const Exploration exploration =
      prover.explore([&] { return op.function(arguments); }, /*may_sample=*/false);
  const std::vector<Path>& paths = exploration.paths;
  const std::optional<Value> common = paths.size() == 1 ? paths[0].result : prover.common_result(paths);
  if (common && (paths.size() == 1 || is_settled(*common))) return *common;
  if (!is_on_ints) {
    return fork(condition_for(telling_apart(paths)),
                [&](bool) { return Values{symbolic_function(op, arguments)}; })[0];
  }
  const bool is_test = paths[0].result.is_bool();
  Value result = emitter.emit_number(op, arguments, is_test ? DType::Bool : DType::Int64,
                                     emitter.is_from_data(Value::tuple(arguments)));
  if (is_test && paths.size() == 2 && paths[0].decisions.size() == 1)
    result.capsule<NumberStandIn>()->meaning = paths[paths[0].result.to_bool() ? 0 : 1].decisions[0];
  if (op.name == "prim::min" || op.name == "prim::max") {
    for (const Value& argument : arguments) {
      const Dim bound = ir::dim_of(argument);
      prover.assume({op.name == "prim::min" ? Comparison{true, bound, ir::dim_of(result)}
                                            : Comparison{true, ir::dim_of(result), bound},
                     false});
    }
  }
  return result;
}

Value Evaluator::number_function(const ops::Operator& op, const Values& arguments) {
  if (op.name == "prim::NumToTensor") {
    const Value boxed =
        emitter.stand_in(emitter.emit(op, arguments, Sketch{.dtype = number_dtype(arguments[0]).value()}),
                         Packing::Contiguous);
    if (ir::is_int(arguments[0]))
      boxed_sizes_.emplace(emitter.read(tensor_of(boxed)), ir::dim_of(arguments[0]));
    return boxed;
  }
  const Value samples = sample_of(Value::tuple(arguments));
  const std::optional<DType> dtype =
      gives_one_number(op) ? number_dtype(op.function(samples.items())) : std::nullopt;
  if (!dtype) cannot_export("the graph cannot express this operator on values that vary");
  bool reads_tensor = false;
  for_each_part(Value::tuple(arguments),
                [&](const Value& part) { reads_tensor |= tensor_in(part) != nullptr; });
  if (arguments.size() == 1 && dtype == DType::Int64) {
    if (const std::optional<Dim> size = boxed_size(arguments[0])) return ir::to_value(*size);
  }
  return emitter.emit_number(op, arguments, *dtype,
                             reads_tensor || emitter.is_from_data(Value::tuple(arguments)));
}

Value Evaluator::condition_for(const Comparison& test) {
  return call(test.is_less ? "aten::lt.int" : "aten::eq.int",
              {ir::to_value(test.left), ir::to_value(test.right)});
}

// An int, or a 0-d int64 tensor that is known to hold one.
std::optional<Dim> Evaluator::boxed_size(const Value& value) {
  if (ir::is_int(value)) return ir::dim_of(value);
  TensorStandIn* tensor = tensor_in(value);
  if (!tensor || tensor->spec.rank() != 0 || tensor->spec.dtype != DType::Int64) return std::nullopt;
  if (const std::optional<Value> constant = emitter.known(value)) return *constant->tensor().data<int64_t>();
  const auto found = boxed_sizes_.find(emitter.read(*tensor));
  return found == boxed_sizes_.end() ? std::nullopt : std::optional(found->second);
}

void Evaluator::box_result(const ops::Operator& op, const Values& arguments, const Value& result) {
  TensorStandIn& tensor = tensor_of(result);
  if (arguments.size() < 2 || tensor.spec.rank() != 0 || tensor.spec.dtype != DType::Int64) return;
  const std::optional<Dim> a = boxed_size(arguments[0]);
  const std::optional<Dim> b = boxed_size(arguments[1]);
  if (!a || !b) return;
  const Value last = arguments.back();
  const bool is_unscaled = arguments.size() == 3 && identical(last, 1);
  const bool divides = prover.decide({true, 0, *b}) == true && b->hint() != 0;
  const bool floors =
      op.name == "aten::floor_divide" ||
      (op.name == "aten::div" &&
       (identical(last, "floor") || (identical(last, "trunc") && prover.decide({true, *a, 0}) == false)));
  std::optional<Dim> size;
  if (op.name == "aten::add" && is_unscaled) size = *a + *b;
  if (op.name == "aten::sub" && is_unscaled) size = *a - *b;
  if (op.name == "aten::mul") size = *a * *b;
  if (divides && floors) size = *a / *b;
  if (divides && op.name == "aten::remainder") size = *a % *b;
  if (size) boxed_sizes_.emplace(emitter.read(tensor), *size);
}

// not, and, or.
std::optional<Value> Evaluator::logic(const ops::Operator& op, const Values& arguments) {
  if (std::ranges::any_of(arguments,
                          [](const Value& each) { return ir::kind_of(each) != Value::Kind::Bool; }))
    return std::nullopt;
  if (arguments.size() == 1) {
    if (const std::optional<bool> known = truth(arguments[0])) return !*known;
    const Value result = number_function(op, arguments);
    result.capsule<NumberStandIn>()->meaning = arguments[0].capsule<NumberStandIn>()->meaning->negated();
    return result;
  }
  const bool decisive = op.name == "aten::__or__";
  for (const size_t side : {0, 1}) {
    if (const std::optional<bool> known = truth(arguments[side]))
      return *known == decisive ? Value(decisive) : arguments[1 - side];
  }
  return std::nullopt;
}

std::optional<Value> Evaluator::range_length(const ops::Operator& /*op*/, const Values& arguments) {
  const int64_t step = ir::dim_of(arguments[2]).pin();
  if (step == 0 || step == std::numeric_limits<int64_t>::min()) return std::nullopt;
  const Dim span = ir::dim_of(arguments[step > 0 ? 1 : 0]) - ir::dim_of(arguments[step > 0 ? 0 : 1]);
  return call("prim::max.int", {ir::to_value((span - 1) / std::abs(step) + 1), 0});
}

// `is` and `is not`, where one side is None.
std::optional<Value> Evaluator::identity_test(const ops::Operator& op, const Values& arguments) {
  static const Symbol kIs("aten::__is__");
  static const Symbol kIsNot("aten::__isnot__");
  if (op.kind != kIs && op.kind != kIsNot) return std::nullopt;
  for (const Value& argument : arguments) require_expressible(argument);
  const bool with_none = arguments[0].is_none() || arguments[1].is_none();
  for (const Value& argument : arguments) {
    const auto* optional = argument.capsule<MaybeNone>();
    if (optional && !with_none) cannot_export("it compares a value that may be None");
    if (optional) return op.kind == kIsNot ? optional->is_set : call("aten::__not__", {optional->is_set});
  }
  return op.function(arguments);
}

}  // namespace rl::layers
