#include "frontend/script/classes.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace rl::script {
namespace {

using Role = ir::ClassType::Role;

Flavor flavor_of(const Stmt& definition) {
  static const std::map<std::string_view, Flavor> bases = {
      {"Module", Flavor::Module},       {"ModuleInterface", Flavor::Interface},
      {"Interface", Flavor::Interface}, {"NamedTuple", Flavor::NamedTuple},
      {"Enum", Flavor::Enum},           {"object", Flavor::Class},
  };
  if (definition.parts.empty()) return Flavor::Class;
  const auto found = bases.find(definition.parts[0].name);
  if (found == bases.end() || definition.parts.size() > 1) fail("TorchScript classes cannot inherit");
  return found->second;
}

// Each member is an object with a name and a value.
void add_enum_members(const Context& context, const Stmt& definition, ir::ClassType& type) {
  TypePtr value_type;
  for (const Stmt& member : definition.body) {
    context.at(member.span, [&] {
      if (!member.is(Stmt::Kind::Assign) || !member.parts[0].is(Expr::Kind::Name)) {
        fail("expected an enum's member, such as RED = 1");
      }
      const std::string name(member.parts[0].name);
      const Value value = constant_value(context, member.parts[1], value_type);
      if (!value.is_int() && !value.is_float() && !value.is_string())
        fail("an enum holds ints, floats or strings");
      value_type = ir::type_of(value);
      type.constants.emplace_back(name, Value(make_ref<Object>(&type, Values{name, value})));
    });
  }
  if (!value_type) fail("the enum {} has no members", definition.name);
  type.add_field({"name", Type::of(TypeKind::String)});
  type.add_field({"value", value_type});
}

class ClassBody {
 public:
  ClassBody(const Context& context, ir::ClassType& type) : context_(context), type_(type) {}

  void read(const Stmt& member) {
    if (member.is(Stmt::Kind::Def)) return;
    if (member.is(Stmt::Kind::Declare) && member.parts[0].is(Expr::Kind::Name)) {
      return declare(std::string(member.parts[0].name), member.parts[1],
                     member.parts.size() > 2 ? &member.parts[2] : nullptr);
    }
    if (!member.is(Stmt::Kind::Assign)) fail("expected a field or a method");
    const Expr& target = member.parts[0];
    if (target.is(Expr::Kind::Subscript) && target.parts[0].name == "__annotations__") {
      return declare(target.parts[1].value.string(), member.parts[1], nullptr);
    }
    read_list(target.name, member.parts[1]);
  }

  Hooks hooks;

 private:
  void read_list(std::string_view name, const Expr& list) {
    if (!list.is(Expr::Kind::List) || !name.starts_with("__")) fail("expected a field or a method");
    for (const Expr& item : list.parts) {
      const std::string& text = item.value.string();
      if (name == "__parameters__") roles_[text] = Role::Parameter;
      if (name == "__buffers__") roles_[text] = Role::Buffer;
      if (name == "__forward_pre_hooks__") hooks.before.push_back(text);
      if (name == "__forward_hooks__") hooks.after.push_back(text);
    }
  }

  void declare(const std::string& name, const Expr& annotation, const Expr* value) {
    const bool is_tuple = type_.flavor == Flavor::NamedTuple;
    ir::ClassType::Field field{name,
                               bounded(annotated_type(context_, annotation), is_tuple ? &type_ : nullptr)};
    if (value) field.default_value = constant_value(context_, *value, field.type);
    if (value && !is_tuple) return type_.constants.push_back({name, *field.default_value});
    if (const auto role = roles_.find(name); role != roles_.end()) field.role = role->second;
    type_.add_field(std::move(field));
  }

  const Context& context_;
  ir::ClassType& type_;
  std::map<std::string, Role> roles_;
};

void add_members(const ContextPtr& context, const Stmt& definition, ir::ClassType& type) {
  if (type.flavor == Flavor::Enum) return add_enum_members(*context, definition, type);
  for (const Stmt& member : definition.body) {
    if (member.is(Stmt::Kind::Def)) context->at(member.span, [&] { add_method(context, member, type); });
  }
}

void add_fields(const ContextPtr& context, const Stmt& definition, ir::ClassType& type) {
  if (type.flavor == Flavor::Enum) return;
  ClassBody body(*context, type);
  for (const Stmt& member : definition.body) context->at(member.span, [&] { body.read(member); });
  if (body.hooks.before.empty() && body.hooks.after.empty()) return;
  type.add_method(make_hooked_call(context, definition.span, type, std::move(body.hooks)));
}

}  // namespace

void add_method(const ContextPtr& context, const Stmt& definition, ir::ClassType& owner) {
  std::string name(definition.name);
  for (const Expr& decorator : definition.def->decorators) {
    if (decorator.name == "property" || decorator.name == "setter") {
      name = text("__{}_{}", name, decorator.name == "setter" ? "setter" : "getter");
    } else if (decorator.name != "export" && decorator.name != "script_method") {
      fail("the decorator @{} is not supported", decorator.name);
    }
  }
  owner.add_method(make_function(context, definition.def, &owner, name));
}

void add_classes(const ContextPtr& context, const Stmts& statements, std::vector<ir::ClassType*>& added) {
  std::vector<const Stmt*> definitions;
  for (const Stmt& definition : statements) {
    if (!definition.is(Stmt::Kind::Class)) continue;
    definitions.push_back(&definition);
    context->at(definition.span, [&] {
      const std::string name = text("{}.{}", context->qualifier, definition.name);
      added.push_back(&context->unit->add_class(name, flavor_of(definition)));
      add_members(context, definition, *added.back());
    });
  }
  // Fields come last, since their types may lie in files that refer back to this one.
  for (size_t i = 0; i < definitions.size(); ++i) add_fields(context, *definitions[i], *added[i]);
}

}  // namespace rl::script
