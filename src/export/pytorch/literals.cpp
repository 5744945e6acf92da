#include "export/pytorch/literals.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <map>

#include "base/convert.h"
#include "base/dict.h"
#include "base/error.h"
#include "export/pytorch/names.h"

namespace rl::pytorch {
namespace {

constexpr size_t kMaxLiteralDepth = 64;
constexpr int64_t kMostElements = 4096;

ExprPtr float_literal(double value) {
  if (std::isnan(value)) return literal("math.nan");
  if (std::isinf(value)) return literal(value < 0 ? "-math.inf" : "math.inf");
  std::string digits = text("{}", value);
  std::erase(digits, '+');
  return literal(digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits);
}

ExprPtr nested_literal(const Value& value, SpellOther other, size_t depth) {
  if (depth > kMaxLiteralDepth) fail("a value nests more than {} deep, or holds itself", kMaxLiteralDepth);
  Exprs items;
  const auto add = [&](const Value& item) { items.push_back(nested_literal(item, other, depth + 1)); };
  switch (value.kind()) {
    case Value::Kind::None: return literal("None");
    case Value::Kind::Bool: return literal(value.to_bool() ? "True" : "False");
    case Value::Kind::Int: return literal(std::to_string(value.to_int()));
    case Value::Kind::Float: return float_literal(value.to_float());
    case Value::Kind::String: return literal(in_quotes(value.string()));
    case Value::Kind::Device: return call("torch.device", {literal(in_quotes(value.device_name()))});
    case Value::Kind::Complex:
      return call("complex",
                  {float_literal(value.to_complex().real), float_literal(value.to_complex().imag)});
    case Value::Kind::List:
    case Value::Kind::Tuple:
      std::ranges::for_each(value.items(), add);
      return value.is_list() ? list_of(std::move(items)) : tuple_of(std::move(items));
    case Value::Kind::Dict:
      for (const auto& [key, item] : value.dict().entries()) {
        add(key);
        add(item);
      }
      return dict_of(items);
    default: return other(value);
  }
}

// `tensor` has the widest dtype of its category.
Value element_at(const Tensor& tensor, int64_t offset) {
  switch (category(tensor.dtype())) {
    case Category::Bool: return tensor.data<bool>()[offset];
    case Category::Integer: return tensor.data<int64_t>()[offset];
    case Category::Floating: return tensor.data<double>()[offset];
    default: break;
  }
  const std::complex<double> number = tensor.data<std::complex<double>>()[offset];
  return Complex{number.real(), number.imag()};
}

Value nested_elements(const Tensor& tensor, int64_t axis, int64_t offset) {
  if (axis == tensor.rank()) return element_at(tensor, offset);
  Values items;
  for (int64_t i = 0; i < tensor.size(axis); ++i) {
    items.push_back(nested_elements(tensor, axis + 1, offset + i * tensor.stride(axis)));
  }
  return Value::list(std::move(items));
}

bool is_permuted(const Tensor& tensor) {
  if (tensor.is_contiguous() || tensor.numel() == 0) return false;
  std::multimap<int64_t, int64_t> by_stride;
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.size(axis) > 1) by_stride.emplace(tensor.stride(axis), tensor.size(axis));
  }
  int64_t covered = 1;
  for (const auto& [stride, size] : by_stride) {
    if (stride != covered) return false;
    covered *= size;
  }
  return true;
}

ExprPtr generic_annotation(const char* name, const ir::Types& elements) {
  Exprs parts;
  for (const ir::TypePtr& element : elements) parts.push_back(annotation_of(*element));
  if (std::ranges::count(parts, nullptr)) return nullptr;
  if (!name) {
    std::ranges::stable_partition(parts, [](const ExprPtr& part) { return part->text != "None"; });
    for (size_t i = 1; i < parts.size(); ++i) parts[0] = binary(parts[0], "|", parts[i]);
    return parts[0];
  }
  return subscript(global(name), parts.empty() ? Exprs{tuple_of({})} : parts);
}

}  // namespace

ExprPtr literal_of(const Value& value, SpellOther other) { return nested_literal(value, other, 0); }

ExprPtr literal_of(const Value& value) {
  return literal_of(
      value, [](const Value& other) -> ExprPtr { fail("expected plain data, found a {}", other.kind()); });
}

ExprPtr dtype_literal(int64_t code) { return literal("torch." + to_string(dtype_from_code(code))); }

ExprPtr tensor_literal(const Tensor& tensor) {
  constexpr DType kWidest[] = {DType::Bool, DType::Int64, DType::Float64, DType::Complex128};
  constexpr const char* kInferred[] = {"torch.bool", "torch.int64", "torch.float32", "torch.complex64"};
  if (tensor.numel() == 0) return blank_like(tensor);
  if (tensor.numel() > kMostElements) {
    fail("a constant of {} elements is outside any module; at most {} can be written out", tensor.numel(),
         kMostElements);
  }
  const auto kind = static_cast<size_t>(category(tensor.dtype()));
  const Tensor wide = Tensor::empty(kWidest[kind], tensor.sizes());
  copy_elements(tensor, wide);
  return call("torch.tensor",
              {with_hint(literal_of(nested_elements(wide, 0, 0)), tensor.rank() ? "" : "constant"),
               keyword("dtype", dtype_literal(static_cast<int64_t>(tensor.dtype())), kInferred[kind])});
}

ExprPtr blank_like(const Tensor& tensor) {
  const ExprPtr dtype =
      keyword("dtype", dtype_literal(static_cast<int64_t>(tensor.dtype())), "torch.float32");
  if (is_permuted(tensor)) {
    return call("torch.empty_strided", {literal_of(tensor.sizes()), literal_of(tensor.strides()), dtype});
  }
  Exprs arguments;
  for (const int64_t size : tensor.sizes()) arguments.push_back(with_hint(literal_of(size), "size"));
  if (arguments.empty()) arguments.push_back(tuple_of({}));
  arguments.push_back(dtype);
  return call("torch.zeros", std::move(arguments));
}

ExprPtr annotation_of(const ir::Type& type) {
  using Kind = ir::Type::Kind;
  switch (type.kind()) {
    case Kind::None: return literal("None");
    case Kind::Bool: return global("bool");
    case Kind::Int: return global("int");
    case Kind::Float:
    case Kind::Number: return global("float");
    case Kind::Complex: return global("complex");
    case Kind::String: return global("str");
    case Kind::Device: return global("torch.device");
    case Kind::Tensor: return global("Tensor");
    case Kind::Any: return global("Any");
    case Kind::List: return generic_annotation("list", type.elements());
    case Kind::Tuple: return generic_annotation("tuple", type.elements());
    case Kind::Dict: return generic_annotation("dict", type.elements());
    case Kind::Union: return generic_annotation(nullptr, type.elements());
    default: return nullptr;
  }
}

}  // namespace rl::pytorch
