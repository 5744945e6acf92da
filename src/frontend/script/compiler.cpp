#include "frontend/script/compiler.h"

#include "frontend/script/classes.h"
#include "frontend/script/nesting.h"

namespace rl::script {
namespace {

SourcePtr source_of(std::string name, std::string_view text) {
  return std::make_shared<ir::Source>(ir::Source{std::move(name), std::string(text)});
}

// Old archives start with `op_version_set = 1`.
Stmts parse_definitions(const Context& context) {
  Stmts statements =
      parse_statements(context.source, whole(*context.source), context.archive ? Bodies::Skip : Bodies::Read);
  for (const Stmt& stmt : statements) {
    if (stmt.is(Stmt::Kind::Def) || stmt.is(Stmt::Kind::Class)) continue;
    if (stmt.is(Stmt::Kind::Assign) && stmt.parts[0].name == "op_version_set") continue;
    context.at(stmt.span, [] { fail("expected 'def' or 'class'"); });
  }
  return statements;
}

void add_methods(const ContextPtr& context, const Stmts& statements, ir::ClassType& owner) {
  for (const Stmt& stmt : statements) {
    if (stmt.is(Stmt::Kind::Def)) context->at(stmt.span, [&] { add_method(context, stmt, owner); });
  }
}

// __init__ goes first, since it declares the fields.
void compile_classes(const std::vector<ir::ClassType*>& classes) {
  for (const ir::ClassType* type : classes) {
    if (const ir::Function* init = type->find_method("__init__")) init->graph();
  }
  for (const ir::ClassType* type : classes) {
    if (type->flavor == Flavor::Interface) continue;
    for (const auto& method : type->methods()) method->graph();
  }
}

}  // namespace

void define_methods(ir::Unit& unit, ir::ClassType& owner, std::shared_ptr<const ir::Source> source) {
  const std::lock_guard lock(unit.mutex());
  const auto context = std::make_shared<const Context>(Context{&unit, std::move(source), owner.name()});
  const Stmts statements = parse_definitions(*context);
  const size_t earlier_methods = owner.methods().size();
  std::vector<ir::ClassType*> classes;
  try {
    add_classes(context, statements, classes);
    add_methods(context, statements, owner);
    compile_classes(classes);
    for (size_t i = earlier_methods; i < owner.methods().size(); ++i) owner.methods()[i]->graph();
  } catch (...) {
    owner.keep_methods(earlier_methods);
    for (const ir::ClassType* type : classes) unit.remove_class(std::string(type->name()));
    throw;
  }
}

void import_source(ir::Unit& unit, const std::string& qualifier, std::shared_ptr<const ir::Source> source,
                   const ArchiveContext& archive) {
  const Nesting nesting;
  const std::lock_guard lock(unit.mutex());
  const auto context = std::make_shared<const Context>(Context{&unit, std::move(source), qualifier, archive});
  const Stmts statements = parse_definitions(*context);
  for (const Stmt& stmt : statements) {
    if (!stmt.is(Stmt::Kind::Def)) continue;
    const std::string name(stmt.name);
    context->at(stmt.span, [&] {
      unit.add_function(qualifier + "." + name, make_function(context, stmt.def, nullptr, name));
    });
  }
  std::vector<ir::ClassType*> classes;
  add_classes(context, statements, classes);
}

void import_methods(ir::Unit& unit, ir::ClassType& owner, std::shared_ptr<const ir::Source> source,
                    const ArchiveContext& archive) {
  const std::lock_guard lock(unit.mutex());
  const auto context =
      std::make_shared<const Context>(Context{&unit, std::move(source), "__torch__", archive});
  add_methods(context, parse_definitions(*context), owner);
}

const ir::Function* call_method_of(const ir::ClassType& module) {
  const ir::Function* call = module.find_method("__call__");
  return call || module.flavor == Flavor::Class ? call : module.find_method("forward");
}

ir::ClassType* native_class(ir::Unit& unit, const std::string& qualified_name) {
  if (!qualified_name.starts_with("__torch__.torch.classes.")) return nullptr;
  const std::lock_guard lock(unit.mutex());
  ir::ClassType* known = unit.find_class(qualified_name);
  return known ? known : &unit.add_class(qualified_name, Flavor::Native);
}

std::unique_ptr<ir::Function> compile_body(ir::Unit& unit, const ir::Schema& schema, std::string_view body) {
  ir::Schema function = schema;
  Types results;
  for (const ir::Parameter& result : schema.results) results.push_back(result.type);
  if (results.size() != 1) {
    function.results = {
        {.type = results.empty() ? Type::of(TypeKind::None) : Type::tuple(std::move(results))}};
  }
  const auto context =
      std::make_shared<const Context>(Context{&unit, source_of("<" + schema.name + ">", body)});
  return make_function(context, std::move(function));
}

ir::TypePtr parse_type(ir::Unit& unit, std::string_view annotation) {
  const Context context{&unit, source_of("<type>", annotation)};
  return annotated_type(context, parse_expression(context.source));
}

}  // namespace rl::script
