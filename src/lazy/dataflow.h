// Turns core operators on arrays into nodes, for the length of one call. Views and in-place writes become
// pure operations.
#pragma once

#include <map>

#include "lazy/array.h"

namespace rl::lazy {

// The graph must be locked. Wherever it takes an array, it takes a real tensor too.
class Dataflow {
 public:
  // `origin` must last as long as it is the current one.
  Dataflow(Graph& graph, const ir::Origin& origin, bool records_gradients)
      : graph(graph), origin(&origin), records_gradients(records_gradients), first_id_(graph.next_id()) {}

  // A copy of a user's value, in which an array may be written to and the user's stays as it is.
  Value enter(const Value& value) const;
  // A copy for a user, in which each tensor is an array with a variable of its own.
  Value publish(const Value& value);

  // A new variable with the elements that the tensor has now.
  Holder leaf(const Tensor& tensor);
  // The variable that has the array's elements now.
  const Holder& read(const Value& array);

  bool may_need_gradient(const Values& arguments);

  Value kernel(const ops::Operator& op, const Values& arguments);
  Value view(const ops::Operator& op, const Values& arguments);
  // For what a function made with no help from any array: each new tensor becomes one.
  Value adopt(const Value& value);
  void write(const Value& target, const Value& source);
  // Makes every handle to `target` show `source`, as unsqueeze_ does.
  void become(const Value& target, const Value& source);
  // For a function that needs elements: computes its arguments, and calls it.
  Value evaluate(const ops::Operator& op, const Values& arguments);

  // Computes the arrays among the values, and all that was written to real tensors.
  void compute_writes(Values values);
  // Once the array is computed: a real tensor with its elements and strides, to which the caller may write.
  Tensor tensor_of(const Value& array);
  // Carries out the writes to real tensors. compute_writes() comes first.
  void write_back();

  Graph& graph;
  const ir::Origin* origin;
  bool records_gradients;
  // As in PyTorch, a write under no_grad or through detach() changes elements and leaves their history.
  bool hidden_writes_keep_history = false;

 private:
  using Inputs = SmallVector<Edge, 4>;

  struct Import {
    Tensor tensor;
    Value array;
    Ref<Contents> contents;
  };

  Array& tracked(const Value& value);
  const Value& imported(const Tensor& tensor);
  Contents& contents_of(Array& array);
  Variable& whole_of(Array& array);
  Holder replayed(const Contents& contents, const ViewStep* view);
  Holder overwritten(const Array& target, const Holder& value);
  Holder with_history(const Holder& value, const Holder& earlier);
  Value stripped(const Value& argument, uint32_t position, Inputs& inputs);
  Operation& add(const ops::Operator& op, const Values& arguments);
  Holder emit(const ops::Operator& op, const Values& arguments, DType dtype, const Sizes& sizes);
  Holder aliased(const Holder& holder);
  Values add_finished(const ops::Operator& op, const Values& arguments, std::span<const Tensor> results);
  void compute(const Values& values);
  static bool has_moved(const Import& import);
  Value adopt_results(const ops::Operator& op, const Values& arguments, const Values& given,
                      const Value& result);

  const int64_t first_id_;
  std::multimap<const Storage*, Import> imports_;
};

}  // namespace rl::lazy
