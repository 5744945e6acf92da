#include "frontend/script/functions.h"

#include "frontend/script/cleanup.h"
#include "frontend/script/lowerer.h"
#include "ir/prim.h"

namespace rl::script {
namespace {

using Emit = FunctionRef<Var*(Emitter& out, const Vars& inputs)>;

void build(ir::Graph& graph, const Context& context, Span span, const ir::ClassType* owner,
           const ir::Schema& schema, Emit emit) {
  Emitter out(graph, context.archive.has_value(), context.unit ? context.unit->fallback.get() : nullptr);
  const ir::Frame frame{.class_name = owner ? owner->short_name() : "", .method = schema.name};
  out.origin = {std::make_shared<ir::Frame>(frame), {context.source, span.begin, span.end}};
  for (const ir::Parameter& parameter : schema.parameters)
    graph.add_input(graph.body(), parameter.type, parameter.name);
  try {
    graph.body().outputs = {emit(out, graph.body().inputs)};
  } catch (Error& error) {
    if (!context.archive) out.origin.frame = nullptr;  // the line is enough in the user's own text
    error.locate("", out.origin.place());
    throw;
  }
  drop_unused(graph);
}

Var* call_method(Emitter& out, Var* module, const std::string& name, const Vars& inputs) {
  const ir::Function* method = module->type->class_type()->find_method(name);
  if (!method) fail("{} has no method '{}'", *module->type, name);
  Arguments given{{module}};
  for (Var* input : inputs) given.push_back({input});
  return out.named(ir::prim::CallMethod, name, out.match(method->schema(), given),
                   method->schema().results[0].type);
}

// A hook that returns None changes nothing. One before forward may return a lone input without its tuple.
Var* call_with_hooks(Emitter& out, const Hooks& hooks, const Vars& inputs) {
  Var* module = inputs[0];
  if (!module->type->is(TypeKind::Class)) fail("the first parameter of forward must be the module");
  Var* arguments = out.tuple(Vars(inputs.begin() + 1, inputs.end()));
  for (const std::string& hook : hooks.before) {
    Var* changed = call_method(out, module, hook, {arguments});
    if (changed->type->is(TypeKind::None)) continue;
    arguments = ir::tuple_elements(*changed->type) ? changed : out.tuple({changed});
  }
  Var* result = call_method(out, module, "forward", out.unpack_tuple(arguments));
  for (const std::string& hook : hooks.after) {
    Var* changed = call_method(out, module, hook, {arguments, result});
    if (!changed->type->is(TypeKind::None)) result = changed;
  }
  return result;
}

}  // namespace

Value constant_value(const Context& context, const Expr& expr, const TypePtr& type) {
  if (expr.is(Expr::Kind::Literal) && (!type || ir::conforms(expr.value, *type))) return expr.value;
  ir::Graph scratch;
  Emitter out(scratch, context.archive.has_value());
  Var* var = Lowerer(context, out).expression(expr, type);
  std::optional<Value> value = evaluate(var);
  if (value && type && !ir::conforms(*value, *type)) value = evaluate(out.convert(var, type, "the value"));
  if (!value) fail("expected a constant");
  return *value;
}

std::unique_ptr<ir::Function> make_function(const ContextPtr& context, std::shared_ptr<const Def> def,
                                            ir::ClassType* owner, std::string name) {
  const auto declare = [=] {
    ir::Schema schema = signature(*context, *def, owner);
    schema.name = name;
    return schema;
  };
  const auto lower = [=](const ir::Schema& schema, ir::Graph& graph) {
    build(graph, *context, def->span, owner, schema, [&](Emitter& out, const Vars& inputs) {
      if (owner && owner->flavor == Flavor::Interface) fail("an interface's method has no body");
      Lowerer lowerer(*context, out);
      if (owner && owner->flavor == Flavor::Class && name == "__init__" && !context->archive) {
        lowerer.initialised_class = owner;
      }
      if (!def->unparsed_body) return lowerer.function(schema, inputs, def->body);
      return lowerer.function(schema, inputs, parse_statements(context->source, *def->unparsed_body));
    });
    if (owner && context->archive && context->archive->restore_frames) {
      context->archive->restore_frames(owner->name() + "." + name, graph);
    }
  };
  auto function = std::make_unique<ir::Function>(*context->unit, name, declare, lower);
  function->definition = {context->source, def->span.begin, std::max(def->span.end, def->end)};
  return function;
}

std::unique_ptr<ir::Function> make_function(const ContextPtr& context, ir::Schema schema) {
  const auto lower = [context](const ir::Schema& declared, ir::Graph& graph) {
    build(graph, *context, {}, nullptr, declared, [&](Emitter& out, const Vars& inputs) {
      return Lowerer(*context, out)
          .function(declared, inputs, parse_statements(context->source, whole(*context->source)));
    });
  };
  return std::make_unique<ir::Function>(*context->unit, schema.name, [schema] { return schema; }, lower);
}

std::unique_ptr<ir::Function> make_hooked_call(const ContextPtr& context, Span span,
                                               const ir::ClassType& module, Hooks hooks) {
  const auto declare = [&module] {
    const ir::Function* forward = module.find_method("forward");
    if (!forward || forward->schema().parameters.empty())
      fail("{} has hooks but no forward", module.short_name());
    return ir::Schema{.name = "__call__", .parameters = forward->schema().parameters};
  };
  const auto lower = [=, &module](const ir::Schema& schema, ir::Graph& graph) {
    build(graph, *context, span, &module, schema,
          [&](Emitter& out, const Vars& inputs) { return call_with_hooks(out, hooks, inputs); });
  };
  return std::make_unique<ir::Function>(*context->unit, "__call__", declare, lower);
}

}  // namespace rl::script
