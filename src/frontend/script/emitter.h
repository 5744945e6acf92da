// Makes typed nodes. It knows nothing of syntax.
#pragma once

#include <initializer_list>

#include "frontend/script/types.h"

namespace rl::script {

using ir::Var;
using ir::Vars;

struct Argument {
  Var* value;
  std::string_view keyword;
};
using Arguments = std::vector<Argument>;

Types types_of(const Vars& vars);
// The node that makes `var`, if it is of that kind and no variable has been bound to it, so that nothing
// can have changed what it holds.
const ir::Node* literal_node(const Var* var, Symbol kind);
// The value of a constant, or of a list, tuple or dict of constants.
std::optional<Value> evaluate(const Var* var);

class Emitter : public ir::Builder {
 public:
  // An archive spells out its conversions, so none is guessed, and an unknown operator becomes opaque.
  Emitter(ir::Graph& graph, bool from_archive, ir::Fallback* fallback = nullptr)
      : Builder(graph), from_archive_(from_archive), fallback_(fallback) {}

  Var* none() { return constant(Value()); }
  Var* uninitialized(const TypePtr& type);
  // The same value with exactly that type.
  Var* cast(Var* value, const TypePtr& type);
  Var* list(Vars items, const TypePtr& element);
  Var* dict(Vars keys_and_values, const TypePtr& type);
  Var* tuple(Vars items, TypePtr type = nullptr);
  Vars unpack_tuple(Var* tuple);
  // Of a tuple or a list.
  Vars unpack(Var* sequence, size_t count);
  Var* tuple_item(Var* tuple, Var* index);
  Var* named(Symbol kind, std::string_view name, Vars inputs, const TypePtr& result);

  // Emits into a new block of `owner`.
  void in_block(ir::Block* inner, FunctionRef<void()> emit);
  ir::Block* add_block(ir::Node& owner) { return owner.blocks.emplace_back(graph.new_block()); }
  // An `if` with one result, whose type is `hint` if the two have no other in common.
  Var* choose(Var* condition, FunctionRef<Var*()> if_true, FunctionRef<Var*()> if_false,
              const TypePtr& hint = nullptr);
  void raise_unless(Var* condition, const std::string& message);

  // overloads.cpp
  // Calls the overload that fits best. Several results come back as a tuple.
  Var* call(Symbol kind, const Arguments& arguments);
  Var* call(std::string_view kind, std::initializer_list<Var*> arguments);
  // For an operator whose schema cannot say what it returns.
  Var* call(std::string_view kind, std::initializer_list<Var*> arguments, const TypePtr& result);
  // One input for each of a function's parameters.
  Vars match(const ir::Schema& schema, const Arguments& arguments);

  // conversions.cpp
  // Null if no conversion, implicit ones included, gives a subtype of `wanted`.
  Var* try_convert(Var* value, const TypePtr& wanted);
  // `what` names the value in the error.
  Var* convert(Var* value, const TypePtr& wanted, std::string_view what);
  // Python's truth value.
  Var* truth(Var* value);

 private:
  struct Match;
  Vars inputs_for(const ir::Schema& schema, const Match& match, const Arguments& arguments);
  Var* input_for(const ir::Parameter& parameter, const TypePtr& type, Var* given);
  Var* emit_operator(Symbol kind, const ir::Schema& schema, const Match& match, const Arguments& arguments);
  // Null if there is no fallback, or none of its overloads fits.
  Var* call_fallback(Symbol kind, const Arguments& arguments);
  Var* opaque(Symbol kind, const Arguments& arguments);
  Var* apply_conversion(Var* value, const TypePtr& wanted, bool read_only);
  Var* convert_items(Var* value, const TypePtr& wanted);
  Var* convert_scalar(Var* value, TypeKind wanted);
  friend class Matcher;

  bool from_archive_;
  ir::Fallback* fallback_;
};

// How far a conversion strays, so that the nearest overload wins.
namespace cost {
constexpr int64_t kExact = 0;
constexpr int64_t kSubtype = 1;
constexpr int64_t kRebuild = 8;         // a tuple as a list, or one number as several
constexpr int64_t kImplicit = 1 << 10;  // a tensor as a number
constexpr int64_t kLenient = 1 << 20;   // an int as a float, which PyTorch refuses
constexpr int64_t kNever = int64_t{1} << 40;
}  // namespace cost

// `value` may be null, where only its type is known. A list that is only read may be of a narrower type.
int64_t conversion_cost(const Type& type, const Var* value, const Type& wanted, bool read_only = false);

}  // namespace rl::script
