// Variables, global names and attributes.
#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <numbers>

#include "frontend/script/lowerer.h"
#include "ir/prim.h"
#include "ops/table.h"

namespace rl::script {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

const Value* find_named_constant(std::string_view name) {
  static const std::map<std::string_view, Value> constants = {
      {"inf", kInfinity},
      {"nan", kNan},
      {"infj", Complex{0, kInfinity}},
      {"nanj", Complex{0, kNan}},
      {"math.inf", kInfinity},
      {"math.nan", kNan},
      {"math.pi", std::numbers::pi},
      {"math.tau", 2 * std::numbers::pi},
      {"math.e", std::numbers::e},
      {"torch.inf", kInfinity},
      {"torch.nan", kNan},
      {"torch.pi", std::numbers::pi},
      {"torch.e", std::numbers::e},
      {"torch.short", DType::Int16},
      {"torch.int", DType::Int32},
      {"torch.long", DType::Int64},
      {"torch.half", DType::Float16},
      {"torch.float", DType::Float32},
      {"torch.double", DType::Float64},
      {"torch.cfloat", DType::Complex64},
      {"torch.cdouble", DType::Complex128},
      {"torch.qint8", 12},
      {"torch.quint8", 13},
      {"torch.qint32", 14},
      {"torch.strided", 0},
      {"torch.contiguous_format", 0},
      {"torch.preserve_format", 1},
      {"torch.channels_last", 2},
      {"torch.channels_last_3d", 3},
  };
  const auto found = constants.find(name);
  return found == constants.end() ? nullptr : &found->second;
}

const Value* find_class_constant(const ir::ClassType& type, std::string_view name) {
  const auto found =
      std::ranges::find_if(type.constants, [&](const auto& entry) { return entry.first == name; });
  return found == type.constants.end() ? nullptr : &found->second;
}

Value archive_constant(const ArchiveContext& archive, std::string_view digits) {
  size_t index = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, index);
  if (error != std::errc() || stop != end || !archive.constant) fail("there is no CONSTANTS.c{}", digits);
  return archive.constant(index);
}

std::string canonical(std::string_view name) {
  if (name.starts_with("F.")) return std::string("torch.nn.functional").append(name.substr(1));
  return std::string(name.substr(name.starts_with("torch.ops.") ? name.find("ops") : 0));
}

// A named result of an operator, such as `values` of x.max(0).
std::optional<size_t> result_position(const Var* tuple, std::string_view name) {
  const ir::Node* node = tuple->node;
  if (!node || node->kind != ir::prim::TupleConstruct || node->inputs.empty()) return std::nullopt;
  const ir::Node* maker = node->inputs[0]->node;
  if (!maker || !maker->schema || maker->outputs != node->inputs) return std::nullopt;
  const std::vector<ir::Parameter>& results = maker->schema->results;
  const auto found = std::ranges::find(results, name, &ir::Parameter::name);
  return found == results.end() ? std::nullopt : std::optional<size_t>(found - results.begin());
}

}  // namespace

Var* Lowerer::variable(std::string_view name) {
  const Binding* binding = scope_->find(name);
  if (!binding) {
    Var* global = global_value(std::string(name));
    if (!global) fail("'{}' is not defined", name);
    return global;
  }
  switch (binding->kind) {
    case Binding::Kind::Value: return binding->value;
    case Binding::Kind::Partial: fail("'{}' is not assigned on every path that leads here", name);
    case Binding::Kind::Invalid: fail("'{}' {}", name, binding->text);
    default: fail("'{}' is a function, which can only be called", name);
  }
}

// An archive may have a variable named like a built-in, such as `torch` or `range`. It prints a receiver
// in brackets, so a call without them means the built-in.
std::optional<std::string> Lowerer::global_name(const Expr& expr, bool called) const {
  const Expr* root = &expr;
  while (root->is(Expr::Kind::Attribute)) {
    const bool follows_constant = root != &expr && root->parts[0].name == "CONSTANTS";
    root = &root->parts[0];
    if (root->parenthesized || follows_constant) return std::nullopt;
  }
  if (!root->is(Expr::Kind::Name)) return std::nullopt;
  const Binding* binding = scope_->find(root->name);
  if (binding && binding->kind == Binding::Kind::Global) {
    return binding->text + dotted_name(expr)->substr(root->name.size());
  }
  const bool means_builtin = called && context_.archive && (root == &expr || root->name == "torch") &&
                             expr.name != "tolist" && (!binding || binding->kind != Binding::Kind::Closure);
  if (binding && !means_builtin) return std::nullopt;
  return canonical(dotted_name(expr).value());
}

