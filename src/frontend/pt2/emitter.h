// Appends calls of the table's operators to a graph.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/unit.h"

namespace rl::pt2 {

using ir::Var;
using ir::Vars;
using Kind = ir::Type::Kind;

// An argument that is not in the graph yet, so that it can still take the type of its parameter.
struct Operand {
  Operand(Var* var) : var(var) {}
  template <class T>
    requires std::constructible_from<Value, T>
  Operand(T value) : literal(std::move(value)) {}
  static Operand list(std::vector<Operand> items);

  ir::TypePtr type() const;

  // It is a list if `is_list`, or else a var if it has one, or else a literal.
  bool is_list = false;
  std::vector<Operand> items;
  Var* var = nullptr;
  Value literal;
};
using Operands = std::vector<Operand>;

struct Argument {
  std::string_view name;
  Operand operand;
  bool is_positional = false;
};

class Emitter : public ir::Builder {
 public:
  // `fallback` may be null.
  Emitter(ir::Graph& graph, ir::Fallback* fallback) : Builder(graph), fallback_(fallback) {}

  Var* emit(const Operand& operand);
  // Adds a node with one output.
  Var* make(Symbol kind, Vars inputs, ir::TypePtr type);
  Var* attribute(Var* object, const std::string& name);
  // Takes the var's type on trust.
  Var* cast(Var* var, const ir::TypePtr& type);

  // Calls the overload that a file names, or one that takes the same arguments under the same names.
  // Null if neither the table nor the fallback has one.
  ir::Node* call(Symbol kind, std::string_view overload, const std::vector<Argument>& arguments);
  // Calls the first overload that takes the operands as they are, and gives its first result, if any.
  Var* apply(std::string_view kind, const Operands& operands);
  // Raises, with the parts of `message` one after the other, unless the condition holds.
  void require(Var* condition, Operands message);

  // Adds a prim::If whose blocks the functions fill. They return its results.
  Vars branch(Var* condition, FunctionRef<Vars()> if_true, FunctionRef<Vars()> if_false);
  // Runs `fill` with `inner` as the current block, whose outputs it returns.
  void fill_block(ir::Block& inner, FunctionRef<Vars()> fill);

 private:
  Var* emit_as(const Operand& operand, const ir::TypePtr& wanted);
  Var* emit_list(const Operands& items, const ir::TypePtr& element);
  Var* number_as_tensor(const Operand& number, const std::vector<Argument>& arguments);
  ir::Node* add_call(Symbol kind, const ir::Schema& schema, Vars inputs);

  ir::Fallback* fallback_;
};

ir::Types types_of(const Vars& vars);
// The element type of a list that holds values of these types.
ir::TypePtr common_type(const ir::Types& types);

}  // namespace rl::pt2
