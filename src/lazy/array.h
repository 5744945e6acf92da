// Handles to variables.
#pragma once

#include "ir/symbolic.h"
#include "lazy/graph.h"

namespace rl::lazy {

// Holds a variable, and with it the graph. Copying one needs the graph's lock; dropping one does not.
class Holder {
 public:
  Holder() = default;
  // Takes over the hold that a new variable comes with.
  static Holder adopting(Graph& graph, Variable& variable) { return {&graph, variable}; }
  // For a variable that has a holder.
  static Holder sharing(Graph& graph, Variable& variable);
  // Counts for nothing. For what a gradient rule reads, which the graph keeps anyway.
  static Holder borrowing(Variable& variable) { return {nullptr, variable}; }

  Holder(const Holder& other);
  Holder(Holder&& other) noexcept = default;
  Holder& operator=(Holder other) noexcept;
  ~Holder();

  // Null if it borrows.
  Graph* graph() const { return graph_.get(); }
  Variable& operator*() const { return *variable_; }
  Variable* operator->() const { return variable_; }

 private:
  Holder(Graph* graph, Variable& variable) : graph_(graph), variable_(&variable) {}

  Ref<Graph> graph_;
  Variable* variable_ = nullptr;
};

// The memory that a tensor and its views would share in the interpreter.
struct Contents : Counted {
  Contents(const ir::TensorSpec& whole, Holder holder) : whole(whole), holder(std::move(holder)) {}

  ir::TensorSpec whole;
  Holder holder;
  uint64_t version = 0;
  const char* why_unwritable = nullptr;
};

// The last of the views that lead from some contents to a tensor, which are taken again after each write.
struct ViewStep : Counted {
  Ref<ViewStep> earlier;
  size_t depth = 0;
  const ops::Operator* op = nullptr;
  Values arguments;  // the first is None
  Sizes sizes;
  bool records_gradients = false;
};

// A stand-in for a variable. One that a user holds is contiguous, shares nothing and never changes. Inside an
// operator's body or a method, it has the strides and the sharing that the interpreter would give it.
struct Array final : ir::SymbolicTensor {
  Array(const ir::TensorSpec& spec, Holder holder) : SymbolicTensor(spec), holder(std::move(holder)) {}
  std::string describe() const override { return "a lazy array"; }

  Holder holder;
  Ref<Contents> contents;  // null until there is a view or a write
  Ref<ViewStep> view;
  uint64_t version = 0;  // of the contents, when `holder` was last right
  bool requires_grad = false;
};

// A contiguous Array.
Value make_array(Holder holder);
// Throws unless the value is an Array.
Array& array_of(const Value& value);

// These two look into lists, tuples and dicts.
bool any_leaf(const Value& value, FunctionRef<bool(const Value&)> test);
// The copy has new containers.
Value map_leaves(const Value& value, FunctionRef<Value(const Value&)> change);

inline bool is_array(const Value& value) { return value.capsule<Array>() != nullptr; }
inline bool is_tensor_like(const Value& value) { return value.is_tensor() || is_array(value); }

}  // namespace rl::lazy
