#include <algorithm>
#include <optional>

#include "export/pytorch/layout.h"
#include "export/pytorch/rewrites.h"

namespace rl::pytorch {
namespace {

using Kind = Expr::Kind;

// How many statements a value may be moved past, which keeps the search linear.
constexpr size_t kReach = 32;
// A value this short is better in place, even on a line that then has to be broken.
constexpr size_t kShort = 24;
constexpr size_t kLongest = 3 * kLineWidth;

bool commute(Effect a, Effect b) {
  return a == Effect::None || b == Effect::None || (a == Effect::Reads && b == Effect::Reads);
}

Effect statement_effect(const Stmt& stmt) {
  if (stmt.is(Stmt::Kind::Delete) || (stmt.is(Stmt::Kind::Assign) && writes_of(stmt).empty()))
    return Effect::Writes;
  const bool may_leave = !stmt.is(Stmt::Kind::Assign) && !stmt.is(Stmt::Kind::Evaluate);
  Effect effect = std::max(effect_of(stmt.value), may_leave ? Effect::Reads : Effect::None);
  for (const Stmt& inner : stmt.body) effect = std::max(effect, statement_effect(inner));
  for (const Stmt& inner : stmt.otherwise) effect = std::max(effect, statement_effect(inner));
  return effect;
}

bool assigns_any(const Stmt& stmt, const std::vector<size_t>& variables) {
  const auto assigns = [&](const Stmt& inner) { return assigns_any(inner, variables); };
  const std::vector<size_t> written = writes_of(stmt);
  return std::ranges::find_first_of(written, variables) != written.end() ||
         std::ranges::any_of(stmt.body, assigns) || std::ranges::any_of(stmt.otherwise, assigns);
}

// A read that always happens, and the strongest effect of what its statement has done by then.
struct Read {
  size_t variable;
  Effect earlier;
};

void find_reads(const ExprPtr& expr, Effect& earlier, std::vector<Read>& reads) {
  if (!expr) return;
  if (expr->is(Kind::Local)) reads.push_back({expr->index, earlier});
  const bool is_lazy =
      expr->is(Kind::Conditional) || expr->is(Kind::Binary, "and") || expr->is(Kind::Binary, "or");
  for (size_t i = 0; i < (is_lazy ? 1 : expr->parts.size()); ++i) find_reads(expr->parts[i], earlier, reads);
  earlier = std::max(earlier, is_lazy ? effect_of(expr) : expr->effect);
}

// It stays a statement, so that a run of them can become a loop.
bool calls_child(const ExprPtr& value) {
  return value->is(Kind::Call) && value->parts[0]->role == Expr::Role::Child;
}

bool is_whole_slice(const ExprPtr& index) { return index->is(Kind::Slice) && index->parts == Exprs(3); }

// x[:, a][:, :, b] as one subscript, or null. `...` and None do not line up in this way.
ExprPtr merged_views(const Expr& outer) {
  const ExprPtr& inner = outer.parts[0];
  const auto is_plain = [](const ExprPtr& index) {
    return !index->is(Kind::Literal, "...") && effect_of(index) != Effect::Writes;
  };
  if (!std::all_of(inner->parts.begin() + 1, inner->parts.end(), is_plain) ||
      !std::all_of(outer.parts.begin() + 1, outer.parts.end(), is_plain)) {
    return nullptr;
  }
  Expr merged = *inner;
  size_t place = 1;
  for (size_t i = 1; i < outer.parts.size(); ++i, ++place) {
    while (place < merged.parts.size() && !merged.parts[place]->is(Kind::Slice)) ++place;
    if (place == merged.parts.size()) merged.parts.push_back(slice());
    if (is_whole_slice(outer.parts[i])) continue;
    if (!is_whole_slice(merged.parts[place])) return nullptr;
    merged.parts[place] = outer.parts[i];
  }
  return make(std::move(merged));
}

ExprPtr substituted(const ExprPtr& expr, size_t variable, const ExprPtr& value) {
  return replaced(expr, [&](const ExprPtr& part) -> ExprPtr {
    const auto is_place = [&](const ExprPtr& place) {
      return place->is(Kind::Local) && place->index == variable;
    };
    if (is_place(part)) return with_effect(value, part->effect);
    if (part->is(Kind::Unary, "not ") && is_place(part->parts[0])) return negated(value);
    if (part->role != Expr::Role::View || value->role != Expr::Role::View || !is_place(part->parts[0]))
      return nullptr;
    Expr outer = *part;
    outer.parts[0] = value;
    return merged_views(outer);
  });
}

ExprPtr choice(const ExprPtr& test, const ExprPtr& if_true, const ExprPtr& if_false, bool is_bool) {
  const auto is = [&](const ExprPtr& side, const char* value) {
    return is_bool && side->is(Kind::Literal, value);
  };
  if (is(if_true, "True")) return is(if_false, "False") ? test : binary(test, "or", if_false);
  if (is(if_true, "False"))
    return is(if_false, "True") ? negated(test) : binary(negated(test), "and", if_false);
  if (is(if_false, "False")) return binary(test, "and", if_true);
  if (is(if_false, "True")) return binary(negated(test), "or", if_true);
  return make({Kind::Conditional, "", {test, if_true, if_false}});
}

class Inliner {
 public:
  explicit Inliner(Routine& routine)
      : routine_(routine), reads_(routine.variables.size()), writes_(routine.variables.size()) {
    std::fill_n(writes_.begin(), routine.parameter_count, 1);
    visit_statements(routine.definition.body, [&](const Stmt& stmt) {
      for (const size_t variable : reads_of(stmt)) ++reads_[variable];
      for (const size_t variable : writes_of(stmt)) ++writes_[variable];
    });
  }

