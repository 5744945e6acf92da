// Operators on tensors: Python's syntax where it means the same, and otherwise methods and functions.
#include <limits>

#include "base/error.h"
#include "export/pytorch/literals.h"
#include "export/pytorch/operator_names.h"
#include "export/pytorch/translator.h"
#include "ir/prim.h"

namespace rl::pytorch {
namespace {

// Past this many colons a subscript is harder to read than a call.
constexpr int64_t kMostSkipped = 5;
constexpr std::string_view kTakeSizesApart =
    "expand new_empty new_ones new_zeros permute repeat reshape view ones zeros empty rand randn";
// An index from one of these is a mask or has dimensions. Python would read a 0-d one as an int, and make a
// view.
constexpr std::string_view kMakeIndices =
    "__and__ __or__ arange argsort bitwise_not cat eq flatten ge gt le lt ne nms nonzero sort stack topk unsqueeze";

bool has_only_defaults_after(const ir::Node& node, size_t count) {
  for (size_t i = count; i < node.inputs.size(); ++i) {
    if (!has_default(node.schema->parameters[i], node.inputs[i])) return false;
  }
  return true;
}

bool is_surely_no_scalar(const ir::Var* index) {
  const ir::Node* maker = without_casts(index)->node;
  return maker && is_among(maker->kind.unqualified(), kMakeIndices);
}

// The items of a list of indices, if Python's subscript would place their dimensions as the operator does.
std::optional<ir::Vars> plain_indices(const ir::Var* list) {
  const ir::Node* maker = without_casts(list)->node;
  if (!maker || maker->kind != ir::prim::ListConstruct || maker->inputs.empty()) return std::nullopt;
  bool has_started = false;
  for (const ir::Var* index : maker->inputs) {
    if (!is_tensor(without_casts(index)) && (has_started || !holds(index, {}))) return std::nullopt;
    has_started |= !holds(index, {});
  }
  return has_started ? std::optional(maker->inputs) : std::nullopt;
}

// F.interpolate takes a size or scales, and the older operators may be given both.
bool has_public_scales(const ir::Node& node) {
  if (node.schema->overload == "vec") return true;
  if (!node.schema->overload.empty()) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.schema->parameters[i].name.starts_with("scales") && !holds(node.inputs[i], Value()))
      return false;
  }
  return true;
}

}  // namespace

ExprPtr Translator::view_subscript(const ir::Node& node) {
  const Value* known = ir::constant_of(node.inputs[1]);
  const bool is_slice = node.kind.unqualified() == "slice";
  const auto bound = [&](size_t position, const Value& usual) {
    const ir::Var* var = node.inputs[position];
    return holds(var, {}) || holds(var, usual) ? nullptr
                                               : argument(node, node.schema->parameters[position], var);
  };
  const ExprPtr index = is_slice
                            ? slice(bound(2, 0), bound(3, std::numeric_limits<int64_t>::max()), bound(4, 1))
                            : operand(node, "index");
  if (is_slice && index->parts == Exprs(3) && !program_.survey.changes_metadata) return value(node.inputs[0]);
  if (!known || known->to_int() > kMostSkipped || known->to_int() < -kMostSkipped) return nullptr;
  const int64_t dim = known->to_int();
  Exprs indices = dim < 0 ? Exprs{literal("...")} : Exprs(dim, slice());
  indices.push_back(index);
  if (dim < 0) indices.insert(indices.end(), -dim - 1, slice());
  return with_role(subscript(value(node.inputs[0]), std::move(indices)), Expr::Role::View);
}

ExprPtr Translator::index_subscript(const ir::Node& node) {
  const std::optional<ir::Vars> given = plain_indices(node.inputs[1]);
  if (!given || uses(node.inputs[1]).size() != 1) return nullptr;
  Exprs indices;
  for (const ir::Var* index : *given) indices.push_back(holds(index, {}) ? slice() : value(index));
  const ExprPtr picked = with_effect(subscript(value(node.inputs[0]), std::move(indices)), Effect::Reads);
  const bool is_copy = node.kind.unqualified() != "index" || std::ranges::any_of(*given, is_surely_no_scalar);
  return is_copy || !program_.survey.writes_tensors ? picked : method_call(picked, "clone");
}

