#include <algorithm>
#include <map>
#include <numeric>

#include "export/pytorch/names.h"
#include "export/pytorch/rewrites.h"

namespace rl::pytorch {
namespace {

class Naming {
 public:
  explicit Naming(Routine& routine)
      : routine_(routine), leaders_(routine.variables.size()), rivals_(routine.variables.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    walk_backwards(routine.definition.body, [&](const Stmt& stmt, const Live& live) {
      note_rivals(stmt, live);
      return true;
    });
    for (size_t i = 0; i < routine.parameter_count; ++i) {
      for (size_t j = 0; j < i; ++j) separate(i, j);
    }
    visit(routine.definition, [&](const Expr& expr) {
      if (expr.is(Expr::Kind::Global)) globals_.add(expr.text);
    });
  }

  void run() {
    visit_statements(routine_.definition.body, [&](const Stmt& stmt) {
      if (is_copy(stmt)) unite(leader(stmt.target->index), leader(stmt.value->index));
    });
    replace_in(routine_.definition, [&](const ExprPtr& expr) {
      return expr->is(Expr::Kind::Local) ? named(name_of(leader(expr->index))) : nullptr;
    });
  }

 private:
  static bool is_copy(const Stmt& stmt) { return stmt.assigns_local() && stmt.value->is(Expr::Kind::Local); }

  void separate(size_t a, size_t b) {
    if (a == b) return;
    rivals_[a].insert(b);
    rivals_[b].insert(a);
  }

  void note_rivals(const Stmt& stmt, const Live& live) {
    for (const size_t written : writes_of(stmt)) {
      for (const size_t other : live) {
        if (!is_copy(stmt) || other != stmt.value->index) separate(written, other);
      }
    }
  }

  size_t leader(size_t variable) {
    while (leaders_[variable] != variable) variable = leaders_[variable] = leaders_[leaders_[variable]];
    return variable;
  }

  void unite(size_t a, size_t b) {
    if (a > b) std::swap(a, b);
    Variable& kept = routine_.variables[a];
    const Variable& other = routine_.variables[b];
    const bool is_parameter = a < routine_.parameter_count;
    const bool would_lose_name =
        (kept.is_authored || is_parameter) && other.is_authored && kept.name != other.name;
    if (a == b || would_lose_name || rivals_[a].contains(b)) return;
    if (other.is_authored) kept = other;
    leaders_[b] = a;
    for (const size_t rival : rivals_[b]) separate(a, rival);
  }

  const std::string& name_of(size_t variable) {
    if (const auto found = names_.find(variable); found != names_.end()) return found->second;
    NameSet taken = globals_;
    for (const size_t rival : rivals_[variable]) {
      if (const auto found = names_.find(leader(rival)); found != names_.end()) taken.add(found->second);
    }
    return names_[variable] = taken.claim(routine_.variables[variable].name);
  }

  Routine& routine_;
  std::vector<size_t> leaders_;
  std::vector<std::set<size_t>> rivals_;  // the variables that hold other values at the same time
  NameSet globals_;
  std::map<size_t, std::string> names_;
};

}  // namespace

void name_variables(Routine& routine) { Naming(routine).run(); }

}  // namespace rl::pytorch
