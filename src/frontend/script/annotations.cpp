#include <algorithm>
#include <map>

#include "frontend/script/context.h"
#include "frontend/script/nesting.h"

namespace rl::script {
namespace {

constexpr std::string_view kBroadcastingList = "BroadcastingList";

std::string_view without_package(std::string_view name) {
  for (const std::string_view package :
       {"typing.", "torch.jit.", "torch.futures.", "torch.types.", "torch."}) {
    if (name.starts_with(package)) return name.substr(package.size());
  }
  return name;
}

TypePtr named_type(const Context& context, const std::string& name) {
  static const std::map<std::string_view, TypeKind> kinds = {
      {"Tensor", TypeKind::Tensor},
      {"int", TypeKind::Int},
      {"float", TypeKind::Float},
      {"bool", TypeKind::Bool},
      {"str", TypeKind::String},
      {"complex", TypeKind::Complex},
      {"number", TypeKind::Number},
      {"Number", TypeKind::Number},
      {"Scalar", TypeKind::Number},
      {"NoneType", TypeKind::None},
      {"Any", TypeKind::Any},
      {"Device", TypeKind::Device},
      {"device", TypeKind::Device},
      {"dtype", TypeKind::Int},
      {"layout", TypeKind::Int},
      {"memory_format", TypeKind::Int},
      {"qscheme", TypeKind::Int},
      {"QScheme", TypeKind::Int},
      {"Capsule", TypeKind::Any},
      {"Stream", TypeKind::Any},
      {"Generator", TypeKind::Generator},
      {"LongTensor", TypeKind::Tensor},
      {"FloatTensor", TypeKind::Tensor},
      {"BoolTensor", TypeKind::Tensor},
      {"IntTensor", TypeKind::Tensor},
      {"DoubleTensor", TypeKind::Tensor},
  };
  if (const auto found = kinds.find(without_package(name)); found != kinds.end())
    return Type::of(found->second);
  const ir::ClassType* class_type = context.find_class(name);
  if (!class_type) fail("unknown type '{}'", name);
  return Type::of_class(*class_type);
}

TypePtr generic_type(std::string_view name, const Types& parts) {
  const auto is = [&](std::string_view capitalised, std::string_view lower, size_t count) {
    if (name != capitalised && name != lower) return false;
    if (parts.size() != count) fail("{} takes {} types but is given {}", name, count, parts.size());
    return true;
  };
  if (name == "Tuple" || name == "tuple") return Type::tuple(parts);
  if (name == "Union" && !parts.empty()) return Type::union_of(parts);
  if (name.starts_with(kBroadcastingList) && parts.size() == 1) return Type::list(parts[0]);
  if (is("List", "list", 1)) return Type::list(parts[0]);
  if (is("Dict", "dict", 2)) return dict_type(parts[0], parts[1]);
  if (is("Optional", {}, 1)) return Type::optional(parts[0]);
  if (is("Future", {}, 1) || is("Await", {}, 1)) return Type::future(parts[0]);
  if (is("Final", {}, 1)) return parts[0];
  fail("unknown generic type '{}'", name);
}

TypePtr subscripted_type(const Context& context, const Expr& annotation) {
  const std::optional<std::string> name = dotted_name(annotation.parts[0]);
  if (!name) fail("expected a type");
  const Expr& index = annotation.parts[1];
  Types parts;
  for (const Expr& part : index.is(Expr::Kind::Tuple) ? std::span(index.parts) : std::span(&index, 1)) {
    parts.push_back(annotated_type(context, part));
  }
  return bounded(generic_type(without_package(*name), parts));
}

TypePtr quoted_type(const Context& context, const std::string& annotation) {
  Span position;
  const Span all{0, static_cast<uint32_t>(annotation.size())};
  return annotated_type(context, Parser(annotation, all, Bodies::Read, position).lone_expression());
}

// Two for BroadcastingList2[int], which also takes one int.
int repeat_count(const Expr& annotation) {
  if (!annotation.is(Expr::Kind::Subscript)) return 0;
  if (annotation.parts[0].name == "Optional") return repeat_count(annotation.parts[1]);
  const std::string_view name = annotation.parts[0].name;
  return name.starts_with(kBroadcastingList) && name.back() >= '1' && name.back() <= '9' ? name.back() - '0'
                                                                                         : 0;
}

ir::Parameter declare(const Context& context, const Def::Parameter& written, TypePtr unannotated) {
  ir::Parameter parameter{.name = std::string(written.name), .keyword_only = written.keyword_only};
  if (written.annotation) {
    parameter.type = annotated_type(context, *written.annotation);
    parameter.repeat = repeat_count(*written.annotation);
  }
  if (written.default_value) {
    parameter.default_value = constant_value(context, *written.default_value, parameter.type);
    if (!parameter.type) unannotated = ir::type_of(*parameter.default_value);
    if (parameter.default_value->is_none()) unannotated = Type::optional(Type::of(TypeKind::Tensor));
  }
  if (!parameter.type) parameter.type = std::move(unannotated);
  return parameter;
}

}  // namespace

void Context::at(Span span, FunctionRef<void()> step) const {
  Budget::check();
  try {
    step();
  } catch (Error& error) {
    error.locate("", ir::Origin{nullptr, {source, span.begin, span.end}}.place());
    throw;
  }
}

const ir::ClassType* Context::find_class(const std::string& name) const {
  if (!unit) return nullptr;
  if (const ir::ClassType* native = native_class(*unit, name)) return native;
  if (name.starts_with("__torch__.")) return unit->find_class(name);
  return qualifier.empty() ? nullptr : unit->find_class(qualifier + "." + name);
}

std::optional<std::string> dotted_name(const Expr& expr) {
  if (expr.is(Expr::Kind::Name)) return std::string(expr.name);
  if (!expr.is(Expr::Kind::Attribute)) return std::nullopt;
  std::optional<std::string> name = dotted_name(expr.parts[0]);
  if (name) name->append(".").append(expr.name);
  return name;
}

TypePtr annotated_type(const Context& context, const Expr& annotation) {
  const Nesting nesting;
  if (annotation.is_none()) return Type::of(TypeKind::None);
  if (annotation.value.is_string()) return quoted_type(context, annotation.value.string());
  if (annotation.is(Expr::Kind::Subscript)) return subscripted_type(context, annotation);
  if (annotation.is(Expr::Kind::Binary) && annotation.name == "|") {
    return Type::union_of(
        {annotated_type(context, annotation.parts[0]), annotated_type(context, annotation.parts[1])});
  }
  const std::optional<std::string> name = dotted_name(annotation);
  if (!name) fail("expected a type");
  return named_type(context, *name);
}

ir::Schema signature(const Context& context, const Def& def, const ir::ClassType* owner) {
  ir::Schema schema{.name = std::string(def.name)};
  for (const Def::Parameter& written : def.parameters) {
    context.at(written.span, [&] {
      if (std::ranges::count(schema.parameters, written.name, &ir::Parameter::name)) {
        fail("there are two parameters named '{}'", written.name);
      }
      const bool is_receiver = owner && schema.parameters.empty();
      const TypePtr unannotated = is_receiver ? Type::of_class(*owner) : Type::of(TypeKind::Tensor);
      schema.parameters.push_back(declare(context, written, unannotated));
    });
  }
  context.at(def.result ? def.result->span : def.span, [&] {
    if (owner && def.parameters.empty()) fail("the method '{}' needs a first parameter, self", def.name);
    schema.results.push_back({.type = def.result ? annotated_type(context, *def.result) : nullptr});
  });
  return schema;
}

}  // namespace rl::script