ExprPtr Translator::tensor_syntax(const ir::Node& node) {
  const std::string_view name = node.kind.unqualified();
  if (name == "slice" || name == "select") return view_subscript(node);
  if (name == "index") return index_subscript(node);
  if (name == "neg" || name == "bitwise_not") return unary(name == "neg" ? "-" : "~", value(node.inputs[0]));
  if (node.inputs.size() < 2 || !has_only_defaults_after(node, 2)) return nullptr;
  const auto other = [&] { return argument(node, node.schema->parameters[1], node.inputs[1]); };
  if (name == "rsub") return binary(other(), "-", value(node.inputs[0]));
  const std::string symbol = infix_symbol(name);
  return symbol.empty() || node.inputs[1]->type->is(TypeKind::Bool)
             ? nullptr
             : binary(value(node.inputs[0]), symbol, other());
}

ExprPtr Translator::tensor_query(const ir::Node& node) {
  static const std::map<std::string_view, std::string> renamed = {
      {"numpy_T", "T"}, {"matrix_H", "H"}, {"size", "shape"}, {"sym_size", "shape"}};
  constexpr std::string_view kProperties =
      "data device dtype is_cpu is_cuda is_meta is_mkldnn is_mps is_nested is_quantized is_sparse is_sparse_csr "
      "is_vulkan is_xla is_xpu itemsize mH mT nbytes requires_grad";
  const std::string name(node.kind.unqualified());
  const ExprPtr tensor = value(node.inputs[0]);
  if (is_among(name, "size sym_size") && node.inputs.size() == 2) {
    return subscript(attribute(tensor, "shape"), {value(node.inputs[1])});
  }
  if (renamed.contains(name)) return attribute(tensor, renamed.at(name));
  if (is_among(name, kProperties) || is_among(name, "grad is_leaf")) return attribute(tensor, name);
  if (is_among(name, "backward retain_grad"))
    return method_call(tensor, name, arguments(node, *node.schema, 1));
  if (name == "tolist") return method_call(tensor, "tolist");
  if (is_among(name, "ScalarImplicit _local_scalar_dense")) return method_call(tensor, "item");
  if (name == "is_contiguous" && node.inputs.size() == 1) return method_call(tensor, name);
  if (name == "nonzero_numpy") return method_call(tensor, "nonzero", {keyword("as_tuple", literal("True"))});
  return nullptr;
}

ExprPtr Translator::conversion(const ir::Node& node) {
  static const std::map<std::string, std::string> casts = {
      {"torch.float32", "float"}, {"torch.float64", "double"}, {"torch.float16", "half"},
      {"torch.int64", "long"},    {"torch.int32", "int"},      {"torch.bool", "bool"}};
  const auto is_given = [&](const char* key) {
    return input_named(node, key) && !holds(input_named(node, key), {});
  };
  const ExprPtr tensor = value(node.inputs[0]);
  Exprs given;
  for (const char* key : {"other", "device", "dtype"}) {
    if (is_given(key)) given.push_back(operand(node, key));
  }
  if (node.kind.unqualified() == "cuda" && own_device()) given.push_back(own_device());
  if (node.kind.unqualified() == "_to_copy") given.push_back(keyword("copy", literal("True")));
  for (const char* key : {"non_blocking", "copy", "memory_format"}) {
    if (is_given(key) && !holds(input_named(node, key), false))
      given.push_back(keyword(key, operand(node, key)));
  }
  if (given.empty()) return tensor;
  const bool is_cast =
      given.size() == 1 && given[0]->is(Expr::Kind::Literal) && casts.contains(given[0]->text);
  return is_cast ? method_call(tensor, casts.at(given[0]->text))
                 : method_call(tensor, "to", std::move(given));
}

