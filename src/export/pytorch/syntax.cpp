#include "export/pytorch/syntax.h"

#include <algorithm>
#include <map>

namespace rl::pytorch {
namespace {

using Kind = Expr::Kind;

Exprs joined(ExprPtr first, Exprs rest) {
  rest.insert(rest.begin(), std::move(first));
  return rest;
}

// The variables in a target: those that it assigns, or those that it reads to find a place.
void add_target_variables(const ExprPtr& target, bool assigned, std::vector<size_t>& variables) {
  if (!target) return;
  if (target->is(Kind::Tuple)) {
    for (const ExprPtr& part : target->parts) add_target_variables(part, assigned, variables);
  } else if (target->is(Kind::Local) == assigned) {
    visit(target, [&](const Expr& part) {
      if (part.is(Kind::Local)) variables.push_back(part.index);
    });
  }
}

void append_fingerprint(const ExprPtr& expr, std::string& out) {
  out += '(';
  if (expr) {
    out += static_cast<char>('A' + static_cast<int>(expr->kind));
    out += std::to_string(expr->is(Kind::Local) ? expr->index : expr->text.size());
    out += ':';
    out += expr->text;
    for (const ExprPtr& part : expr->parts) append_fingerprint(part, out);
  }
  out += ')';
}

}  // namespace

ExprPtr make(Expr expr) { return std::make_shared<const Expr>(std::move(expr)); }
ExprPtr literal(std::string text) { return make({Kind::Literal, std::move(text)}); }
ExprPtr global(std::string name) { return make({Kind::Global, std::move(name)}); }
ExprPtr local(size_t variable) { return make({.kind = Kind::Local, .index = variable}); }
ExprPtr named(std::string name) { return make({Kind::Name, std::move(name)}); }

ExprPtr attribute(ExprPtr object, std::string name) {
  return make({Kind::Attribute, std::move(name), {std::move(object)}});
}

ExprPtr call(ExprPtr callee, Exprs arguments) {
  return make({Kind::Call, "", joined(std::move(callee), std::move(arguments))});
}

ExprPtr call(std::string function, Exprs arguments) {
  return call(global(std::move(function)), std::move(arguments));
}

ExprPtr method_call(ExprPtr receiver, std::string name, Exprs arguments) {
  return call(attribute(std::move(receiver), std::move(name)), std::move(arguments));
}

ExprPtr keyword(std::string name, ExprPtr value, std::string usual) {
  return make({.kind = Kind::Keyword,
               .text = std::move(name),
               .parts = {std::move(value)},
               .usual = std::move(usual)});
}

ExprPtr subscript(ExprPtr object, Exprs indices) {
  return make({Kind::Subscript, "", joined(std::move(object), std::move(indices))});
}

ExprPtr slice(ExprPtr start, ExprPtr stop, ExprPtr step) {
  return make({Kind::Slice, "", {std::move(start), std::move(stop), std::move(step)}});
}

ExprPtr unary(std::string symbol, ExprPtr operand) {
  return make({Kind::Unary, std::move(symbol), {std::move(operand)}});
}

ExprPtr binary(ExprPtr left, std::string symbol, ExprPtr right) {
  return make({Kind::Binary, std::move(symbol), {std::move(left), std::move(right)}});
}

ExprPtr list_of(Exprs items) { return make({Kind::List, "", std::move(items)}); }
ExprPtr tuple_of(Exprs items) { return make({Kind::Tuple, "", std::move(items)}); }

ExprPtr dict_of(const Exprs& keys_and_values) {
  Exprs pairs;
  for (size_t i = 0; i + 1 < keys_and_values.size(); i += 2) {
    pairs.push_back(make({Kind::Pair, "", {keys_and_values[i], keys_and_values[i + 1]}}));
  }
  return make({Kind::Dict, "", std::move(pairs)});
}

// `<` has no opposite, because of NaN.
ExprPtr negated(const ExprPtr& test) {
  constexpr std::pair<const char*, const char*> kOpposites[] = {
      {"==", "!="}, {"is", "is not"}, {"in", "not in"}, {"True", "False"}};
  if (test->is(Kind::Unary, "not ")) return test->parts[0];
  for (const auto& [one, other] : kOpposites) {
    if (!test->is(Kind::Binary) && !test->is(Kind::Literal)) break;
    if (test->text != one && test->text != other) continue;
    Expr opposite = *test;
    opposite.text = test->text == one ? other : one;
    return make(std::move(opposite));
  }
  return unary("not ", test);
}

ExprPtr with_effect(const ExprPtr& expr, Effect effect) {
  Expr changed = *expr;
  changed.effect = std::max(effect, expr->effect);
  return make(std::move(changed));
}

ExprPtr with_role(const ExprPtr& expr, Expr::Role role) {
  Expr changed = *expr;
  changed.role = role;
  return make(std::move(changed));
}

ExprPtr with_hint(const ExprPtr& expr, std::string hint) {
  Expr changed = *expr;
  changed.hint = std::move(hint);
  return make(std::move(changed));
}

Stmt assignment(ExprPtr target, ExprPtr value) {
  return {Stmt::Kind::Assign, std::move(value), std::move(target)};
}

Stmt evaluation(ExprPtr value) { return {Stmt::Kind::Evaluate, std::move(value)}; }

bool always_leaves(const Stmts& block) {
  if (block.empty()) return false;
  const Stmt& last = block.back();
  switch (last.kind) {
    case Stmt::Kind::Return:
    case Stmt::Kind::Raise:
    case Stmt::Kind::Break:
    case Stmt::Kind::Continue: return true;
    case Stmt::Kind::If: return always_leaves(last.body) && always_leaves(last.otherwise);
    case Stmt::Kind::With: return always_leaves(last.body);
    default: return false;
  }
}

bool is_left_out(const ExprPtr& argument) {
  return argument->is(Kind::Keyword) && argument->parts[0]->is(Kind::Literal, argument->usual);
}

Effect effect_of(const ExprPtr& expr) {
  Effect effect = Effect::None;
  visit(expr, [&](const Expr& part) { effect = std::max(effect, part.effect); });
  return effect;
}

void visit(const ExprPtr& expr, Visit each) {
  if (!expr) return;
  each(*expr);
  for (const ExprPtr& part : expr->parts) visit(part, each);
}

void visit(const Stmt& stmt, Visit each) {
  visit(stmt.value, each);
  visit(stmt.target, each);
  for (const Stmt& inner : stmt.body) visit(inner, each);
  for (const Stmt& inner : stmt.otherwise) visit(inner, each);
}

void visit_statements(const Stmts& block, FunctionRef<void(const Stmt&)> each) {
  for (const Stmt& stmt : block) {
    each(stmt);
    visit_statements(stmt.body, each);
    visit_statements(stmt.otherwise, each);
  }
}

ExprPtr replaced(const ExprPtr& expr, Replace replace) {
  if (!expr) return nullptr;
  if (ExprPtr replacement = replace(expr)) return replacement;
  Exprs parts;
  for (const ExprPtr& part : expr->parts) parts.push_back(replaced(part, replace));
  if (parts == expr->parts) return expr;
  Expr changed = *expr;
  changed.parts = std::move(parts);
  return make(std::move(changed));
}

void replace_in(Stmt& stmt, Replace replace) {
  stmt.value = replaced(stmt.value, replace);
  stmt.target = replaced(stmt.target, replace);
  for (Stmt& inner : stmt.body) replace_in(inner, replace);
  for (Stmt& inner : stmt.otherwise) replace_in(inner, replace);
}

std::vector<size_t> reads_of(const Stmt& stmt) {
  std::vector<size_t> variables;
  visit(stmt.value, [&](const Expr& part) {
    if (part.is(Kind::Local)) variables.push_back(part.index);
  });
  add_target_variables(stmt.target, false, variables);
  return variables;
}

std::vector<size_t> writes_of(const Stmt& stmt) {
  std::vector<size_t> variables;
  add_target_variables(stmt.target, true, variables);
  return variables;
}

std::string fingerprint(const Stmt& stmt) {
  std::string out = std::to_string(static_cast<int>(stmt.kind)) + stmt.text;
  append_fingerprint(stmt.value, out);
  append_fingerprint(stmt.target, out);
  for (const Stmts* block : {&stmt.body, &stmt.otherwise}) {
    out += '{';
    for (const Stmt& inner : *block) out += fingerprint(inner);
    out += '}';
  }
  return out;
}

std::string fingerprint_without_names(Stmt stmt) {
  std::map<std::string, size_t> numbers;
  size_t count = 0;
  const auto number = [&](const ExprPtr& expr) -> ExprPtr {
    if (!expr->is(Kind::Name)) return nullptr;
    return local(numbers.try_emplace(expr->text, count++).first->second);
  };
  stmt.value = replaced(stmt.value, number);
  for (Stmt& inner : stmt.body) {
    // Outside any branch or loop, it does not matter whether an assignment takes a name that was used before.
    if (stmt.is(Stmt::Kind::Def) && inner.is(Stmt::Kind::Assign) && inner.target->is(Kind::Name)) {
      inner.value = replaced(inner.value, number);
      numbers.erase(inner.target->text);
    }
    replace_in(inner, number);
  }
  return fingerprint(stmt);
}

}  // namespace rl::pytorch
