// Where a branch sets flags that only steer the code after it to an exit, the branch takes that exit itself.
// The flags are then constant on the paths that remain, and their tests fold away.
#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "export/pytorch/rewrites.h"

namespace rl::pytorch {
namespace {

using Flags = std::map<size_t, bool>;

// How many statements may lie on the way to an exit.
constexpr size_t kLongestWay = 64;

// The code that follows a place: the rest of its block, then what follows that block.
struct Rest {
  std::span<const Stmt> statements;
  const Rest* outer = nullptr;
  bool ends_trip = false;  // the block is a loop's body, and `outer` is where `break` leads
};

std::optional<bool> truth_of(const ExprPtr& expr) {
  if (expr->is(Expr::Kind::Literal, "True")) return true;
  return expr->is(Expr::Kind::Literal, "False") ? std::optional(false) : std::nullopt;
}

ExprPtr folded(const ExprPtr& expr, const Flags& flags) {
  if (expr->is(Expr::Kind::Local) && flags.contains(expr->index)) {
    return literal(flags.at(expr->index) ? "True" : "False");
  }
  if (expr->is(Expr::Kind::Unary, "not ")) return negated(folded(expr->parts[0], flags));
  const bool is_or = expr->is(Expr::Kind::Binary, "or");
  if (!is_or && !expr->is(Expr::Kind::Binary, "and")) return expr;
  const ExprPtr left = folded(expr->parts[0], flags);
  const ExprPtr right = folded(expr->parts[1], flags);
  if (truth_of(left)) return truth_of(left) == is_or ? left : right;
  if (truth_of(right) == !is_or) return left;
  return truth_of(right) && effect_of(left) != Effect::Writes ? right : binary(left, expr->text, right);
}

void note_assignment(const Stmt& stmt, Flags& flags) {
  const std::optional<bool> truth = stmt.assigns_local() ? truth_of(folded(stmt.value, flags)) : std::nullopt;
  for (const size_t variable : writes_of(stmt)) flags.erase(variable);
  if (truth) flags[stmt.target->index] = *truth;
}

// The variables that only ever hold `truth`, though they may be copied round a loop.
void add_constant_flags(const Routine& routine, bool truth, Flags& constants) {
  Flags assumed;
  for (size_t i = routine.parameter_count; i < routine.variables.size(); ++i) {
    if (routine.variables[i].is_bool) assumed[i] = truth;
  }
  for (size_t count = 0; count != assumed.size();) {
    count = assumed.size();
    visit_statements(routine.definition.body, [&](const Stmt& stmt) {
      const bool is_copy = stmt.assigns_local() && stmt.value->parts.empty();
      if (is_copy && truth_of(folded(stmt.value, assumed)) == truth) return;
      for (const size_t variable : writes_of(stmt)) assumed.erase(variable);
    });
  }
  constants.merge(assumed);
}

void fold_everywhere(Stmts& block, const Flags& constants) {
  for (Stmt& stmt : block) {
    if (stmt.value) stmt.value = folded(stmt.value, constants);
    fold_everywhere(stmt.body, constants);
    fold_everywhere(stmt.otherwise, constants);
  }
}

// Follows the code from one place for as long as flags decide its way and it does no real work.
class ExitSearch {
 public:
  ExitSearch(const Routine& routine, Flags flags) : routine_(routine), flags_(std::move(flags)) {}

  void follow(const Rest& rest) {
    for (size_t i = 0; i < rest.statements.size(); ++i) {
      const Stmt& stmt = rest.statements[i];
      if (++steps_ > kLongestWay) return;
      if (stmt.is(Stmt::Kind::If))
        return take_branch(stmt, {rest.statements.subspan(i + 1), rest.outer, rest.ends_trip});
      if (stmt.is(Stmt::Kind::Break)) return leave_loop(rest);
      if (stmt.is(Stmt::Kind::Continue)) return end_trip();
      const bool is_light = stmt.value && effect_of(stmt.value) == Effect::None;
      if (stmt.is(Stmt::Kind::Return) && is_light && (has_decided_ || returns_merged_result(stmt)))
        return arrive(stmt);
      if (!stmt.assigns_local() || !is_light) return;
      way_.push_back(assignment(stmt.target, folded(stmt.value, flags_)));
      note_assignment(stmt, flags_);
    }
    if (rest.ends_trip) return end_trip();
    if (rest.outer) follow(*rest.outer);
  }

  // The statements that do the same as the code that was followed, ending in a jump. Empty if there are none.
  Stmts shortcut;

 private:
  bool returns_merged_result(const Stmt& stmt) const {
    const auto is_copy = [](const Stmt& step) { return step.value->is(Expr::Kind::Local); };
    return stmt.value->is(Expr::Kind::Local) && routine_.variables[stmt.value->index].is_result &&
           !has_left_loop_ && std::ranges::all_of(way_, is_copy);
  }

  void arrive(const Stmt& jump) {
    shortcut = way_;
    shortcut.push_back(jump);
  }

  void take_branch(const Stmt& stmt, const Rest& after) {
    const std::optional<bool> truth = truth_of(folded(stmt.value, flags_));
    if (!truth) return;
    has_decided_ = true;
    follow({*truth ? stmt.body : stmt.otherwise, &after});
  }

  void end_trip() {
    if (has_decided_ && !has_left_loop_) arrive({Stmt::Kind::Continue});
  }

  void leave_loop(const Rest& rest) {
    if (has_decided_ && !has_left_loop_) arrive({Stmt::Kind::Break});
    has_left_loop_ = true;
    has_decided_ = false;
    const Rest* body = &rest;
    while (!body->ends_trip) body = body->outer;
    follow(*body->outer);
  }

