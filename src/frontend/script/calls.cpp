// Calls of functions, methods, classes and operators.
#include <algorithm>
#include <map>

#include "frontend/script/lowerer.h"
#include "ir/prim.h"
#include "ops/table.h"

namespace rl::script {
namespace {

namespace prim = ir::prim;

// The operator that a name such as torch.linalg.norm or ops.prim.dtype stands for.
std::optional<std::string> operator_kind(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kPackages[] = {
      {"torch", "aten::"},
      {"math", "aten::"},
      {"torch.linalg", "aten::linalg_"},
      {"torch.fft", "aten::fft_"},
      {"torch.special", "aten::special_"},
      {"torch.nn.functional", "aten::"},
      {"torch.autograd", "aten::"},
      {"torch.jit", "aten::"},
      {"torch._C._nn", "aten::"},
      {"torch._VF", "aten::"},
  };
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  for (const auto& [package, prefix] : kPackages) {
    if (name.substr(0, dot) == package) return std::string(prefix).append(name.substr(dot + 1));
  }
  if (!name.starts_with("ops.") || dot == 3) return std::nullopt;
  std::string kind(name.substr(4));
  kind.replace(kind.find('.'), 1, "::");
  return kind.substr(0, kind.find('.'));  // without the overload's name
}

// x.float() and, in old archives, torch._cast_Float(x).
std::optional<DType> cast_target(std::string_view kind) {
  static const std::map<std::string_view, DType> methods = {
      {"aten::byte", DType::UInt8},         {"aten::char", DType::Int8},
      {"aten::short", DType::Int16},        {"aten::int", DType::Int32},
      {"aten::long", DType::Int64},         {"aten::half", DType::Float16},
      {"aten::float", DType::Float32},      {"aten::double", DType::Float64},
      {"aten::bool", DType::Bool},          {"aten::cfloat", DType::Complex64},
      {"aten::cdouble", DType::Complex128}, {"aten::bfloat16", DType::BFloat16},
  };
  constexpr std::string_view kPrefix = "aten::_cast_";
  if (const auto found = methods.find(kind); found != methods.end()) return found->second;
  if (!kind.starts_with(kPrefix)) return std::nullopt;
  const auto* dtype = std::ranges::find(kAllDTypes, kind.substr(kPrefix.size()), legacy_name);
  return dtype == std::end(kAllDTypes) ? std::nullopt : std::optional(*dtype);
}

std::string_view current_name(std::string_view kind) {
  static const std::map<std::string_view, std::string_view> renamed = {
      {"prim::Int", "aten::Int"},    {"prim::Float", "aten::Float"}, {"prim::Bool", "aten::Bool"},
      {"prim::shape", "aten::size"}, {"prim::str", "aten::str"},
  };
  const auto found = renamed.find(kind);
  return found == renamed.end() ? kind : found->second;
}

// The library's function with the meaning that an operator had in an archive of that version, or null.
const LibraryFunction* older_meaning(std::string_view kind, const Arguments& given, int64_t version) {
  if (version <= 3 && (kind == "aten::div" || kind == "aten::div_") && given.size() == 2 &&
      given[0].value->type->is(TypeKind::Tensor) && !given[1].value->type->is(TypeKind::Float) &&
      !given[1].value->type->is(TypeKind::Unknown)) {
    const bool by_tensor = given[1].value->type->is(TypeKind::Tensor);
    return find_library_function(text("v3.{}{}", kind.substr(6), by_tensor ? "" : "_number"));
  }
  const auto is_out = [](const Argument& argument) { return argument.keyword == "out"; };
  if (std::ranges::any_of(given, is_out)) return nullptr;
  if (version <= 4 && kind == "aten::full") return find_library_function("v4.full");
  if (version <= 7 && kind == "aten::linspace") return find_library_function("v7.linspace");
  return version <= 8 && kind == "aten::logspace" ? find_library_function("v8.logspace") : nullptr;
}

// Sorts with the objects' own __lt__, which no operator can call. Null for any other call.
Var* sort_objects(Emitter& out, std::string_view kind, const Arguments& given) {
  const ir::Type& type = *given[0].value->type;
  if (kind != "aten::sort" && kind != "aten::sorted") return nullptr;
  if (!type.is(TypeKind::List) || !class_of(*type.elements()[0], Flavor::Class)) return nullptr;
  const LibraryFunction& sort = *find_library_function("objects.sort");
  ir::Schema schema = sort.schema;
  schema.parameters[0].type = given[0].value->type;
  Vars inputs = out.match(schema, given);
  if (kind == "aten::sorted") inputs[0] = out.call("aten::list", {inputs[0]});
  Var* none = Lowerer(*sort.context, out).function(schema, inputs, sort.def->body);
  return kind == "aten::sorted" ? inputs[0] : none;
}

Arguments with_receiver(Var* receiver, Arguments given) {
  given.insert(given.begin(), {receiver});
  return given;
}

}  // namespace

Arguments Lowerer::arguments(const Expr& call, size_t first) {
  Arguments given;
  given.reserve(call.parts.size());
  for (const Expr& argument : std::span(call.parts).subspan(std::min(first, call.parts.size()))) {
    if (argument.is(Expr::Kind::Keyword)) {
      given.push_back({expression(argument.parts[0]), argument.name});
    } else if (!given.empty() && !given.back().keyword.empty()) {
      fail("a positional argument follows a keyword argument");
    } else if (argument.is(Expr::Kind::Starred)) {
      for (Var* item : spread(argument)) given.push_back({item});
    } else {
      given.push_back({expression(argument)});
    }
  }
  return given;
}

Var* Lowerer::call(const Expr& expr, const TypePtr& hint) {
  const Expr& callee = expr.parts[0];
  const std::optional<std::string> name = global_name(callee, true);
  if (!name) return call_value(callee, expr, 1, hint);
  if (Var* result = special_form(*name, expr, hint)) return result;
  return call_global(*name, arguments(expr));
}

// The arguments are those of `call` from `first` on.
Var* Lowerer::call_value(const Expr& callee, const Expr& call, size_t first, const TypePtr& hint) {
  if (callee.is(Expr::Kind::Attribute)) {
    Var* receiver = expression(callee.parts[0]);
    return call_method(receiver, callee.name, arguments(call, first), hint);
  }
  const Binding* binding = callee.is(Expr::Kind::Name) ? scope_->find(callee.name) : nullptr;
  if (binding && binding->closure) {
    const Def& def = *binding->closure;
    const ir::Schema schema = signature(context_, def, nullptr);
    const Vars inputs = out_.match(schema, arguments(call, first));
    Lowerer inner(context_, out_, scope_);
    inner.steps_ = steps_;
    Var* result = inner.function(schema, inputs, def.body);
    steps_ = inner.steps_;
    return result;
  }
  Var* object = expression(callee);
  return call_object(object, arguments(call, first));
}

Var* Lowerer::call_global(const std::string& name, const Arguments& given) {
  if (name.starts_with("__torch__.")) return call_user_code(name, given);
  if (Var* result = call_builtin(name, given)) return result;
  const bool is_functional = name.starts_with("torch.nn.functional.");
  if (is_functional || (!context_.unit && !name.starts_with("torch."))) {
    const size_t group = is_functional ? name.find("functional") : 0;
    if (const LibraryFunction* function = find_library_function(name.substr(group)))
      return expand(*function, given);
  }
  const std::optional<std::string> kind = operator_kind(name);
  // Our inner operators trust their callers to have checked the arguments.
  if (kind && kind->starts_with("relight::") && context_.archive) fail("a file cannot call {}", *kind);
  return kind ? call_operator(*kind, given) : call_user_code(name, given);
}

Var* Lowerer::call_user_code(const std::string& name, const Arguments& given) {
  const std::string qualified = name.starts_with("__torch__.") ? name : context_.qualifier + "." + name;
  if (const ir::Function* function = context_.unit ? context_.unit->find_function(qualified) : nullptr) {
    return call_function(prim::CallFunction, qualified, *function, given);
  }
  const ir::ClassType* type = context_.find_class(name);
  if (!type) fail("'{}' is not defined", name);
  return construct(*type, given);
}

Var* Lowerer::construct(const ir::ClassType& type, const Arguments& given) {
  if (type.flavor == Flavor::NamedTuple) {
    ir::Schema schema{.name = type.short_name(), .results = {{.type = Type::of_class(type)}}};
    for (const auto& field : type.fields())
      schema.parameters.push_back({field.name, field.type, field.default_value});
    return out_.tuple(out_.match(schema, given), schema.results[0].type);
  }
  Var* object = create(type);
  if (!given.empty() || type.find_method("__init__")) call_method(object, "__init__", given);
  return object;
}

Var* Lowerer::create(const ir::ClassType& type) {
  if (type.flavor == Flavor::Native) {
    return out_.call(text("{}::__new__", type.short_name()), {}, Type::of_class(type));
  }
  if (type.flavor != Flavor::Class) fail("an instance of {} cannot be made here", type.short_name());
  return out_.add(prim::CreateObject, {}, {Type::of_class(type)})->output();
}

Var* Lowerer::call_function(Symbol kind, std::string_view name, const ir::Function& function,
                            const Arguments& given) {
  const bool is_abstract = kind == prim::CallMethod && class_of(*given[0].value->type, Flavor::Interface);
  if (!context_.archive && !is_abstract) function.graph();  // which finds recursion
  const ir::Schema& schema = function.schema();
  return out_.named(kind, name, out_.match(schema, given), schema.results[0].type);
}

Var* Lowerer::call_method(Var* receiver, std::string_view name, const Arguments& given, const TypePtr& hint) {
  const ir::ClassType* type = receiver->type->class_type();
  if (!type) return call_builtin_method(name, with_receiver(receiver, given), hint);
  if (const ir::Function* method = type->find_method(name)) {
    return call_function(prim::CallMethod, name, *method, with_receiver(receiver, given));
  }
  if (type->flavor == Flavor::Native) {
    return out_.call(Symbol(text("{}::{}", type->short_name(), name)), with_receiver(receiver, given));
  }
  if (type->find_field(name)) return call_object(attribute(receiver, name), given);
  const std::string function = text("{}.{}", type->name(), name);
  if (!context_.unit->find_function(function)) fail("{} has no method '{}'", *receiver->type, name);
  return call_user_code(function, given);
}

Var* Lowerer::call_builtin_method(std::string_view name, const Arguments& given, const TypePtr& hint) {
  Var* receiver = given[0].value;
  const TypeKind kind = receiver->type->kind();
  if (kind == TypeKind::Unknown) return receiver;
  if (kind == TypeKind::Tensor && name == "tolist" && given.size() == 1) return to_list(receiver, hint);
  if (kind == TypeKind::Tensor && name == "type" && given.size() == 2)
    return call_operator("aten::to", given);
  if (kind == TypeKind::Future && name == "wait") return call_operator("aten::wait", given);
  if (kind == TypeKind::Union)
    fail("'{}' cannot be called on {} until a test narrows it", name, *receiver->type);
  const std::string op = text("aten::{}", name);
  if (!context_.archive && !cast_target(op) && ops::table().overloads(Symbol(op)).empty()) {
    fail("{} has no method '{}'", *receiver->type, name);
  }
  return call_operator(op, given);
}

Var* Lowerer::call_special(Var* receiver, std::string_view name, const Vars& others) {
  const ir::ClassType* type = receiver->type->class_type();
  if (!type || !type->find_method(name)) return nullptr;
  Arguments given;
  for (Var* other : others) given.push_back({other});
  return call_method(receiver, name, given);
}

Var* Lowerer::call_object(Var* object, const Arguments& given) {
  if (object->type->is(TypeKind::Unknown)) return object;
  const ir::ClassType* type = object->type->class_type();
  const ir::Function* method = type ? call_method_of(*type) : nullptr;
  if (!method) fail("a value of type {} cannot be called", *object->type);
  return call_method(object, method->name(), given);
}

Var* Lowerer::call_operator(std::string_view kind, Arguments given) {
  if (given.empty()) return out_.call(Symbol(kind), given);
  // A range for PyTorch's profiler has a handle, which is only passed back to end it.
  if (kind.starts_with("profiler::_record_function_enter"))
    return out_.cast(out_.constant(true), Type::of(TypeKind::Unknown));
  if (kind == "profiler::_record_function_exit") return out_.none();
  if (Var* sorted = sort_objects(out_, kind, given)) return sorted;
  Var* first = given[0].value;
  if (const std::optional<DType> dtype = cast_target(kind))
    return out_.call("aten::to", {first, out_.constant(*dtype)});
  if (kind == "prim::unchecked_unwrap_optional") {
    return out_.cast(
        first, first->type->is(TypeKind::None) ? Type::of(TypeKind::Unknown) : without_none(first->type));
  }
  if (kind == "aten::wait" && first->type->is(TypeKind::Future))
    return out_.cast(first, first->type->elements()[0]);
  if (kind == "aten::device" && given.size() == 1 && first->type->is(TypeKind::String))
    return out_.convert(first, Type::of(TypeKind::Device), "a device");
  if (kind == "aten::percentFormat" && given.size() == 2 && ir::tuple_elements(*given[1].value->type)) {
    const Vars fields = out_.unpack_tuple(given[1].value);
    given.pop_back();
    for (Var* field : fields) given.push_back({field});
  }
  if (kind == "aten::eq" || kind == "aten::ne") {
    for (Argument& side : given) {
      if (class_of(*side.value->type, Flavor::Enum)) side.value = attribute(side.value, "value");
    }
  }
  const LibraryFunction* older =
      context_.archive ? older_meaning(kind, given, context_.archive->version) : nullptr;
  return older ? expand(*older, given) : out_.call(Symbol(current_name(kind)), given);
}

Var* Lowerer::expand(const LibraryFunction& function, const Arguments& given) {
  const Vars inputs = out_.match(function.schema, given);
  return Lowerer(*function.context, out_).function(function.schema, inputs, function.def->body);
}

}  // namespace rl::script
