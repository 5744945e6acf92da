// Python's built-in functions, and those of TorchScript that are not operators.
#include <algorithm>
#include <map>

#include "frontend/script/lowerer.h"
#include "ir/prim.h"

namespace rl::script {
namespace {

bool has_attribute(const ir::ClassType& type, const std::string& name) {
  const auto is_named = [&](const auto& constant) { return constant.first == name; };
  return type.find_field(name) || type.find_method(name) || std::ranges::any_of(type.constants, is_named);
}

}  // namespace

void expect_arguments(const Expr& call, size_t count) {
  if (call.parts.size() - 1 == count) return;
  fail("{} takes {} argument{} but is given {}", call.parts[0].name, count, count == 1 ? "" : "s",
       call.parts.size() - 1);
}

bool Lowerer::is_iterator(const Expr& expr) const {
  if (!expr.is(Expr::Kind::Call) || !expr.parts[0].is(Expr::Kind::Name)) return false;
  const std::optional<std::string> name = global_name(expr.parts[0], true);
  return name == "range" || name == "zip" || name == "enumerate";
}

// Calls whose arguments are not all values.
Var* Lowerer::special_form(std::string_view name, const Expr& call, const TypePtr& hint) {
  if (name.starts_with("torch.jit.")) name.remove_prefix(name.rfind('.') + 1);
  if (name == "isinstance" || name == "torch.is_tensor") return is_instance(call).value;
  if (name == "fork" || name == "_fork") return fork(call);
  if (name == "is_scripting" || name == "is_tracing") return out_.constant(name == "is_scripting");
  if (name == "dict") return make_dict(call, hint);
  if (name == "list" && call.parts.size() == 1) return list_literal({.kind = Expr::Kind::List}, hint);
  if (name == "list" && call.parts.size() == 2 && is_iterator(call.parts[1]))
    return collect(iterable(call.parts[1]));
  if (is_iterator(call)) {
    fail("{}() can only be iterated over, in a loop, a comprehension or list()", name);
  }
  if (name == "warnings.warn" && call.parts.size() > 1)
    return out_.call("aten::warn", {expression(call.parts[1])});
  if (name.ends_with(".__new__")) {
    const std::string class_name(name.substr(0, name.rfind('.')));
    const ir::ClassType* type = context_.find_class(class_name);
    if (!type) fail("'{}' is not defined", class_name);
    return create(*type);
  }
  Var* result = typed_form(name, call);
  return result ? result : attribute_form(name, call);
}

Var* Lowerer::typed_form(std::string_view name, const Expr& call) {
  if (name != "annotate" && name != "unchecked_cast" && name != "uninitialized") return nullptr;
  expect_arguments(call, name == "uninitialized" ? 1 : 2);
  const TypePtr type = annotated_type(context_, call.parts[1]);
  if (name == "uninitialized") return out_.uninitialized(type);
  Var* value = expression(call.parts[2], type);
  // An archive's constants do not say what an empty list holds.
  const Value* known = ir::constant_of(value);
  if (name == "annotate" && !(known && ir::conforms(*known, *type)))
    value = out_.convert(value, type, "the value");
  return out_.cast(value, type);
}

Var* Lowerer::attribute_form(std::string_view name, const Expr& call) {
  if (name != "getattr" && name != "hasattr" && name != "setattr") return nullptr;
  const Arguments given = arguments(call);
  if (name != "getattr" || given.size() != 3) expect_arguments(call, name == "setattr" ? 3 : 2);
  const Value* key = given.size() + 1 == call.parts.size() ? ir::constant_of(given[1].value) : nullptr;
  if (!key || !key->is_string()) fail("{} needs the attribute's name as a constant string", name);
  Var* object = given[0].value;
  const ir::ClassType* type = object->type->class_type();
  const bool exists = type && has_attribute(*type, key->string());
  if (name == "hasattr") return out_.constant(exists);
  if (name == "getattr")
    return exists || given.size() == 2 ? attribute(object, key->string()) : given[2].value;
  set_attribute(object, key->string(), given[2].value);
  return out_.none();
}

Var* Lowerer::call_builtin(std::string_view name, const Arguments& given) {
  static const std::map<std::string_view, std::string_view> operators = {
      {"print", "prim::Print"},     {"min", "prim::min"},         {"max", "prim::max"},
      {"abs", "prim::abs"},         {"id", "prim::id"},           {"round", "aten::round"},
      {"hash", "aten::hash"},       {"hex", "aten::hex"},         {"oct", "aten::oct"},
      {"bin", "aten::bin"},         {"ord", "aten::ord"},         {"chr", "aten::chr"},
      {"sum", "aten::sum"},         {"any", "aten::any"},         {"all", "aten::all"},
      {"pow", "aten::pow"},         {"int", "aten::Int"},         {"float", "aten::Float"},
      {"bool", "aten::Bool"},       {"str", "aten::str"},         {"len", "aten::len"},
      {"divmod", "aten::divmod"},   {"sorted", "aten::sorted"},   {"list", "aten::list"},
      {"complex", "aten::Complex"}, {"torch.Size", "aten::list"},
  };
  const auto found = operators.find(name);
  if (found == operators.end()) return nullptr;
  if (given.size() == 1 && given[0].keyword.empty()) {
    if (Var* result = call_unary_builtin(name, given[0].value)) return result;
  }
  if ((name == "min" || name == "max") && given.size() > 2) {
    Var* result = given[0].value;
    for (const Argument& next : std::span(given).subspan(1))
      result = out_.call(found->second, {result, next.value});
    return result;
  }
  return out_.call(Symbol(found->second), given);
}

Var* Lowerer::call_unary_builtin(std::string_view name, Var* value) {
  const TypeKind kind = value->type->kind();
  if (name == "len") return length(value);
  if (name == "sorted") return call_operator("aten::sorted", {{value}});
  if (kind == TypeKind::Class) {
    if (Var* result = call_special(value, text("__{}__", name), {})) return result;
  }
  if (name == "str") return kind == TypeKind::String ? value : out_.call("aten::str", {value});
  if (name == "bool") return out_.truth(value);
  if (name == "abs" && kind == TypeKind::Tensor) return out_.call("aten::abs", {value});
  if (name == "list" && kind != TypeKind::List && kind != TypeKind::String)
    return collect(iterable_of(value));
  if ((name == "int" && kind == TypeKind::Int) || (name == "float" && kind == TypeKind::Float)) return value;
  const Value* known = ir::constant_of(value);
  if (name == "float" && known && known->is_string()) {
    const std::string& digits = known->string();
    if (digits == "inf" || digits == "nan") return global_value(digits);
    if (digits == "-inf") return unary("-", global_value("inf"));
  }
  return nullptr;
}

Var* Lowerer::length(Var* value) {
  if (const std::optional<Types> elements = ir::tuple_elements(*value->type))
    return out_.constant(elements->size());
  if (const ir::ClassType* module = class_of(*value->type, Flavor::Module);
      module && !module->find_method("__len__")) {
    return out_.constant(child_slots(*module).size());
  }
  Var* special = call_special(value, "__len__", {});
  return special ? special : out_.call("aten::len", {value});
}

Var* Lowerer::make_dict(const Expr& call, const TypePtr& hint) {
  Expr literal{.kind = Expr::Kind::Dict};
  for (const Expr& argument : std::span(call.parts).subspan(1)) {
    if (!argument.is(Expr::Kind::Keyword)) {
      expect_arguments(call, 1);
      return out_.call("aten::dict",
                       {is_iterator(argument) ? collect(iterable(argument)) : expression(argument)});
    }
    literal.parts.push_back({.span = argument.span, .value = std::string(argument.name)});
    literal.parts.push_back(argument.parts[0]);
  }
  return dict_literal(literal, hint);
}

// The function runs at once, and its result is the future.
Var* Lowerer::fork(const Expr& call) {
  if (call.parts.size() < 2) fail("fork needs a function to call");
  const std::optional<std::string> name = global_name(call.parts[1]);
  Var* result = name ? call_global(*name, arguments(call, 2)) : call_value(call.parts[1], call, 2, nullptr);
  return out_.cast(result, bounded(Type::future(result->type)));
}

Var* Lowerer::to_list(Var* tensor, const TypePtr& hint) {
  constexpr TypeKind kElements[] = {TypeKind::Int, TypeKind::Float, TypeKind::Bool, TypeKind::Complex};
  if (!hint) fail("tolist() needs an annotation, as in `values: List[int] = x.tolist()`");
  const Type* element = hint.get();
  int rank = 0;
  for (; element->is(TypeKind::List); ++rank) element = element->elements()[0].get();
  const auto* code = std::ranges::find(kElements, element->kind());
  if (code == std::end(kElements)) fail("tolist() gives lists of int, float, bool or complex, not {}", *hint);
  return out_.call("prim::tolist", {tensor, out_.constant(rank), out_.constant(code - kElements)}, hint);
}

}  // namespace rl::script