  const Routine& routine_;
  Flags flags_;
  Stmts way_;
  size_t steps_ = 0;
  bool has_decided_ = false;
  bool has_left_loop_ = false;
};

// A place where a branch ends, and the truth that it has given a flag.
struct Ending {
  Stmts* block;
  bool truth;
};

// Whether every way through the block ends by making the test constant.
bool find_endings(Stmts& block, const ExprPtr& test, std::vector<Ending>& endings) {
  if (always_leaves(block)) return true;
  if (!block.empty() && block.back().is(Stmt::Kind::If)) {
    return find_endings(block.back().body, test, endings) &&
           find_endings(block.back().otherwise, test, endings);
  }
  size_t first = block.size();
  while (first > 0 && block[first - 1].is(Stmt::Kind::Assign)) --first;
  Flags flags;
  for (const Stmt& stmt : std::span(block).subspan(first)) note_assignment(stmt, flags);
  const std::optional<bool> truth = truth_of(folded(test, flags));
  if (truth) endings.push_back({&block, *truth});
  return truth.has_value();
}

// Where one `if` only picks the side of the next, moves those sides into it. This is what `continue` becomes.
bool join_branches(Stmts& block) {
  const auto is_copy = [](const Stmt& stmt) { return stmt.assigns_local() && stmt.value->parts.empty(); };
  bool has_changed = false;
  for (size_t i = 0; i < block.size(); ++i) {
    has_changed |= join_branches(block[i].body);
    has_changed |= join_branches(block[i].otherwise);
    if (i == 0 || !block[i].is(Stmt::Kind::If) || !block[i - 1].is(Stmt::Kind::If)) continue;
    const Stmt& second = block[i];
    std::vector<Ending> endings;
    const auto would_repeat = [&](bool truth, const Stmts& side) {
      return std::ranges::count(endings, truth, &Ending::truth) > 1 && !std::ranges::all_of(side, is_copy);
    };
    if (!find_endings(block[i - 1].body, second.value, endings) ||
        !find_endings(block[i - 1].otherwise, second.value, endings) || would_repeat(true, second.body) ||
        would_repeat(false, second.otherwise)) {
      continue;
    }
    for (const Ending& ending : endings) {
      const Stmts& side = ending.truth ? second.body : second.otherwise;
      ending.block->insert(ending.block->end(), side.begin(), side.end());
    }
    block.erase(block.begin() + static_cast<ptrdiff_t>(i--));
    has_changed = true;
  }
  return has_changed;
}

class JumpRecovery {
 public:
  explicit JumpRecovery(const Routine& routine) : routine_(routine) {}

  // `end` has no statements, and says what follows the block.
  void rewrite(Stmts& block, Flags& flags, const Rest& end) {
    Stmts done;
    for (size_t i = 0; i < block.size() && !always_leaves(done); ++i) {
      add(std::move(block[i]), done, flags, {std::span(block).subspan(i + 1), end.outer, end.ends_trip});
    }
    block = std::move(done);
  }

  bool has_changed = false;

 private:
  bool take_shortcut(Stmts& block, const Flags& flags, const Rest& rest) {
    ExitSearch search(routine_, flags);
    search.follow(rest);
    block.insert(block.end(), search.shortcut.begin(), search.shortcut.end());
    has_changed |= !search.shortcut.empty();
    return !search.shortcut.empty();
  }

  void add(Stmt stmt, Stmts& done, Flags& flags, const Rest& after) {
    if (stmt.value) stmt.value = folded(stmt.value, flags);
    if (stmt.is(Stmt::Kind::If)) return add_branch(std::move(stmt), done, flags, after);
    note_assignment(stmt, flags);
    if (stmt.is(Stmt::Kind::With)) rewrite(stmt.body, flags, {{}, &after});
    if (stmt.is_loop()) {
      visit_statements(stmt.body, [&](const Stmt& inner) {
        for (const size_t variable : writes_of(inner)) flags.erase(variable);
      });
      Flags inside = flags;
      rewrite(stmt.body, inside, {{}, &after, true});
    }
    done.push_back(std::move(stmt));
  }

  void add_branch(Stmt stmt, Stmts& done, Flags& flags, const Rest& after) {
    const Rest end{{}, &after};
    if (const std::optional<bool> truth = truth_of(stmt.value)) {
      Stmts& taken = *truth ? stmt.body : stmt.otherwise;
      rewrite(taken, flags, end);
      std::ranges::move(taken, std::back_inserter(done));
      has_changed = true;
      return;
    }
    std::optional<Flags> common;
    for (Stmts* side : {&stmt.body, &stmt.otherwise}) {
      Flags own = flags;
      rewrite(*side, own, end);
      if (always_leaves(*side) || (ends_in_assignment(*side) && take_shortcut(*side, own, end))) continue;
      if (!common) common = own;
      std::erase_if(*common, [&](const auto& flag) {
        return !own.contains(flag.first) || own[flag.first] != flag.second;
      });
    }
    flags = common.value_or(Flags());
    done.push_back(std::move(stmt));
  }

  static bool ends_in_assignment(const Stmts& block) {
    return !block.empty() && block.back().assigns_local();
  }

  const Routine& routine_;
};

}  // namespace

bool recover_jumps(Routine& routine) {
  Flags constants;
  add_constant_flags(routine, false, constants);
  add_constant_flags(routine, true, constants);
  fold_everywhere(routine.definition.body, constants);
  JumpRecovery recovery(routine);
  Flags flags;
  recovery.rewrite(routine.definition.body, flags, {});
  return recovery.has_changed || join_branches(routine.definition.body);
}

}  // namespace rl::pytorch
