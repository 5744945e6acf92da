// The operator table. Each file NAME.cpp in families/ defines `void declare_NAME(Table&)`.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ops/operator.h"

namespace rl::ir {
struct Node;
}

namespace rl::ops {

// Adds traits to the operator that was just declared.
class Declaration {
 public:
  Declaration(class Table& table, Operator& op) : table_(table), op_(op) {}

  // For a function that reads its arguments only through the accessors that take stand-ins, and
  // otherwise just moves values about (size, len, append, + on ints). It then runs while a method is
  // specialised, and costs a plan nothing.
  Declaration& symbolic();
  // For an operator that is random, prints, raises, or reads or changes anything but its arguments'
  // elements. It is never folded, dropped or put in a plan.
  Declaration& impure();
  // Also declares NAME_, with the same parameters, which stores the result in its first argument.
  Declaration& in_place();
  // Also declares another name for it, such as "aten::concat".
  Declaration& alias(std::string_view name);
  Declaration& lanes(LaneRule rule);

 private:
  Table& table_;
  Operator& op_;
};

// Schemas are PyTorch's own, to the letter. Operators of ours are named relight::NAME, and TorchScript
// calls them as ops.relight.NAME. Overloads are tried in the order of their declaration.
class Table {
 public:
  Table();
  ~Table();

  Declaration function(std::string_view schema, Function function);
  Declaration kernel(std::string_view schema, Rule rule, Kernel kernel);
  Declaration kernel(std::string_view schema, Rule rule, Binder binder);
  Declaration view(std::string_view schema, ViewRule rule);
  // `body` is the body of a TorchScript function with the schema's parameters, at any indentation. It
  // returns several results as a tuple. It is compiled on first use.
  Declaration composite(std::string_view schema, std::string_view body);

  // Empty for an unknown name. A schema is parsed when its name is first asked for, from any thread.
  std::span<const Operator* const> overloads(Symbol kind) const;
  // Throws if there is none. `name` is like "aten::add.Tensor".
  const Operator& get(std::string_view name) const;
  std::vector<Symbol> kinds() const;

 private:
  friend class Declaration;
  Operator& declare(std::string_view schema, Operator::Form form);

  struct State;
  std::unique_ptr<State> state_;
};

const Table& table();

// The overload that a node calls, found by its inputs' types if the node does not say. Null if the node
// is part of the language or opaque.
const Operator* operator_of(const ir::Node& node);

// Runs any operator but a composite on concrete arguments. Several results come back as a tuple.
Value invoke(const Operator& op, Args args);

}  // namespace rl::ops
