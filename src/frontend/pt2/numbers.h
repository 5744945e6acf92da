// Arithmetic on sizes: the Python functions that a graph calls, and the expressions that a file holds as
// text.
#pragma once

#include <string>

#include "frontend/pt2/emitter.h"
#include "frontend/script/ast.h"

namespace rl::pt2 {

// `name` is a Python operator ("//"), a Python function ("_operator.floordiv", "torch.sym_max") or a SymPy
// class ("FloorDiv"). Null if it is none that Relight knows.
Var* apply_to_numbers(Emitter& emitter, std::string_view name, const Vars& operands);

// Python source, or SymPy's repr, which is Python source too.
class Formula {
 public:
  // Gives the value of a symbol, or of a part of the formula that speaks of the arguments. Null for any other
  // part.
  using Leaves = FunctionRef<Var*(const script::Expr&)>;

  explicit Formula(const std::string& source);

  const script::Expr& root() const { return root_; }
  // Each once.
  std::vector<std::string> symbols() const;
  Var* emit(Emitter& emitter, Leaves leaves) const { return emit(root_, emitter, leaves); }

 private:
  Var* emit(const script::Expr& part, Emitter& emitter, Leaves leaves) const;
  Var* emit_choice(const script::Expr& part, Emitter& emitter, Leaves leaves) const;
  std::string_view function_of(const script::Expr& part) const;

  std::shared_ptr<const ir::Source> source_;
  script::Expr root_;
};

// Empty unless the part is `s0` or `Symbol('s0', ...)`.
std::string symbol_name(const script::Expr& part);

}  // namespace rl::pt2
