// The steps from a function as the IR has it, with a variable for each value, to one as a person writes it.
// Each keeps the meaning.
#pragma once

#include <set>

#include "export/pytorch/syntax.h"

namespace rl::pytorch {

struct Variable {
  std::string name;
  bool is_authored = false;  // otherwise the name is only our suggestion
  bool is_bool = false;
  bool is_result = false;  // it only gathers what the branches of an `if` return
};

// The parameters are the first variables.
struct Routine {
  Stmt definition{Stmt::Kind::Def};
  std::vector<Variable> variables;
  size_t parameter_count = 0;
};

using Live = std::set<size_t>;

// Visits statements from last to first, each after its blocks, with the variables that may still be read once
// it has made its own assignments. A statement for which `keep` says no is removed. Returns those that are
// live at the start.
Live walk_backwards(Stmts& body, FunctionRef<bool(Stmt&, const Live&)> keep);

void remove_dead_code(Routine& routine);
// Moves values that are used once to where they are used, and makes `and`, `or` and `a if c else b`.
void inline_temporaries(Routine& routine);
// Turns the flags that TorchScript makes of return, break and continue back into those. Says if it did any.
bool recover_jumps(Routine& routine);
// Variables that are never live together share a name, so that copies between them vanish.
void name_variables(Routine& routine);

// These two work on named variables.
void apply_idioms(Stmt& definition);
// Makes `for` of the same statements repeated for each module of a container.
void roll_loops(Stmt& definition);

}  // namespace rl::pytorch
