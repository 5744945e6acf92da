// The code of a model in Python. Each function is translated when it is first asked for.
#pragma once

#include "export/pytorch/members.h"

namespace rl::pytorch {

class Program {
 public:
  struct Constant {
    std::string name;
    Tensor tensor;
  };

  Program(ir::Unit& unit, const Object& root) : unit(unit), survey(unit, root), layers(survey) {}

  Members& members(const ir::ClassType& type);
  // The name by which to call a method. Throws if it cannot be translated.
  std::string method_name(const ir::ClassType& type, const std::string& name);
  // All that can be translated, or all if `are_needed`.
  Stmts methods(const ir::ClassType& type, bool are_needed);

  ExprPtr function(const std::string& qualified_name);
  // As they are in the function's `def`, with the `*` that comes before any that are keyword-only.
  Exprs parameters_of(const std::string& qualified_name);
  // For a class that is no module, a named tuple or an enum.
  ExprPtr class_name(const ir::ClassType& type);
  ExprPtr enum_member(const Object& member);
  // The buffer that holds a tensor from a module's code.
  std::string constant(const ir::ClassType& owner, const Tensor& tensor);
  const std::vector<Constant>& constants(const ir::ClassType& owner) { return constants_[&owner]; }

  // The functions and classes that have been named, in an order in which Python can define them.
  Stmts definitions();

  ir::Unit& unit;
  const Survey survey;
  Layers layers;
  NameSet globals;

 private:
  const Stmt& translated(const ir::Function& function, const ir::ClassType* owner);
  Stmt class_definition(const ir::ClassType& type);

  std::map<const ir::ClassType*, Members> members_;
  std::map<const ir::Function*, Stmt> translations_;
  std::set<const ir::Function*> in_progress_;
  std::map<const ir::ClassType*, std::vector<Constant>> constants_;
  std::map<const ir::ClassType*, std::string> class_names_;
  std::vector<const ir::ClassType*> classes_;
  std::map<std::string, std::string> function_names_;  // by fingerprint
  Stmts functions_;
};

// A `def` named as the function is, with no decorator. `owner` is null for a free function.
Stmt translate(Program& program, const ir::Function& function, const ir::ClassType* owner);

Stmt renamed(Stmt definition, const std::string& name);

// Whether a class or a function by this name would hide something that the file needs.
bool is_barred_at_top(std::string_view name);
// The source of a function that generated code may call, or nothing for another name.
std::string_view helper_source(std::string_view name);

}  // namespace rl::pytorch
