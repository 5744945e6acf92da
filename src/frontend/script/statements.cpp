// Bodies and simple statements.
#include <algorithm>

#include "frontend/script/lowerer.h"
#include "frontend/script/nesting.h"

namespace rl::script {
namespace {

// A node, its values and its origin.
constexpr size_t kBytesPerVar = 256;

// PyTorch knows these managers by name, and converts the operands of what runs inside them.
bool is_autocast(const ir::ClassType* type) {
  return type && type->name().starts_with("__torch__.torch.") && type->short_name() == "autocast" &&
         type->find_field("device") && type->find_field("_enabled");
}

bool is_sequence_target(const Expr& target) {
  return target.is(Expr::Kind::Tuple) || target.is(Expr::Kind::List);
}

}  // namespace

Var* Lowerer::function(const ir::Schema& schema, const Vars& inputs, const Stmts& body) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]->name.empty()) inputs[i]->name = schema.parameters[i].name;
    scope_->bind(schema.parameters[i].name, {.value = inputs[i]});
  }
  declared_result_ = schema.results[0].type;
  Var* no = out_.constant(false);
  for (const std::string_view flag : {hidden::kLeft, hidden::kReturned, hidden::kLooping})
    set_hidden(flag, no);
  const Stmt implicit_return{.kind = Stmt::Kind::Return,
                             .span = {out_.origin.range.begin, out_.origin.range.end}};
  if (run(body, {&implicit_return}) != Flow::Raises) return variable(hidden::kResult);
  return out_.uninitialized(declared_result_ ? declared_result_ : Type::of(TypeKind::None));
}

// Gives the previous place. An error leaves the innermost one behind, for whoever catches it.
Span Lowerer::place(Span span) {
  ir::SourceRange& range = out_.origin.range;
  if (range.source != context_.source) return span;  // a library function stays at its call
  // Unrolled loops multiply, so a short source could otherwise keep the compiler busy for ever.
  if (std::max<size_t>(++steps_, out_.graph.var_count()) > limits::kProgramSize)
    fail("this function is too large to compile");
  Budget::require_room(out_.graph.var_count() * kBytesPerVar);
  return {std::exchange(range.begin, span.begin), std::exchange(range.end, span.end)};
}

Flow Lowerer::run(const Stmts& statements, Pending rest) {
  const Nesting nesting;
  for (auto stmt = statements.rbegin(); stmt != statements.rend(); ++stmt) rest.push_back(&*stmt);
  while (!rest.empty()) {
    const Stmt& stmt = *rest.back();
    rest.pop_back();
    const Span outer = place(stmt.span);
    const int outer_depth = std::exchange(depth_, stmt.depth);
    Flow flow = statement(stmt, rest);
    if (flow == Flow::MayLeave && !rest.empty()) flow = unless_left([&] { return run({}, std::move(rest)); });
    depth_ = outer_depth;
    place(outer);
    if (flow != Flow::Continues) return flow;
  }
  return Flow::Continues;
}

Flow Lowerer::statement(const Stmt& stmt, Pending& rest) {
  switch (stmt.kind) {
    case Stmt::Kind::If: return if_statement(stmt, rest);
    case Stmt::Kind::While: return while_statement(stmt);
    case Stmt::Kind::For: return for_statement(stmt);
    case Stmt::Kind::With: return with_statement(stmt);
    case Stmt::Kind::Return: return return_statement(stmt);
    case Stmt::Kind::Raise: return raise_statement(stmt);
    case Stmt::Kind::Assert: return assert_statement(stmt);
    case Stmt::Kind::Break:
    case Stmt::Kind::Continue: return jump_statement(stmt);
    case Stmt::Kind::Evaluate: expression(stmt.parts[0]); break;
    case Stmt::Kind::Assign: assign_statement(stmt); break;
    case Stmt::Kind::Declare: declare_statement(stmt); break;
    case Stmt::Kind::Update: update_statement(stmt); break;
    case Stmt::Kind::Delete:
      for (const Expr& target : stmt.parts) delete_target(target);
      break;
    case Stmt::Kind::Def:
      scope_->bind(stmt.name, {.kind = Binding::Kind::Closure, .closure = stmt.def.get()});
      break;
    case Stmt::Kind::Class: fail("a class cannot be defined inside a function");
  }
  return Flow::Continues;
}