ExprPtr Translator::convolution(const ir::Node& node) {
  const Value* strides = ir::constant_of(input_named(node, "stride"));
  const Value* is_transposed = ir::constant_of(input_named(node, "transposed"));
  // One stride may stand for any number of dimensions, unless a trace wrote it.
  const size_t least = node.kind.unqualified() == "_convolution" ? 1 : 2;
  if (!strides || !is_transposed || strides->items().size() < least || strides->items().size() > 3)
    return nullptr;
  Exprs given = {operand(node, "input"), operand(node, "weight")};
  if (!holds(input_named(node, "bias"), {})) given.push_back(operand(node, "bias"));
  for (const std::string key : {"stride", "padding", "output_padding", "dilation"}) {
    const Value usual = Value::list(Values(strides->items().size(), key.ends_with("padding") ? 0 : 1));
    const bool applies = key != "output_padding" || is_transposed->to_bool();
    if (applies && !holds(input_named(node, key), usual)) given.push_back(keyword(key, operand(node, key)));
  }
  given.push_back(keyword("groups", operand(node, "groups"), "1"));
  return call(text("F.conv{}{}d", is_transposed->to_bool() ? "_transpose" : "", strides->items().size()),
              std::move(given));
}

// Public functions whose parameters differ from their operators'.
ExprPtr Translator::reordered_function(const ir::Node& node) {
  const std::string name(node.kind.unqualified());
  const auto option = [&](const char* key, const char* parameter, const char* usual) {
    return keyword(key, operand(node, parameter), usual);
  };
  if (is_among(name, "_convolution convolution")) return convolution(node);
  if (name.starts_with("upsample_") && has_public_scales(node)) {
    const std::string mode = name.substr(9, name.size() - 11);  // upsample_MODE2d
    Exprs given = {value(node.inputs[0]), option("size", "output_size", "None")};
    if (node.schema->overload == "vec") given.push_back(option("scale_factor", "scale_factors", "None"));
    given.push_back(keyword("mode", literal_of(mode), "\"nearest\""));
    if (input_named(node, "align_corners"))
      given.push_back(option("align_corners", "align_corners", "False"));
    return call("F.interpolate", std::move(given));
  }
  if (node.schema->name == "relight::interpolate") {
    return call(
        "F.interpolate",
        {operand(node, "input"), option("size", "size", "None"), option("scale_factor", "scales", "None"),
         option("mode", "mode", "\"nearest\""), option("align_corners", "align_corners", "None"),
         option("recompute_scale_factor", "recompute", "False"), option("antialias", "antialias", "False")});
  }
  if (name == "layer_norm") return call("F.layer_norm", arguments(node, *node.schema, 0));
  if (is_among(name, "silu_ hardswish_ hardsigmoid_ relu6_ mish_")) {
    return call("F." + name.substr(0, name.size() - 1),
                {value(node.inputs[0]), keyword("inplace", literal("True"))});
  }
  if (name == "elu" && has_only_defaults_after(node, 2))
    return call("F.elu", arguments(node, *node.schema, 0));
  if (name == "log_sigmoid") return call("F.logsigmoid", {value(node.inputs[0])});
  if (name == "dropout")
    return call("F.dropout",
                {operand(node, "input"), operand(node, "p"), option("training", "train", "True")});
  if (name == "einsum") return call("torch.einsum", {value(node.inputs[0]), value(node.inputs[1])});
  if (name == "meshgrid") {
    return call("torch.meshgrid",
                {value(node.inputs[0]),
                 keyword("indexing", node.inputs.size() > 1 ? value(node.inputs[1]) : literal("\"ij\""))});
  }
  if (is_among(name, "backward grad"))
    return call("torch.autograd." + name, arguments(node, *node.schema, 0));
  if (name == "stft" && holds(input_named(node, "return_complex"), {})) {
    fail("stft without return_complex is no longer in PyTorch");
  }
  if (name == "NumToTensor") {
    const ir::Type& type = *node.inputs[0]->type;
    if (type.is(TypeKind::Number)) return nullptr;
    const DType dtype = type.is(TypeKind::Int)    ? DType::Int64
                        : type.is(TypeKind::Bool) ? DType::Bool
                                                  : DType::Float64;
    return call("torch.scalar_tensor",
                {value(node.inputs[0]), keyword("dtype", dtype_literal(static_cast<int64_t>(dtype)))});
  }
  return is_among(name, "tensor as_tensor") ? from_data(node) : nullptr;
}

