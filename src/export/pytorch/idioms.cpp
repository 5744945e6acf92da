#include <algorithm>
#include <map>

#include "export/pytorch/layout.h"
#include "export/pytorch/rewrites.h"

namespace rl::pytorch {
namespace {

bool is_same(const ExprPtr& a, const ExprPtr& b) { return on_one_line(a) == on_one_line(b); }

// Where only truth matters, bool() says nothing.
ExprPtr as_test(const ExprPtr& test) {
  if (test->is(Expr::Kind::Call) && test->parts[0]->is(Expr::Kind::Global, "bool")) return test->parts[1];
  if (test->is(Expr::Kind::Unary, "not ")) return unary("not ", as_test(test->parts[0]));
  if (!test->is(Expr::Kind::Binary, "and") && !test->is(Expr::Kind::Binary, "or")) return test;
  return binary(as_test(test->parts[0]), test->text, as_test(test->parts[1]));
}

// The name of the method, if the expression calls one with a single positional argument.
std::string_view method_with_operand(const Expr& expr) {
  const bool fits = expr.is(Expr::Kind::Call) && expr.parts.size() == 2 &&
                    expr.parts[0]->is(Expr::Kind::Attribute) && expr.role == Expr::Role::InPlace &&
                    !expr.parts[1]->is(Expr::Kind::Keyword);
  return fits ? std::string_view(expr.parts[0]->text) : std::string_view();
}

// x = x.add_(y) is x += y, and x[i].copy_(y) is x[i] = y.
void use_assignment_syntax(Stmt& stmt) {
  static const std::map<std::string_view, std::string> updates = {
      {"add_", "+="}, {"sub_", "-="}, {"mul_", "*="}, {"div_", "/="}};
  const ExprPtr value = stmt.value;
  const bool assigns_name = stmt.is(Stmt::Kind::Assign) && stmt.target->is(Expr::Kind::Name);
  if (assigns_name && value->role == Expr::Role::Number && is_same(stmt.target, value->parts[0])) {
    stmt = {.kind = Stmt::Kind::Update,
            .value = value->parts[1],
            .target = stmt.target,
            .text = value->text + "="};
    return;
  }
  const std::string_view method = method_with_operand(*value);
  if (method.empty() || effect_of(value->parts[1]) == Effect::Writes) return;
  const ExprPtr receiver = value->parts[0]->parts[0];
  const bool stands_alone = stmt.is(Stmt::Kind::Evaluate);
  if (stands_alone && receiver->role == Expr::Role::View && effect_of(receiver) != Effect::Writes &&
      (method == "copy_" || method == "fill_")) {
    stmt = assignment(receiver, value->parts[1]);
  } else if (updates.contains(method) && assigns_name && is_same(stmt.target, receiver)) {
    stmt = {
        .kind = Stmt::Kind::Update, .value = value->parts[1], .target = receiver, .text = updates.at(method)};
  }
}

bool continues(const Stmts& body) {
  return std::ranges::any_of(body, [](const Stmt& stmt) {
    return stmt.is(Stmt::Kind::Continue) ||
           (!stmt.is_loop() && (continues(stmt.body) || continues(stmt.otherwise)));
  });
}

// The IR tests a loop's condition once before it and again at the end of each trip.
bool recover_while(Stmt& loop, const ExprPtr& first_test) {
  if (!loop.is(Stmt::Kind::While) || !loop.value->is(Expr::Kind::Literal) || loop.body.empty()) return false;
  const Stmt& last = loop.body.back();
  const bool only_breaks = last.is(Stmt::Kind::If) && last.otherwise.empty() && last.body.size() == 1 &&
                           last.body[0].is(Stmt::Kind::Break);
  if (!only_breaks || !is_same(negated(last.value), first_test) || continues(loop.body)) return false;
  loop.value = negated(last.value);
  loop.body.pop_back();
  return true;
}

bool assigns(const Stmts& block, const std::string& name) {
  bool found = false;
  visit_statements(block, [&](const Stmt& stmt) {
    visit(stmt.target, [&](const Expr& part) {
      found |= part.is(Expr::Kind::Name, name) && !stmt.target->is(Expr::Kind::Subscript);
    });
  });
  return found;
}

size_t mentions(const Stmt& stmt, const std::string& name) {
  size_t count = 0;
  visit(stmt, [&](const Expr& part) { count += part.is(Expr::Kind::Name, name); });
  return count;
}

// An archive has a `for` that can end early as `i = 0`, then `if n > 0:` around a loop that counts.
bool recover_counter(Stmt& branch, const Stmts& done) {
  if (!branch.value->is(Expr::Kind::Binary, ">") || !branch.value->parts[1]->is(Expr::Kind::Literal, "0"))
    return false;
  for (auto earlier = done.rbegin(); earlier != done.rend() && earlier->is(Stmt::Kind::Assign); ++earlier) {
    if (!earlier->target->is(Expr::Kind::Name)) break;
    if (earlier->value->is(Expr::Kind::Literal, "0") &&
        recover_while(branch.body[0], binary(earlier->target, "<", branch.value->parts[0])))
      return true;
    if (mentions(branch.body[0].body.empty() ? branch : evaluation(branch.body[0].body.back().value),
                 earlier->target->text))
      break;
  }
  return false;
}

// `i = 0`, then `while i < n:` that ends with `i += 1`, is a `for` if nothing else touches either.
void recover_for(Stmts& block, const Stmt& definition) {
  for (size_t at = 0; at < block.size(); ++at) {
    Stmt& loop = block[at];
    recover_for(loop.body, definition);
    recover_for(loop.otherwise, definition);
    if (at == 0 || !loop.is(Stmt::Kind::While) || !loop.value->is(Expr::Kind::Binary, "<") ||
        loop.body.empty())
      continue;
    const ExprPtr counter = loop.value->parts[0];
    const ExprPtr limit = loop.value->parts[1];
    const Stmt step{.kind = Stmt::Kind::Update, .value = literal("1"), .target = counter, .text = "+="};
    const Stmts body(loop.body.begin(), loop.body.end() - 1);
    const bool is_counted = loop.value->role == Expr::Role::Count && counter->is(Expr::Kind::Name) &&
                            limit->parts.empty() &&
                            fingerprint(block[at - 1]) == fingerprint(assignment(counter, literal("0"))) &&
                            fingerprint(loop.body.back()) == fingerprint(step);
    if (!is_counted || continues(body) || assigns(body, counter->text) || assigns(body, limit->text) ||
        mentions(definition, counter->text) != mentions(loop, counter->text) + 1) {
      continue;
    }
    loop = {Stmt::Kind::For, call("range", {limit}), counter, body};
    block.erase(block.begin() + static_cast<ptrdiff_t>(--at));
  }
}

// Removes the jumps that lead where control would go anyway.
void drop_final(Stmts& block, Stmt::Kind jump) {
  if (block.empty()) return;
  Stmt& last = block.back();
  if (last.is(jump) && (!last.value || last.value->is(Expr::Kind::Literal, "None"))) return block.pop_back();
  if (!last.is(Stmt::Kind::If) && !last.is(Stmt::Kind::With)) return;
  drop_final(last.body, jump);
  drop_final(last.otherwise, jump);
}

void swap_sides(Stmt& branch) {
  branch.value = negated(branch.value);
  std::swap(branch.body, branch.otherwise);
}

void add_branch(Stmt branch, Stmts& done) {
  branch.value = as_test(branch.value);
  const bool ends_chain =
      branch.otherwise.size() == 1 && branch.otherwise[0].is(Stmt::Kind::Raise) && branch.body.size() > 1;
  const bool exits_second = always_leaves(branch.otherwise) && !always_leaves(branch.body) && !ends_chain;
  if ((branch.body.empty() && !branch.otherwise.empty()) || exits_second) swap_sides(branch);
  if (branch.otherwise.empty() && branch.body.size() == 1 &&
      (recover_while(branch.body[0], branch.value) || recover_counter(branch, done))) {
    return done.push_back(std::move(branch.body[0]));
  }
  if (branch.body.empty() && effect_of(branch.value) != Effect::Writes) return;
  Stmts rest;
  if (always_leaves(branch.body)) rest.swap(branch.otherwise);
  done.push_back(std::move(branch));
  std::ranges::move(rest, std::back_inserter(done));
}

// An archive has `assert` as an error of no particular class, whose message starts with that class's name.
void name_assertion(Stmt& raise) {
  constexpr std::string_view kPrefix = "\"AssertionError: ";
  if (!raise.value->is(Expr::Kind::Call)) return;
  const ExprPtr message = raise.value->parts[1];
  const bool is_sum = message->is(Expr::Kind::Binary, "+");
  const ExprPtr start = is_sum ? message->parts[0] : message;
  if (!start->is(Expr::Kind::Literal) || !start->text.starts_with(kPrefix)) return;
  const ExprPtr rest = literal("\"" + start->text.substr(kPrefix.size()));
  const bool has_rest = rest->text != "\"\"";
  const ExprPtr error = global("AssertionError");
  if (is_sum) {
    raise.value = call(error, {has_rest ? binary(rest, "+", message->parts[1]) : message->parts[1]});
  } else {
    raise.value = has_rest ? call(error, {rest}) : error;
  }
}

// `not a < b` is `a >= b` for ints, though not for floats.
ExprPtr without_negation(const ExprPtr& expr) {
  static const std::map<std::string, std::string> opposites = {
      {"<", ">="}, {"<=", ">"}, {">", "<="}, {">=", "<"}};
  if (!expr->is(Expr::Kind::Unary, "not ")) return nullptr;
  const Expr& test = *expr->parts[0];
  if (test.role != Expr::Role::Count || !opposites.contains(test.text)) return nullptr;
  return binary(test.parts[0], opposites.at(test.text), test.parts[1]);
}

void rewrite(Stmts& block) {
  Stmts done;
  for (Stmt& stmt : block) {
    if (stmt.is_loop()) drop_final(stmt.body, Stmt::Kind::Continue);
    rewrite(stmt.body);
    rewrite(stmt.otherwise);
    if (stmt.is(Stmt::Kind::If)) {
      add_branch(std::move(stmt), done);
      continue;
    }
    const bool assigns_name = stmt.is(Stmt::Kind::Assign) && stmt.target->is(Expr::Kind::Name);
    if (assigns_name && stmt.value->is(Expr::Kind::Name, stmt.target->text)) continue;
    if (stmt.is(Stmt::Kind::Assign) || stmt.is(Stmt::Kind::Evaluate)) use_assignment_syntax(stmt);
    if (stmt.is(Stmt::Kind::Raise)) name_assertion(stmt);
    done.push_back(std::move(stmt));
  }
  block = std::move(done);
}

}  // namespace

void apply_idioms(Stmt& definition) {
  const bool returns_nothing = definition.target && definition.target->is(Expr::Kind::Literal, "None");
  if (returns_nothing) drop_final(definition.body, Stmt::Kind::Return);
  rewrite(definition.body);
  recover_for(definition.body, definition);
  replace_in(definition, &without_negation);
}

}  // namespace rl::pytorch
