// `if`, and the statements that leave a block early. Where one side of a branch always leaves, the
// statements after it move into the other side. Otherwise hidden variables say what happened.
#include "frontend/script/lowerer.h"
#include "ir/prim.h"

namespace rl::script {

struct Lowerer::Branch {
  // Whether anything that follows this branch can read the variable's value from it.
  bool supplies(std::string_view name) const {
    if (name.starts_with('$')) return scope.find(name);
    return flow == Flow::Jumps ? scope.find(name) != nullptr : flow != Flow::Returns && flow != Flow::Raises;
  }

  Scope scope;
  ir::Block* block = nullptr;
  Flow flow = Flow::Continues;
};

namespace {

bool always_leaves(Flow flow) { return flow == Flow::Jumps || flow == Flow::Returns; }

Flow either(Flow a, Flow b) {
  if (a == b || b == Flow::Raises) return a;
  if (a == Flow::Raises) return b;
  return always_leaves(a) && always_leaves(b) ? Flow::Jumps : Flow::MayLeave;
}

bool contains_jump(const Stmts& statements) {
  for (const Stmt& stmt : statements) {
    const bool jumps =
        stmt.is(Stmt::Kind::Return) || stmt.is(Stmt::Kind::Break) || stmt.is(Stmt::Kind::Continue);
    if (jumps || contains_jump(stmt.body) || contains_jump(stmt.otherwise)) return true;
  }
  return false;
}

// Whether the syntax shows that control never reaches the end.
bool never_ends(const Stmts& statements) {
  if (statements.empty()) return false;
  const Stmt& last = statements.back();
  switch (last.kind) {
    case Stmt::Kind::Return:
    case Stmt::Kind::Break:
    case Stmt::Kind::Continue:
    case Stmt::Kind::Raise: return true;
    case Stmt::Kind::If: return never_ends(last.body) && never_ends(last.otherwise);
    default: return false;
  }
}

bool only_raises(const Stmts& statements) { return never_ends(statements) && !contains_jump(statements); }

void prepend(const Stmts& statements, std::vector<const Stmt*>& rest) {
  for (auto stmt = statements.rbegin(); stmt != statements.rend(); ++stmt) rest.push_back(&*stmt);
}

// What a name stands for after a branch, unless it is a value on every side that supplies it.
std::optional<Binding> merged_non_value(const Binding* a, const Binding* b) {
  if (!a || !b) return Binding{.kind = Binding::Kind::Partial};
  if (a->value && b->value) return std::nullopt;
  if (a->kind == b->kind && a->text == b->text && a->closure == b->closure) return *a;
  if (a->kind == Binding::Kind::Invalid) return *a;
  return b->kind == Binding::Kind::Invalid ? *b : Binding{.kind = Binding::Kind::Partial};
}

}  // namespace

void Lowerer::in_scope(Scope& scope, ir::Block* block, FunctionRef<void()> emit) {
  Scope* outer = std::exchange(scope_, &scope);
  out_.in_block(block, emit);
  scope_ = outer;
}

Flow Lowerer::if_statement(const Stmt& stmt, Pending& rest) {
  const Condition test = condition(stmt.parts[0]);
  if (test.known) {
    refine(*test.known ? test.if_true : test.if_false);
    prepend(*test.known ? stmt.body : stmt.otherwise, rest);
    return Flow::Continues;
  }
  for (const bool side : {true, false}) {
    if (!only_raises(side ? stmt.body : stmt.otherwise)) continue;
    prepend(side ? stmt.otherwise : stmt.body, rest);
    return check(test, !side, [&] { return run(side ? stmt.body : stmt.otherwise); });
  }
  Pending after_true;
  Pending after_false;
  if (never_ends(stmt.body)) {
    after_false.swap(rest);
  } else if (never_ends(stmt.otherwise)) {
    after_true.swap(rest);
  }
  return branch(
      test, [&] { return run(stmt.body, std::move(after_true)); },
      [&] { return run(stmt.otherwise, std::move(after_false)); });
}

// A branch with one side that only raises. What follows it is the other side.
Flow Lowerer::check(const Condition& condition, bool passes_if, Body raise) {
  ir::Node* node = out_.add(ir::prim::If, {condition.value});
  out_.add_block(*node);
  out_.add_block(*node);
  Scope failing(scope_);
  in_scope(failing, node->blocks[passes_if ? 1 : 0], [&] {
    refine(passes_if ? condition.if_false : condition.if_true);
    raise();
  });
  refine(passes_if ? condition.if_true : condition.if_false);
  return Flow::Continues;
}

Flow Lowerer::branch(const Condition& condition, Body if_true, Body if_false) {
  ir::Node* node = out_.add(ir::prim::If, {condition.value});
  const auto emit = [&](const Refinements& refinements, Body body) {
    Branch side{Scope(scope_), out_.add_block(*node)};
    in_scope(side.scope, side.block, [&] {
      refine(refinements);
      side.flow = body();
    });
    return side;
  };
  Branch a = emit(condition.if_true, if_true);
  Branch b = emit(condition.if_false, if_false);
  for (const Scope::Entry& entry : a.scope.entries()) {
    if (entry.assigned) merge(entry.name, *node, a, b);
  }
  for (const Scope::Entry& entry : b.scope.entries()) {
    if (entry.assigned && !a.scope.assigns(entry.name)) merge(entry.name, *node, a, b);
  }
  return either(a.flow, b.flow);
}

Flow Lowerer::unless_left(Body rest) {
  return branch({variable(hidden::kLeft)}, [&] { return loop_ ? Flow::Jumps : Flow::Returns; }, rest);
}

void Lowerer::merge(std::string_view name, ir::Node& node, Branch& a, Branch& b) {
  if (!a.supplies(name) && !b.supplies(name)) return;
  const Binding* first = (a.supplies(name) ? a : b).scope.find(name);
  const Binding* second = (b.supplies(name) ? b : a).scope.find(name);
  if (std::optional<Binding> binding = merged_non_value(first, second)) return scope_->bind(name, *binding);

  const Binding* outer = scope_->find(name);
  const Types types = {first->value->type, second->value->type};
  TypePtr type = context_.archive || name == hidden::kResult ? unify_all(types) : unify(types[0], types[1]);
  if (!type && outer && outer->value && ir::is_subtype(*Type::union_of(types), *outer->value->type)) {
    type = outer->value->type;
  }
  if (!type) {
    const std::string why = text("is {} in one branch but {} in the other", *types[0], *types[1]);
    return scope_->bind(name, {.kind = Binding::Kind::Invalid, .text = why});
  }
  for (const Branch* side : {&a, &b}) {
    out_.in_block(side->block, [&] {
      Var* value = side->supplies(name) ? side->scope.find(name)->value : out_.uninitialized(type);
      side->block->outputs.push_back(ir::is_subtype(*value->type, *type) ? value : out_.cast(value, type));
    });
  }
  Var* merged = out_.graph.add_output(node, type);
  merged->name = name.substr(name.starts_with('$'));
  scope_->bind(name, {.value = merged, .depth = std::min({depth_, first->depth, second->depth})});
}

Flow Lowerer::return_statement(const Stmt& stmt) {
  Var* value = stmt.parts.empty() ? out_.none() : expression(stmt.parts[0], declared_result_);
  if (declared_result_) {
    if (stmt.parts.empty() && !ir::is_subtype(*value->type, *declared_result_)) {
      fail("the function must return {}, but can reach its end without a return", *declared_result_);
    }
    value = out_.convert(value, declared_result_, "the result");
  } else {
    TypePtr type = inferred_result_ ? unify(inferred_result_, value->type) : value->type;
    if (!type) fail("this returns {}, but an earlier statement returns {}", *value->type, *inferred_result_);
    inferred_result_ = std::move(type);
  }
  set_hidden(hidden::kResult, value);
  set_hidden(hidden::kLeft, out_.constant(true));
  if (loop_) {
    set_hidden(hidden::kReturned, variable(hidden::kLeft));
    set_hidden(hidden::kLooping, out_.constant(false));
  }
  return Flow::Returns;
}

Flow Lowerer::jump_statement(const Stmt& stmt) {
  const bool is_break = stmt.is(Stmt::Kind::Break);
  if (!loop_ || unrolling_) {
    fail("'{}' is {}", is_break ? "break" : "continue",
         unrolling_ ? "not allowed in a loop over a tuple or modules" : "outside a loop");
  }
  set_hidden(hidden::kLeft, out_.constant(true));
  if (is_break) set_hidden(hidden::kLooping, out_.constant(false));
  loop_has_break_ |= is_break;
  return Flow::Jumps;
}

}  // namespace rl::script