void Lowerer::assign_statement(const Stmt& stmt) {
  const Expr& source = stmt.parts.back();
  const std::span<const Expr> targets(stmt.parts.data(), stmt.parts.size() - 1);
  if (const std::optional<std::string> name = global_name(source);
      name && name->starts_with("__torch__.") && targets[0].is(Expr::Kind::Name) && !global_value(*name)) {
    return scope_->bind(targets[0].name, {.kind = Binding::Kind::Global, .text = *name});
  }
  Var* value = expression(source, hint_for(targets[0]));
  if (targets.size() > 1 && value->name.empty()) value->name = "_";  // shared, so no longer a literal
  for (const Expr& target : targets) assign(target, value);
}

TypePtr Lowerer::hint_for(const Expr& target) {
  const bool is_field = target.is(Expr::Kind::Attribute) && target.parts[0].is(Expr::Kind::Name);
  if (!is_field && !target.is(Expr::Kind::Name)) return nullptr;
  const Binding* binding = scope_->find(is_field ? target.parts[0].name : target.name);
  if (!binding || !binding->value) return nullptr;
  if (!is_field) return binding->depth < depth_ && !context_.archive ? binding->value->type : nullptr;
  const ir::ClassType* owner = binding->value->type->class_type();
  const std::optional<size_t> slot = owner ? owner->find_field(target.name) : std::nullopt;
  return slot ? owner->fields()[*slot].type : nullptr;
}

void Lowerer::declare_statement(const Stmt& stmt) {
  const TypePtr type = annotated_type(context_, stmt.parts[1]);
  if (stmt.parts.size() < 3) fail("a variable that is declared with a type needs a value");
  Var* value = out_.cast(out_.convert(expression(stmt.parts[2], type), type, "the value"), type);
  assign(stmt.parts[0], value);
}

void Lowerer::assign(const Expr& target, Var* value) {
  if (is_sequence_target(target)) return assign_items(target.parts, value);
  switch (target.kind) {
    case Expr::Kind::Name: return assign_name(target.name, value);
    case Expr::Kind::Attribute: return set_attribute(expression(target.parts[0]), target.name, value);
    case Expr::Kind::Subscript: return assign_subscript(target, value);
    default: fail("only names, attributes, subscripts and tuples of them can be assigned to");
  }
}

void Lowerer::assign_items(const std::vector<Expr>& targets, Var* value) {
  const size_t star = std::ranges::find(targets, Expr::Kind::Starred, &Expr::kind) - targets.begin();
  Vars values;
  if (star == targets.size()) {
    values = out_.unpack(value, targets.size());
  } else {
    if (!ir::tuple_elements(*value->type)) fail("a starred target needs a tuple, not {}", *value->type);
    values = out_.unpack_tuple(value);
    if (values.size() + 1 < targets.size()) {
      fail("expected at least {} values to unpack but found {}", targets.size() - 1, values.size());
    }
    const auto first = values.begin() + static_cast<ptrdiff_t>(star);
    const auto last = values.end() - static_cast<ptrdiff_t>(targets.size() - star - 1);
    Var* starred = out_.tuple(Vars(first, last));
    values.insert(values.erase(first, last), starred);
  }
  for (size_t i = 0; i < targets.size(); ++i) assign(i == star ? targets[i].parts[0] : targets[i], values[i]);
}

// A variable from an enclosing block keeps its type where PyTorch would convert to it.
void Lowerer::assign_name(std::string_view name, Var* value) {
  int depth = depth_;
  const Binding* previous = scope_->find(name);
  if (previous && previous->value && previous->depth < depth_) {
    depth = previous->depth;
    const TypePtr type = previous->value->type;
    if (!context_.archive && conversion_cost(*value->type, value, *type) < cost::kLenient) {
      value = out_.convert(value, type, name);
    }
  }
  if (value->name.empty()) value->name = name;
  scope_->bind(name, {.value = value, .depth = depth});
}

