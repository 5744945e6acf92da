#pragma once

#include "lazy/dataflow.h"
#include "passes/specialize/walker.h"

namespace rl::lazy {

// Where a user's call comes from, and how it is to be recorded.
struct Context {
  const ir::Origin& origin;
  bool records_gradients;
};

// Walks any operator on arrays, down to the core operators that the graph holds. It serves one call, with the
// graph locked.
class Recorder : public passes::Walker {
 public:
  Recorder(Graph& graph, const Context& context)
      : dataflow(graph, context.origin, context.records_gradients) {}

  // For a user: it takes and gives arrays that never change, and its errors have their place.
  Value call(const ops::Operator& op, const Values& arguments);

  Value apply(const ops::Operator& op, const Values& arguments) override;

  Dataflow dataflow;

 protected:
  Value apply_core(const ops::Operator& op, const Values& arguments) override;
  Values loop(const interp::Instruction& instruction, const Values& arguments, passes::Scope& scope) override;

 private:
  Value apply_kernel(const ops::Operator& op, const Values& arguments);
  std::optional<Value> apply_without_elements(const ops::Operator& op, const Values& arguments);

  int depth_ = 0;  // of operators' bodies
};

}  // namespace rl::lazy