  void rewrite(Stmts& block, size_t depth) {
    Stmts done;
    for (Stmt& stmt : block) {
      rewrite(stmt.body, depth + 1);
      rewrite(stmt.otherwise, depth + 1);
      if (stmt.is(Stmt::Kind::If)) make_choice(stmt, depth);
      while (take_returned_value(stmt, done) || take_operand(stmt, done, depth)) {
      }
      done.push_back(std::move(stmt));
    }
    block = std::move(done);
  }

 private:
  size_t width(const ExprPtr& expr) const {
    if (!expr) return 0;
    const auto name = [&](const ExprPtr& part) {
      return part->is(Kind::Local) ? named(routine_.variables[part->index].name) : nullptr;
    };
    return on_one_line(replaced(expr, name)).size();
  }

  bool fits(const Stmt& stmt, size_t depth) const {
    constexpr size_t kKeyword = 7;
    return 4 * depth + width(stmt.value) + (stmt.target ? width(stmt.target) + 4 : kKeyword) <= kLineWidth;
  }

  void make_choice(Stmt& stmt, size_t depth) {
    if (stmt.body.size() != 1 || stmt.otherwise.size() != 1) return;
    const Stmt& first = stmt.body[0];
    const Stmt& second = stmt.otherwise[0];
    if (!first.assigns_local() || !second.assigns_local() || first.target->index != second.target->index)
      return;
    const Variable& variable = routine_.variables[first.target->index];
    Stmt merged = assignment(first.target, choice(stmt.value, first.value, second.value, variable.is_bool));
    if (width(merged.value) > kLongest) return;
    if (merged.value->is(Kind::Conditional)) {
      const auto reads_better_as_block = [&](const ExprPtr& side) {
        const bool keeps_value =
            side->is(Kind::Local) && routine_.variables[side->index].name == variable.name;
        return side->is(Kind::Conditional) || keeps_value;
      };
      if (reads_better_as_block(first.value) || reads_better_as_block(second.value) || !fits(merged, depth))
        return;
    }
    --writes_[first.target->index];
    stmt = std::move(merged);
  }

  // Nothing is read after a return, so this needs no counts.
  bool take_returned_value(Stmt& stmt, Stmts& done) {
    if (!stmt.is(Stmt::Kind::Return) || !stmt.value->is(Kind::Local) || done.empty()) return false;
    const Stmt& last = done.back();
    if (!last.assigns_local() || last.target->index != stmt.value->index || calls_child(last.value))
      return false;
    --reads_[last.target->index];
    --writes_[last.target->index];
    stmt.value = last.value;
    done.pop_back();
    return true;
  }

  // The assignment that gives a read its value, if it could as well happen at the read.
  static std::optional<size_t> movable_source(const Read& read, const Stmts& done) {
    for (size_t i = done.size(); i-- > 0 && done.size() - i <= kReach;) {
      if (!done[i].assigns_local() || done[i].target->index != read.variable) continue;
      const Effect effect = effect_of(done[i].value);
      const std::vector<size_t> operands = reads_of(done[i]);
      for (size_t j = i + 1; j < done.size(); ++j) {
        if (!commute(effect, statement_effect(done[j])) || assigns_any(done[j], operands))
          return std::nullopt;
      }
      return commute(effect, read.earlier) ? std::optional(i) : std::nullopt;
    }
    return std::nullopt;
  }

  bool take_operand(Stmt& stmt, Stmts& done, size_t depth) {
    std::vector<Read> reads;
    Effect earlier = Effect::None;
    find_reads(stmt.value, earlier, reads);
    if (writes_of(stmt).empty()) find_reads(stmt.target, earlier, reads);
    for (auto read = reads.rbegin(); read != reads.rend(); ++read) {
      const size_t variable = read->variable;
      if (reads_[variable] != 1 || writes_[variable] != 1) continue;
      const bool is_all = stmt.value->is(Kind::Local) && stmt.value->index == variable;
      const bool is_copy = is_all && stmt.is(Stmt::Kind::Assign);
      const std::optional<size_t> source = movable_source(*read, done);
      if (!source) continue;
      const ExprPtr value = done[*source].value;
      const bool is_next = *source + 1 == done.size();
      if (routine_.variables[variable].is_authored && !(is_copy && is_next)) continue;
      if (calls_child(value) && !(is_copy && stmt.target->is(Kind::Tuple))) continue;
      const Stmt changed{stmt.kind, substituted(stmt.value, variable, value),
                         substituted(stmt.target, variable, value)};
      const bool may_wrap = width(value) <= kShort || stmt.is(Stmt::Kind::Raise) || value->is(Kind::List) ||
                            routine_.variables[variable].is_bool;
      if (!is_all && !fits(changed, depth) && (!may_wrap || width(changed.value) > kLongest)) continue;
      stmt.value = changed.value;
      stmt.target = changed.target;
      done.erase(done.begin() + static_cast<ptrdiff_t>(*source));
      return true;
    }
    return false;
  }

  Routine& routine_;
  std::vector<size_t> reads_;
  std::vector<size_t> writes_;
};

}  // namespace

void inline_temporaries(Routine& routine) { Inliner(routine).rewrite(routine.definition.body, 2); }

}  // namespace rl::pytorch
