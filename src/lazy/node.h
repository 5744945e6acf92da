// The nodes of a lazy graph, in which variables and operations alternate.
#pragma once

#include <span>
#include <vector>

#include "autodiff/rule.h"
#include "ir/origin.h"

namespace rl::lazy {

inline const Symbol kFull{"aten::full"};
inline const Symbol kView{"aten::view"};

struct Node;

// Belongs to the node that it leads to, and is also a link in its source's list of outputs.
struct Edge {
  Node* from = nullptr;
  Node* to = nullptr;
  Edge* previous = nullptr;
  Edge* next = nullptr;
  uint32_t position = 0;  // which argument, or which result
  bool saves_from = false;
  bool saves_to = false;
};

// Each edge counts on its own.
struct Counts {
  // A gradient could still be asked for something upstream: holders, and inputs that are forward-live and
  // not stop-grad.
  int32_t forward = 0;
  // Something held lies downstream: holders, and outputs that are backward-live.
  int32_t backward = 0;
  // An unfinished computation needs it: holders, and unfinished outputs that are pending.
  int32_t pending = 0;
  // A gradient rule may need its value: the operations whose rules read it, and unfinished outputs that are
  // saved, since those would be computed from it.
  int32_t saved = 0;
};

struct Node {
  explicit Node(bool is_variable) : is_variable(is_variable) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  bool passes_gradient() const { return !is_stop_grad && counts.forward > holders; }

  int64_t id = 0;  // an input's is lower
  Counts counts;
  int32_t holders = 0;
  const bool is_variable;
  bool is_finished = false;
  bool is_stop_grad = false;

  // What the neighbours' counts include now, which lags behind this node's own until it is settled.
  bool gives_forward = false;
  bool gives_pending = false;
  bool is_queued = false;

  // An edge exists for as long as it gives backward, so a node that stops giving it has no inputs.
  std::span<Edge> inputs;
  Edge* first_output = nullptr;
  Node* older = nullptr;
  Node* newer = nullptr;

  // For a sync, which owns `slot` if `mark` is its own.
  uint64_t mark = 0;
  uint32_t slot = 0;
};

struct Operation;

// It has no strides: whatever computes it chooses the layout.
struct Variable : Node {
  Variable(DType dtype, const Sizes& sizes) : Node(true), dtype(dtype), sizes(sizes) {}

  Operation* producer() const;

  static constexpr size_t kUnlisted = SIZE_MAX;

  const DType dtype;
  bool is_published = false;  // a user's array has had it
  bool is_parameter = false;
  const Sizes sizes;
  Tensor value;  // nobody writes to it
  Edge from_producer;
  size_t place_in_list = kUnlisted;  // of those that are held and unfinished
};

struct Operation : Node {
  Operation() : Node(false) {}

  // The making of a leaf has no work left, but counts as unfinished until a sync reaches it.
  bool makes_leaf() const { return !op && kind == Symbol(); }

  // A kernel or a view, unless the operation was born finished. Null where nothing may depend on it.
  const ops::Operator* op = nullptr;
  Symbol kind;
  // Each tensor is an empty one here, and the next of the inputs.
  Values arguments;
  std::vector<Edge> edges;
  ir::Origin origin;
  uint32_t result_count = 0;
  bool was_deferred = false;  // a sync has run it and kept no result

  // What its rule reads for the gradients of the arguments in `wanted`.
  autodiff::Mask wanted = 0;
  autodiff::Reads reads;
};

inline Operation* Variable::producer() const {
  return inputs.empty() ? nullptr : static_cast<Operation*>(from_producer.from);
}

inline Variable& input_of(const Edge& edge) { return static_cast<Variable&>(*edge.from); }
inline Variable& result_of(const Edge& edge) { return static_cast<Variable&>(*edge.to); }

// The operation's arguments, with stand_in(edge) for each tensor.
Values arguments_with(const Operation& operation, FunctionRef<Value(const Edge&)> stand_in);

// The arguments that have a forward-live tensor, by `is_live`.
autodiff::Mask live_arguments(const Operation& operation, FunctionRef<bool(const Node&)> is_live);

// The values to keep for the gradients of `wanted`. One result of several may be gone by then, so such an
// operation keeps its arguments and is recorded again.
autodiff::Reads values_to_save(const Operation& operation, autodiff::Mask wanted);

// Puts the operator's name before the error's cause, and the line after it.
void locate(Error& error, Symbol kind, const ir::Origin& origin);

}  // namespace rl::lazy