void Lowerer::update_statement(const Stmt& stmt) {
  const Expr& target = stmt.parts[0];
  if (target.is(Expr::Kind::Subscript)) return update_subscript(stmt);
  Var* object = target.is(Expr::Kind::Attribute) ? expression(target.parts[0]) : nullptr;
  Var* current = object ? attribute(object, target.name) : expression(target);
  Var* updated = update(stmt.name, current, expression(stmt.parts[1], current->type));
  object ? set_attribute(object, target.name, updated) : assign(target, updated);
}

void Lowerer::delete_target(const Expr& target) {
  if (target.is(Expr::Kind::Name)) {
    variable(target.name);
    scope_->bind(target.name, {.kind = Binding::Kind::Invalid, .text = "has been deleted"});
  } else if (target.is(Expr::Kind::Subscript) && !target.parts[1].is(Expr::Kind::Slice)) {
    Var* container = expression(target.parts[0]);
    Var* index = expression(target.parts[1]);
    if (!call_special(container, "__delitem__", {index})) out_.call("aten::Delete", {container, index});
  } else {
    fail("only variables and single items of lists and dicts can be deleted");
  }
}

Flow Lowerer::with_statement(const Stmt& stmt) {
  const Expr& opener = stmt.parts[0];
  const auto calls = [&](const char* name) {
    return opener.is(Expr::Kind::Call) && global_name(opener.parts[0]) == name;
  };
  if (calls("torch.no_grad") || calls("torch.enable_grad") || calls("torch.set_grad_enabled")) {
    Var* enabled = out_.call("aten::is_grad_enabled", {});
    if (calls("torch.set_grad_enabled")) {
      expression(opener);
    } else {
      out_.call("aten::set_grad_enabled", {out_.constant(calls("torch.enable_grad"))});
    }
    const Flow flow = run(stmt.body);
    out_.call("aten::set_grad_enabled", {enabled});
    return flow;
  }
  Var* manager = expression(opener);
  if (is_autocast(manager->type->class_type()))
    out_.call("relight::enter_autocast", {attribute(manager, "device"), attribute(manager, "_enabled")});
  Var* entered = call_method(manager, "__enter__", {});
  if (stmt.parts.size() > 1) assign(stmt.parts[1], entered);
  const Flow flow = run(stmt.body);
  call_method(manager, "__exit__", Arguments(3, {out_.none()}));
  return flow;
}

Flow Lowerer::raise_statement(const Stmt& stmt) {
  if (stmt.parts.empty()) return raise(out_.constant(""), "Exception");
  const Expr& exception = stmt.parts[0];
  const bool called = exception.is(Expr::Kind::Call);
  const std::optional<std::string> name = global_name(called ? exception.parts[0] : exception);
  if (!name) fail("only an exception such as ValueError(\"...\") can be raised");
  const Vars details =
      called ? items(std::span(exception.parts).subspan(1), [](size_t) { return nullptr; }) : Vars();
  if (details.empty()) return raise(out_.constant(""), *name);
  return raise(details.size() == 1 ? details[0] : out_.tuple(details), *name);
}

Flow Lowerer::raise(Var* message, std::string_view class_name) {
  out_.call("prim::RaiseException",
            {call_unary_builtin("str", message), out_.constant(text("builtins.{}", class_name))});
  return Flow::Raises;
}

Flow Lowerer::assert_statement(const Stmt& stmt) {
  const auto fail_assertion = [&] {
    Var* message = stmt.parts.size() > 1 ? expression(stmt.parts[1]) : out_.constant("");
    return raise(message, "AssertionError");
  };
  const Condition holds = condition(stmt.parts[0]);
  if (holds.known) return *holds.known ? Flow::Continues : fail_assertion();
  return check(holds, true, fail_assertion);
}

}  // namespace rl::script