// Null if the name is not that of a value.
Var* Lowerer::global_value(const std::string& name) {
  constexpr std::string_view kConstants = "CONSTANTS.c";
  if (context_.archive && name.starts_with(kConstants)) {
    const Value value = archive_constant(*context_.archive, std::string_view(name).substr(kConstants.size()));
    return out_.constant(value, bounded(ir::type_of(value)));
  }
  if (const Value* value = find_named_constant(name)) return out_.constant(*value);
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) return nullptr;
  const std::string owner = name.substr(0, dot);
  const std::string member = name.substr(dot + 1);
  if (owner == "torch") {
    const auto* dtype = std::ranges::find(kAllDTypes, member, [](DType each) { return to_string(each); });
    return dtype == std::end(kAllDTypes) ? nullptr : out_.constant(*dtype);
  }
  if (name.starts_with("__torch__.") && context_.unit->find_function(name)) return nullptr;
  const ir::ClassType* type = context_.find_class(owner);
  const Value* value = type ? find_class_constant(*type, member) : nullptr;
  return value ? out_.constant(*value) : nullptr;
}

Var* Lowerer::attribute_expression(const Expr& expr) {
  if (const std::optional<std::string> name = global_name(expr)) {
    if (Var* value = global_value(*name)) return value;
    if (expr.parts[0].is(Expr::Kind::Name)) fail("'{}' is not defined", *name);
  }
  return attribute(expression(expr.parts[0]), expr.name);
}

Var* Lowerer::attribute(Var* object, std::string_view name) {
  if (object->type->is(TypeKind::Unknown)) return object;
  Var* value =
      object->type->is(TypeKind::Class) ? class_attribute(object, name) : builtin_attribute(object, name);
  if (!value) fail("{} has no attribute '{}'", *object->type, name);
  return value;
}

Var* Lowerer::class_attribute(Var* object, std::string_view name) {
  const ir::ClassType& type = *object->type->class_type();
  if (const std::optional<size_t> slot = type.find_field(name)) {
    if (type.flavor == Flavor::NamedTuple) return out_.tuple_item(object, out_.constant(*slot));
    return out_.named(ir::prim::GetAttr, name, {object}, type.fields()[*slot].type);
  }
  if (const Value* value = find_class_constant(type, name)) return out_.constant(*value);
  if (type.find_method(name)) fail("'{}' is a method, which can only be called", name);
  return call_special(object, text("__{}_getter", name), {});
}

Var* Lowerer::builtin_attribute(Var* object, std::string_view name) {
  static const std::map<std::string_view, std::string_view> properties = {
      {"shape", "aten::size"}, {"ndim", "aten::dim"}, {"T", "aten::numpy_T"}, {"H", "aten::matrix_H"},
      {"mT", "aten::mT"},      {"mH", "aten::mH"},    {"real", "aten::real"}, {"imag", "aten::imag"},
  };
  if (const std::optional<size_t> position = result_position(object, name)) {
    return object->node->inputs[*position];
  }
  const TypeKind kind = object->type->kind();
  if (kind != TypeKind::Tensor && kind != TypeKind::Device && kind != TypeKind::Complex) return nullptr;
  if (const auto found = properties.find(name); found != properties.end())
    return out_.call(found->second, {object});
  const Symbol property(text("prim::{}", name));
  return ops::table().overloads(property).empty() ? nullptr : out_.call(property, {{object}});
}

void Lowerer::set_attribute(Var* object, std::string_view name, Var* value) {
  if (object->type->is(TypeKind::Unknown)) return;
  const ir::ClassType* type = object->type->class_type();
  if (!type || (type->flavor != Flavor::Module && type->flavor != Flavor::Class)) {
    fail("the attributes of {} cannot be assigned to", *object->type);
  }
  if (!type->find_field(name)) {
    if (call_special(object, text("__{}_setter", name), {value})) return;
    if (find_class_constant(*type, name)) fail("'{}' is a constant, which cannot be assigned to", name);
    if (type != initialised_class) fail("{} has no attribute '{}'", *object->type, name);
    if (out_.block != &out_.graph.body())
      fail("the first assignment to '{}' cannot be in a branch or loop", name);
    initialised_class->add_field({std::string(name), value->type});
  }
  const TypePtr wanted = type->fields()[*type->find_field(name)].type;
  // Before it had native classes, PyTorch declared packed weights as tensors.
  const bool is_packed = value->node && value->node->kind.str().find("_prepack") != std::string_view::npos;
  if (is_packed && wanted->is(TypeKind::Tensor)) value = out_.cast(value, wanted);
  out_.named(ir::prim::SetAttr, name, {object, out_.convert(value, wanted, text("'{}'", name))}, nullptr);
}

}  // namespace rl::script