// TorchScript takes the dtype from the data's static type, which matters for an empty list.
ExprPtr Translator::from_data(const ir::Node& node) {
  const ir::Type* element = node.inputs[0]->type.get();
  while (element->is(TypeKind::List)) element = element->elements()[0].get();
  const ir::Node* maker = node.inputs[0]->node;
  const bool may_be_empty = node.inputs[0]->type->is(TypeKind::List) && !ir::constant_of(node.inputs[0]) &&
                            !(maker && maker->kind == ir::prim::ListConstruct && !maker->inputs.empty());
  Exprs given = arguments(node, *node.schema, 0);
  if (holds(input_named(node, "dtype"), {}) && (may_be_empty || holds(node.inputs[0], Value::list({})))) {
    if (element->is(TypeKind::Int)) given.push_back(keyword("dtype", literal("torch.int64")));
    if (element->is(TypeKind::Bool)) given.push_back(keyword("dtype", literal("torch.bool")));
  }
  return call(text("torch.{}", node.kind.unqualified()), std::move(given));
}

ExprPtr Translator::tensor_operator(const ir::Node& node) {
  const std::string name(node.kind.unqualified());
  const bool has_receiver = !node.inputs.empty() && is_tensor(node.inputs[0]);
  if (has_receiver && is_among(name, "to _to_copy cuda")) return conversion(node);
  ExprPtr spelled = has_receiver ? tensor_syntax(node) : nullptr;
  if (!spelled && has_receiver) spelled = tensor_query(node);
  if (!spelled) spelled = reordered_function(node);
  if (spelled) return spelled;

  const bool is_method = has_receiver && node.schema->parameters[0].name == "self" && is_tensor_method(name);
  const std::string function = public_function(name);
  const bool is_for_numbers = is_among(name, "fmod polar pow remainder") && !is_tensor(node.outputs[0]);
  if ((!is_method && function.empty()) || is_for_numbers) return nullptr;
  Exprs given = arguments(node, *node.schema, is_method ? 1 : 0);
  if (is_among(name, kTakeSizesApart) && node.inputs[is_method]->type->is(TypeKind::List))
    spread_sizes(given, node.inputs[is_method]);
  if (!is_method) return call(function, std::move(given));
  spelled = method_call(value(node.inputs[0]), name, std::move(given));
  return name.ends_with('_') ? with_role(spelled, Expr::Role::InPlace) : spelled;
}

// view(a, b) for view([a, b]).
void Translator::spread_sizes(Exprs& given, const ir::Var* sizes) const {
  const ir::Node* maker = sizes->node;
  const bool is_display =
      maker && maker->kind == ir::prim::ListConstruct && is_only_read(sizes) && authored_name(sizes).empty();
  Exprs items = is_display                       ? values(maker->inputs)
                : given[0]->is(Expr::Kind::List) ? given[0]->parts
                                                 : Exprs();
  if (items.empty()) return;
  for (ExprPtr& item : items) {
    if (item->is(Expr::Kind::Literal)) item = with_hint(item, "size");
  }
  given.erase(given.begin());
  given.insert(given.begin(), items.begin(), items.end());
}

}  // namespace rl::pytorch
