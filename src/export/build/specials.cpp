// Operators that have no shape rule, or whose own way on stand-ins would assume too much.
#include "export/build/evaluator.h"

namespace rl::layers {

Evaluator::Special Evaluator::special_for(Symbol kind) {
  static const auto specials = [] {
    std::unordered_map<Symbol, Special> table;
    const auto add = [&](Special special, std::initializer_list<const char*> names) {
      for (const char* name : names) table.emplace(Symbol(name), special);
    };
    add(&Evaluator::reshape, {"aten::reshape"});
    add(&Evaluator::squeeze, {"aten::squeeze"});
    add(&Evaluator::contiguous, {"aten::contiguous", "relight::to", "relight::laid_out_like"});
    add(&Evaluator::clone, {"aten::clone"});
    add(&Evaluator::copy, {"aten::copy_", "relight::assign"});
    add(&Evaluator::change_geometry, {"aten::squeeze_", "aten::unsqueeze_", "aten::transpose_", "aten::t_"});
    add(&Evaluator::logic, {"aten::__not__", "aten::__and__", "aten::__or__"});
    add(&Evaluator::range_length, {"aten::__range_length"});
    add(&Evaluator::layout_query,
        {"aten::is_contiguous", "aten::stride", "relight::suggested_format", "relight::is_mostly_kept",
         "aten::_assert_tensor_metadata", "relight::is_unit"});
    add(&Evaluator::sized_by_data,
        {"aten::nonzero", "aten::argwhere", "relight::suppress", "aten::repeat_interleave",
         "aten::_pack_padded_sequence", "aten::_pad_packed_sequence"});
    add(&Evaluator::without_masks, {"relight::without_masks"});
    add(&Evaluator::random, {"relight::uniform_like", "relight::normal_like", "relight::random_integers",
                             "aten::uniform_", "aten::poisson", "aten::_standard_gamma"});
    add(&Evaluator::complex_view, {"aten::view_as_real", "aten::view_as_complex"});
    add(&Evaluator::to_list, {"prim::tolist"});
    return table;
  }();
  const auto found = specials.find(kind);
  return found == specials.end() ? nullptr : found->second;
}

std::optional<Value> Evaluator::effect(const ops::Operator& op, const Values& arguments) {
  if (op.form != ops::Operator::Form::Function) return std::nullopt;
  const std::string_view name = op.kind.unqualified();
  const auto message = [&](size_t index) {
    return index < arguments.size() && arguments[index].is_string() ? arguments[index].string()
                                                                    : "the model raises an error here";
  };
  if (name == "RaiseException") throw Raised{message(0)};
  if (name == "is_grad_enabled") return grad_mode_;
  if (name == "set_grad_enabled") {
    grad_mode_ = arguments[0].to_bool();
  } else if (name == "Print") {
    remarks.insert("what the model prints is left out");
  } else if (name == "__require" && !arguments[0].is_bool()) {
    check(arguments[0], true, "an argument is not as it was when the program was exported");
  } else if (name == "_assert_async" || name == "_assert_scalar") {
    const Value& subject = arguments[0];
    const char* to_bool = tensor_in(subject)                      ? "aten::Bool.Tensor"
                          : number_dtype(subject) == DType::Int64 ? "aten::Bool.int"
                                                                  : "aten::Bool.float";
    check(number_dtype(subject) == DType::Bool ? subject : call(to_bool, {subject}), true, message(1));
  } else if (name == "format" && !emitter.known(Value::tuple(arguments))) {
    return as_value(make_ref<Inexpressible>(refusal_here("the graph cannot hold a string that varies")));
  } else if (name != "warn" && name != "__require") {
    return std::nullopt;
  }
  return Value();
}

// Questions by which an operator's body picks a way. Every tensor of the graph counts as contiguous.
std::optional<Value> Evaluator::layout_query(const ops::Operator& op, const Values& arguments) {
  const std::string_view name = op.kind.unqualified();
  if (name == "is_mostly_kept") return false;
  if (name == "is_unit") return prover.proves_equal(ir::dim_of(arguments[0]), 1);
  if (name == "suggested_format") return 0;
  if (name == "_assert_tensor_metadata") return Value();
  const Packing packing = tensor_of(arguments[0]).packing;
  if (name == "is_contiguous") {
    const bool is_plain = arguments.size() == 1 || identical(arguments[1], 0);
    return is_plain && (operator_depth_ > 0 || packing != Packing::Scattered);
  }
  if (packing != Packing::Contiguous) cannot_export("the graph has no strides");
  return std::nullopt;
}

std::optional<Value> Evaluator::sized_by_data(const ops::Operator& op, const Values& arguments) {
  if (op.form != ops::Operator::Form::Function) return std::nullopt;
  const std::string_view name = op.kind.unqualified();
  const ir::TensorSpec& input = tensor_of(arguments[0]).spec;
  const Sketch vector{.dtype = DType::Int64, .sizes = {std::nullopt}, .from_data = true};
  std::vector<Sketch> sketches = {vector};
  if (name == "nonzero" || name == "argwhere") sketches[0].sizes.emplace_back(input.rank());
  if (name == "repeat_interleave") sketches[0].dtype = input.dtype;
  if (name.ends_with("_sequence")) {
    const bool packs = name == "_pack_padded_sequence";
    if (input.rank() < (packs ? 2 : 1)) fail("the input has too few dimensions");
    sketches[0].dtype = input.dtype;
    sketches[0].sizes.resize(packs ? 1 : 2);
    sketches[0].sizes.insert(sketches[0].sizes.end(), input.sizes.begin() + (packs ? 2 : 1),
                             input.sizes.end());
    sketches.push_back(vector);
  }
  Values results;
  for (const ValueId output : emitter.emit(op, arguments, sketches))
    results.push_back(emitter.stand_in(output));
  return results.size() == 1 ? results[0] : Value::tuple(std::move(results));
}

std::optional<Value> Evaluator::without_masks(const ops::Operator& /*op*/, const Values& arguments) {
  Values indices;
  for (const Value& index : arguments[1].items()) {
    const TensorStandIn* mask = tensor_in(index);
    if (!mask || (mask->spec.dtype != DType::Bool && mask->spec.dtype != DType::UInt8)) {
      indices.push_back(index);
      continue;
    }
    if (mask->spec.rank() == 0) fail("a mask must have a dimension");
    const Value places = call("aten::nonzero", {index});
    for (int64_t axis = 0; axis < mask->spec.rank(); ++axis)
      indices.push_back(call("aten::select.int", {places, 1, axis}));
  }
  return Value::list(std::move(indices));
}

std::optional<Value> Evaluator::random(const ops::Operator& op, const Values& arguments) {
  if (op.name == "aten::uniform_") {
    const Value width = call("aten::sub.float", {arguments[2], arguments[1]});
    const Value scaled = call("aten::mul.Scalar", {call("relight::uniform_like", {arguments[0]}), width});
    return copy(op, {arguments[0], call("aten::add.Scalar", {scaled, arguments[1], 1})});
  }
  emitter.graph().is_random = true;
  const Sketch sketch = tensor_in(arguments[0]) ? sketch_of(tensor_of(arguments[0]))
                                                : Sketch::tensor(DType::Int64, ops::Args(arguments).shape(2));
  return emitter.stand_in(emitter.emit(op, arguments, sketch));
}

std::optional<Value> Evaluator::complex_view(const ops::Operator& op, const Values& arguments) {
  Sketch sketch = sketch_of(tensor_of(arguments[0]));
  if (op.name == "aten::view_as_real") {
    sketch.dtype = sketch.dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
    sketch.sizes.emplace_back(2);
  } else {
    if (sketch.sizes.empty()) fail("expected pairs in the last dimension");
    sketch.dtype = promote(sketch.dtype, DType::Complex64);
    sketch.sizes.pop_back();
  }
  return maybe_shared(arguments[0], emitter.stand_in(emitter.emit(op, arguments, sketch)), Packing::Unknown);
}

std::optional<Value> Evaluator::to_list(const ops::Operator& op, const Values& arguments) {
  constexpr int64_t kLongest = 1024;
  if (emitter.known(arguments[0])) return std::nullopt;
  const TensorStandIn& tensor = tensor_of(arguments[0]);
  if (tensor.spec.rank() == 0) return call("aten::item", {arguments[0]});
  const int64_t length = tensor.spec.sizes[0].pin();
  if (length > kLongest) cannot_export("the graph cannot make a list of more than {} elements", kLongest);
  Values items;
  for (int64_t index = 0; index < length; ++index) {
    const Value row = call("aten::select.int", {arguments[0], 0, index});
    items.push_back(apply(op, {row, tensor.spec.rank() - 1, arguments[2]}));
  }
  return Value::list(std::move(items));
}

}  // namespace rl::layers
