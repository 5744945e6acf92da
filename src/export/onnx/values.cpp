#include "export/onnx/values.h"

#include <algorithm>

#include "base/convert.h"
#include "base/escape.h"
#include "ops/scalar_loop.h"

namespace rl::onnx {
namespace {

using Kind = Argument::Kind;

bool is_number(const layers::Type& type) { return type.kind == layers::Type::Kind::Number; }

Term number_term(const Value& number) {
  const DType dtype = number.is_bool() ? DType::Bool : number.is_int() ? DType::Int64 : DType::Float64;
  return Term(ops::number_as_tensor(number, dtype));
}

Argument constant_argument(const Value& constant) {
  if (constant.is_complex())
    return {Kind::Number, number_term(constant.to_complex().real), number_term(constant.to_complex().imag)};
  if (constant.is_number()) return {Kind::Number, number_term(constant)};
  if (!constant.is_sequence()) return {.constant = constant};
  Argument list{Kind::List};
  for (const Value& item : constant.items()) list.items.push_back(constant_argument(item));
  return list;
}

// Runtimes differ on tensors without elements, and nothing needs computing for one.
bool is_known_empty(const layers::Type& type) {
  return !type.is_list && std::ranges::all_of(type.sizes, &layers::Size::is_constant) &&
         std::ranges::count(type.sizes, 0, &layers::Size::value) > 0;
}

Argument empty_tensor(const layers::Type& type) {
  const TermType part = part_type(type);
  const Term nothing(Tensor::empty(part.dtype, part.sizes));
  return argument_of(type, nothing, is_complex(type.dtype) ? nothing : Term());
}

Term as_declared(const Term& term, const layers::Type& type) {
  const TermType declared = part_type(type);
  if (declared.is_sequence) return term;
  RL_ASSERT(term.rank() == std::ssize(declared.sizes));
  return cast(term, declared.dtype);
}

}  // namespace

TermType part_type(const layers::Type& type) {
  if (type.is_list && is_complex(type.dtype)) fail("ONNX has no lists of complex numbers");
  if (type.is_list && is_number(type)) return {type.dtype, {kUnknown}};
  TermType part{ops::real_dtype(type.dtype), {}, type.is_list};
  for (const layers::Size& size : type.sizes)
    part.sizes.push_back(size.is_constant() ? size.value : kUnknown);
  return part;
}

TermType packed_type(const layers::Type& type) {
  TermType whole = part_type(type);
  if (is_complex(type.dtype)) whole.sizes.push_back(2);
  return whole;
}

ValueInfo packed_info(std::string name, const layers::Type& type) {
  ValueInfo info{std::move(name), ops::real_dtype(type.dtype)};
  for (const layers::Size& size : type.sizes)
    info.shape.push_back(size.is_constant()
                             ? Dimension(size.value)
                             : Dimension(size.expression == "?" ? "" : escape(size.expression)));
  if (is_complex(type.dtype)) info.shape.emplace_back(2);
  return info;
}

Tensor packed(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  const Tensor dense = converted(tensor, tensor.dtype());
  Sizes sizes = dense.sizes();
  sizes.push_back(2);
  return {Ref<Storage>(&dense.storage()), ops::real_dtype(dense.dtype()), sizes, contiguous_strides(sizes)};
}

Term packed(const Argument& argument, const layers::Type& type) {
  if (argument.kind == Kind::List) return list_of(argument.items, type);
  const Term real = as_declared(argument.term, type);
  return is_complex(type.dtype) ? to_pairs(real, as_declared(argument.imaginary, type)) : real;
}

Argument unpacked(const Term& term, const layers::Type& type) {
  if (!is_complex(type.dtype)) return argument_of(type, term);
  const Terms parts = from_pairs(term);
  return argument_of(type, parts[0], parts[1]);
}

Argument argument_of(const layers::Type& type, const Term& term, const Term& imaginary) {
  return {type.is_list ? Kind::RunTimeList : is_number(type) ? Kind::Number : Kind::Tensor, term, imaginary};
}

Argument argument_of(const layers::Operand& operand, FunctionRef<Argument(layers::ValueId)> value) {
  if (operand.is_constant()) return constant_argument(operand.constant);
  if (operand.is_value()) return value(operand.value);
  Argument list{Kind::List};
  for (const layers::Operand& item : operand.items) list.items.push_back(argument_of(item, value));
  return list;
}

Term list_of(const std::vector<Argument>& items, const layers::Type& type) {
  const TermType list = part_type(type);
  Terms terms;
  for (const Argument& item : items) terms.push_back(cast(item.term, list.dtype));
  if (!list.is_sequence) return terms.empty() ? cast(vector_of(Sizes()), list.dtype) : stack(terms, 0);
  if (terms.empty()) return node("SequenceEmpty", {}, list, {{"dtype", type_code(list.dtype)}});
  return node("SequenceConstruct", terms, list);
}

std::vector<Argument> lower(const layers::Graph& graph, const layers::Node& node, int64_t opset,
                            FunctionRef<Argument(layers::ValueId)> value) {
  std::vector<Argument> results;
  const auto is_empty = [&](layers::ValueId output) { return is_known_empty(graph.type(output)); };
  if (std::ranges::all_of(node.outputs, is_empty)) {
    for (const layers::ValueId output : node.outputs) results.push_back(empty_tensor(graph.type(output)));
    return results;
  }
  const layers::Type& first = graph.type(node.outputs[0]);
  Call call{.op = node.op,
            .result = part_type(first),
            .has_complex_result = is_complex(first.dtype),
            .opset = opset};
  for (const layers::Operand& operand : node.arguments) call.arguments.push_back(argument_of(operand, value));
  const Terms terms = lowerings().lower(call);
  size_t next = 0;
  for (const layers::ValueId output : node.outputs) {
    const layers::Type& type = graph.type(output);
    const Term real = as_declared(terms.at(next++), type);
    results.push_back(
        argument_of(type, real, is_complex(type.dtype) ? as_declared(terms.at(next++), type) : Term()));
  }
  return results;
}

}  // namespace rl::onnx
